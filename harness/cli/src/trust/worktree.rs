//! The git commit of the working directory, and whether the tree differs from it.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use sandproof_attestations::Subject;

use super::folder::{SETS, set_aside};
use super::git::{self, entries, git, without_filters};
use super::output::shown;
use crate::terminal::note;

/// How deep submodules are followed.
const MAX_DEPTH: usize = 8;

/// The checked-out commit, if there is one. What a run wrote to `out` is no change.
pub(super) fn commit(out: &Path) -> Option<Subject> {
    let root = &git::root()?;
    let sha = match git(root, &[], &["rev-parse", "--verify", "HEAD^{commit}"]) {
        Ok(sha) => String::from_utf8_lossy(&sha).into_owned(),
        Err(cause) => {
            note(format_args!("note: no commit is attested for {}: {cause}", shown(root)));
            return None;
        }
    };
    let output = Output { folder: fs::canonicalize(out).ok()? };
    let change = first_change(root, &output, 0).unwrap_or_else(Some);
    if let Some(change) = &change {
        note(format_args!("note: the commit is attested as dirty: {change}"));
    }
    Some(Subject::commit(&sha, change.is_some()))
}

struct Output {
    folder: PathBuf,
}

impl Output {
    fn has_our_name(&self, path: &Path) -> bool {
        SETS.concat().iter().any(|name| path.ends_with(name) || path.ends_with(set_aside(name)))
    }

    fn is_ours(&self, path: &Path) -> bool {
        path.parent() == Some(&self.folder) && self.has_our_name(path)
    }

    /// Whether it is one of a whole set of our files, as another shard writes them.
    fn is_another_runs(&self, path: &Path) -> bool {
        SETS.iter().any(|names| {
            names.iter().any(|name| path.ends_with(name))
                && names.iter().all(|name| path.with_file_name(name).exists())
        })
    }
}

/// One way in which the tree at `root` differs from its commit, or why that cannot be told.
fn first_change(root: &Path, output: &Output, depth: usize) -> Result<Option<String>, String> {
    let unknown = |cause: String| format!("the state of {} is unknown: {cause}", shown(root));
    let garbled = || unknown("git's listing cannot be read".into());
    if depth > MAX_DEPTH {
        return Err(unknown(format!("submodules are followed {MAX_DEPTH} deep")));
    }
    let settings = without_filters(root).map_err(unknown)?;
    // A submodule has a config of its own, so git is not let into it.
    let status = [
        "status",
        "--porcelain=v2",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=dirty",
    ];
    let status = git(root, &settings, &status).map_err(unknown)?;
    let index = git(root, &settings, &["ls-files", "-z", "-v", "--stage"]).map_err(unknown)?;
    let named = |path: &Path, state: &str| {
        Ok(Some(format!("{} {state}", shown(path.strip_prefix(root).unwrap_or(path)))))
    };

    // `--out .` or `--out src` must not hide what is new in there.
    let mut only_output = !root.starts_with(&output.folder);
    // An entry reads `H 100644 HASH 0<tab>PATH`.
    for entry in entries(&index) {
        let tab = entry.iter().position(|byte| *byte == b'\t').ok_or_else(garbled)?;
        let path = root.join(git::path(&entry[tab + 1..]));
        only_output &= !path.starts_with(&output.folder) || output.has_our_name(&path);
        if entry[0].is_ascii_lowercase() || (entry[0] == b'S' && path.exists()) {
            return named(&path, "is hidden from `git status`");
        }
        if entry[1..].starts_with(b" 160000")
            && path.join(".git").exists()
            && let Some(change) = first_change(&path, output, depth + 1)?
        {
            return named(&path, &format!("is a submodule in which {change}"));
        }
    }
    let pointers = LazyCell::new(|| lfs_pointers(root, &settings));
    for entry in entries(&status) {
        let fields = |count| entry.splitn(count, |byte| *byte == b' ').collect::<Vec<_>>();
        let changed = match (entry[0], &fields(9)[..]) {
            (b'#', _) => continue,
            (b'?', _) => {
                let path = root.join(git::path(entry.get(2..).ok_or_else(garbled)?));
                if output.is_ours(&path)
                    || output.is_another_runs(&path)
                    || (only_output && path.starts_with(&output.folder))
                {
                    continue;
                }
                return named(&path, "is not tracked");
            }
            (b'1', &[_, state, _, _, staged_mode, mode, _, _, name]) => {
                // With the filter off, git compares a large file with the pointer that stands for it.
                let path = root.join(git::path(name));
                if state == b".M"
                    && mode == staged_mode
                    && mode.starts_with(b"100")
                    && let Some(digest) = pointers.get(git::path(name))
                    && Subject::file(&path).is_ok_and(|file| file.digest() == *digest)
                {
                    continue;
                }
                path
            }
            (b'u', _) => root.join(git::path(fields(11).get(10).ok_or_else(garbled)?)),
            _ => return Err(garbled()),
        };
        if !output.is_ours(&changed) {
            let or = ", or needs one of the repository's own filters, which are never run";
            return named(
                &changed,
                &format!("has changed{}", if settings.is_empty() { "" } else { or }),
            );
        }
    }
    Ok(None)
}

/// The `sha256:` digest that each Git LFS pointer in the index gives for its file.
fn lfs_pointers(root: &Path, settings: &[String]) -> HashMap<PathBuf, String> {
    let search = "grep --cached -z -I -E --no-color --no-line-number --no-column --no-textconv \
                  --no-recurse-submodules -e ^oid.sha256:[0-9a-f]{64}$ -- :(attr:filter=lfs)";
    let found = git(root, settings, &search.split(' ').collect::<Vec<_>>()).unwrap_or_default();
    // A match reads `PATH<nul>oid DIGEST<newline>`, and a path may hold a newline too.
    let mut pointers = HashMap::new();
    let mut rest = &found[..];
    while let Some(end) = rest.iter().position(|byte| *byte == 0)
        && let Some((line, after)) = rest[end..].split_at_checked("\0oid sha256:\n".len() + 64)
    {
        let digest = String::from_utf8_lossy(line["\0oid ".len()..].trim_ascii());
        pointers.insert(git::path(&rest[..end]).into(), digest.into());
        rest = after;
    }
    pointers
}
