//! A line that starts in a decoy project still means the files beside which it was typed.

use std::io;
use std::path::Path;

/// The words, with the whole path of the program and of each file that the launcher reads.
pub(super) fn anchored(words: &[String], project: &Path) -> io::Result<Vec<String>> {
    Ok(anchored_at(words, &std::env::current_dir()?, project))
}

fn anchored_at(words: &[String], here: &Path, project: &Path) -> Vec<String> {
    // A bare word may be a subcommand, and a hidden name is likely to mean the project's.
    let is_launchers = |path: &str| {
        let is_hidden =
            path.starts_with('.') && !path.starts_with("./") && !path.starts_with("../");
        path.contains(['.', '/'])
            && !is_hidden
            && here.join(path).is_file()
            && !project.join(path).exists()
    };
    let anchor = |(at, word): (usize, &String)| {
        let (flag, path) = word.split_at(word.rfind('=').map_or(0, |sign| sign + 1));
        let is_meant = match at {
            0 => flag.is_empty() && path.contains('/'),
            _ => flag == "--env-file=" || words[at - 1] == "--env-file" || is_launchers(path),
        };
        if is_meant { format!("{flag}{}", here.join(path).display()) } else { word.clone() }
    };
    words.iter().enumerate().map(anchor).collect()
}

#[test]
fn only_files_that_cannot_be_the_project_s_are_anchored() {
    let [here, project] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for name in ["app.env", ".env", ".mcp.json", "run", "filter.json", "README.md"] {
        std::fs::write(here.path().join(name), "").unwrap();
    }
    std::fs::write(project.path().join("README.md"), "").unwrap();
    let line =
        "./box run --env-file .env --a=app.env seccomp=filter.json .mcp.json README.md . /a.b";
    let words = Vec::from_iter(line.split(' ').map(String::from));
    let line = anchored_at(&words, here.path(), project.path()).join(" ");
    assert_eq!(
        line.replace(here.path().to_str().unwrap(), "@"),
        "@/./box run --env-file @/.env --a=@/app.env seccomp=@/filter.json .mcp.json README.md . /a.b"
    );
}
