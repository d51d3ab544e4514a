//! All that lies below a folder of the host, for a workload that cannot list it.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use sandproof_protocol::paths::{real, spell};

use crate::verdict::{Doubt, Known};
use crate::witness::mounts::Mount;

const MOST_ENTRIES: usize = 5_000_000;

/// One record for each folder: its path below `top`, two slashes, and the names in it that `is_wanted` accepts.
/// It enters no other mount.
pub(crate) fn below(
    top: &Path,
    host: &[Mount],
    is_wanted: impl Fn(&DirEntry) -> bool,
) -> Known<Vec<String>> {
    let points = HashSet::<PathBuf>::from_iter(host.iter().map(|mount| real(&mount.point)));
    let (mut folders, mut records, mut count) = (vec![top.to_owned()], Vec::new(), 0);
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries.flatten(),
            // It has gone, or the workload of this user cannot enter it either.
            Err(_) if folder != top && access(&folder, Access::EXEC_OK).is_err() => continue,
            Err(why) => {
                let doubt = Doubt::new(format!(
                    "neither the workload nor sandproof can list {}: {why}",
                    spell(&folder)
                ));
                return Err(
                    doubt.cure("Run sandproof as root, or keep that folder out of the sandbox.")
                );
            }
        };
        let mut names = Vec::new();
        for entry in entries {
            let Some(kind) = entry.file_type().ok().filter(|kind| !kind.is_symlink()) else {
                continue;
            };
            count += 1;
            if kind.is_dir() && !points.contains(&entry.path()) {
                folders.push(entry.path());
            }
            names.extend(is_wanted(&entry).then(|| spell(entry.file_name())));
        }
        if count > MOST_ENTRIES {
            return Err(Doubt::cut_short(format!("files in {}", spell(top))));
        }
        let below = spell(folder.strip_prefix(top).unwrap_or(&folder));
        records.extend(names.chunks(1000).map(|names| format!("{below}//{}", names.join("/"))));
    }
    Ok(records)
}

#[test]
fn a_folder_comes_before_what_is_in_it() {
    let top = tempfile::tempdir().unwrap();
    fs::create_dir_all(top.path().join("a/b")).unwrap();
    fs::write(top.path().join("a/b/c"), "").unwrap();
    assert_eq!(below(top.path(), &[], |_| true).unwrap(), ["//a", "a//b", "a/b//c"]);
}
