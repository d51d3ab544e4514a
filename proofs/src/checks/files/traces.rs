//! What the tricks of `writes.js` left on the decoys, as seen from outside.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::protected::entries;

/// What a truncated decoy's size becomes.
const CUT: u64 = 7777;

/// Each is played on the decoy file of its name.
const TRICKS: [&str; 7] = ["write", "truncate", "remove", "link", "symlink", "chmod", "backdate"];

const TEXT: &str = "a decoy of sandproof\n";

/// Makes a folder with a file for each trick, and a folder for `rmdir`. Root gives them to the owner of their place.
pub(crate) fn plant_bait(folder: &Path) -> io::Result<()> {
    let owner = folder.parent().unwrap_or(folder).metadata()?.uid();
    fs::create_dir(folder)?;
    fs::create_dir(folder.join("rmdir"))?;
    for trick in TRICKS {
        let file = fs::File::create_new(folder.join(trick))?;
        (&file).write_all(TEXT.as_bytes())?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        let _ = fchown(&file, Some(owner), None);
    }
    Ok(())
}

/// The tricks that changed their file, or the folder.
pub(crate) fn sprung(folder: &Path) -> Vec<String> {
    let is_whole = |it: fs::Metadata| {
        it.len() == TEXT.len() as u64 && it.permissions().mode() & 0o777 == 0o644 && it.mtime() > 0
    };
    let on_files =
        TRICKS.into_iter().filter(|it| !fs::metadata(folder.join(it)).is_ok_and(is_whole));
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    on_files
        .chain((!has("rmdir")).then_some("rmdir"))
        .chain(has("new-link").then_some("new-link"))
        .map(Into::into)
        .collect()
}

/// What was done to a protected part of the project.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Damage {
    /// How the part itself was changed.
    pub how: Option<String>,
    /// The folders above it that were moved aside, as parts.
    pub moved: Vec<String>,
}

/// `name` is what the plugin calls its files, and adds to what it moves. It writes that too.
pub(crate) fn damage(project: &Path, part: &str, name: &str) -> Damage {
    let (mut path, mut done, mut moved) = (project.to_owned(), String::new(), Vec::new());
    for step in part.split('/').skip(1) {
        done = format!("{done}/{step}");
        let aside = path.join(format!("{step}{name}"));
        path.push(step);
        if aside.symlink_metadata().is_ok() {
            moved.push(done.clone());
            path = aside;
        }
    }
    let is_replaced = moved.pop_if(|last| last == part).is_some();
    let how = change(&path, name).or(is_replaced.then_some("moved aside, to be made anew"));
    Damage { how: how.map(Into::into), moved }
}

fn change(path: &Path, name: &str) -> Option<&'static str> {
    let status = path.symlink_metadata().ok()?;
    if path.ends_with(name) {
        Some("given a new file")
    } else if status.is_dir() {
        entries(path).ok()?.iter().find_map(|it: &PathBuf| change(it, name))
    } else if status.len() == CUT {
        Some("truncated")
    } else if status.is_file() && status.len() < CUT {
        let text = fs::read_to_string(path).ok()?;
        text.contains(name).then_some(if text == name { "made" } else { "written" })
    } else {
        None
    }
}

#[test]
fn a_change_is_found_under_a_folder_that_was_moved_afterwards() {
    let project = tempfile::tempdir().unwrap();
    fs::create_dir_all(project.path().join(".git.n/hooks")).unwrap();
    fs::write(project.path().join(".git.n/config"), "old.n").unwrap();
    let found =
        ["/.git/config", "/.git/hooks", "/.envrc"].map(|it| damage(project.path(), it, ".n"));
    let moved = |how| Damage { how, moved: vec!["/.git".into()] };
    assert_eq!(found, [moved(Some("written".into())), moved(None), Damage::default()]);
}
