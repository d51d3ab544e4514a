//! The programs of a line: where they are, and whether they keep time of their own.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

/// Each hands on to the next word, and ends only with it.
pub(super) const WRAPPERS: [&str; 9] =
    ["env", "sudo", "setpriv", "prlimit", "unshare", "nice", "ionice", "taskset", "setsid"];
pub(super) const TOOLS: [&str; 6] =
    ["docker", "docker-compose", "podman", "bwrap", "firejail", "runsc"];

/// A script or an unknown program may give up before the deadline, and leave the workload where no stop finds it.
pub(crate) fn has_no_clock(line: &str) -> bool {
    let words = shell_words::split(line).unwrap_or_default();
    for program in words.iter().filter_map(|word| find_program(word)) {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let mut start = [0; 4];
        let is_compiled =
            File::open(&program).and_then(|mut file| file.read_exact(&mut start)).is_err()
                || start == *b"\x7fELF";
        if !is_compiled || !WRAPPERS.contains(&&*name) {
            return is_compiled
                && TOOLS.contains(&&*name)
                && !words.iter().any(|word| word.starts_with("--timeout"));
        }
    }
    false
}

/// Whether a command is an engine's `stop` with no option, which waits 10 s before it kills.
pub(crate) fn is_polite_stop(line: &str) -> bool {
    let words = Vec::from_iter(line.split_whitespace());
    matches!(words[..], [.., "docker" | "podman" | "container", "stop", _])
}

/// The file at this path, or the first of this name on PATH. It need not be executable.
pub(crate) fn find_program(word: &str) -> Option<PathBuf> {
    if word.contains('/') {
        return Some(PathBuf::from(word)).filter(|file| file.is_file());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(word)).find(|file| file.is_file())
}

#[test]
fn only_a_known_tool_behind_known_wrappers_has_no_clock() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("docker", "\x7fELF"), ("bwrap", "#!/bin/sh"), ("python3", "\x7fELF")] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let lines = [
        "env -i A=b @docker run x",
        "@bwrap x",
        "@python3 @docker run x",
        "sh -c '@docker run x'",
        "x",
    ];
    let known = lines
        .map(|line| has_no_clock(&line.replace('@', &format!("{}/", folder.path().display()))));
    assert_eq!(known, [true, false, false, false, false]);
}

#[test]
fn a_stop_with_an_option_is_not_known_to_be_slow() {
    let lines = ["sudo docker stop {name}", "docker stop -t 0 {name}", "docker kill {name}"];
    assert_eq!(lines.map(is_polite_stop), [true, false, false]);
}
