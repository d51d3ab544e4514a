//! The git commit of the working directory, and whether the tree differs from it.
//!
//! The repository may be anyone's, and git runs commands that a repository's config names: file
//! monitors, hooks, content filters and transports. Each is switched off here.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use sandproof_attestations::Subject;

use super::output::shown;
use crate::terminal::note;

/// How deep submodules are followed.
const MAX_DEPTH: usize = 8;

/// The checked-out commit, if there is one. What a run wrote to `out`, under `names`, is no change.
pub(super) fn commit(out: &Path, names: &[&str]) -> Option<Subject> {
    let here = env::current_dir().ok()?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists())?;
    let head = git(root, &[], &["rev-parse", "--verify", "HEAD^{commit}"]);
    let Some(sha) = head.map(|sha| String::from_utf8_lossy(&sha).into_owned()) else {
        note(format_args!(
            "note: no commit is attested, as `git rev-parse HEAD` gives none in {}",
            shown(root)
        ));
        return None;
    };
    let output = Output { folder: fs::canonicalize(out).ok()?, names };
    let change = first_change(root, &output, 0);
    if let Some(change) = &change {
        note(format_args!("note: the commit is attested as dirty: {change}"));
    }
    Some(Subject::commit(&sha, change.is_some()))
}

struct Output<'a> {
    folder: PathBuf,
    names: &'a [&'a str],
}

impl Output<'_> {
    fn has_our_name(&self, path: &Path) -> bool {
        self.names.iter().any(|name| path.ends_with(name))
    }

    fn is_ours(&self, path: &Path) -> bool {
        path.parent() == Some(&self.folder) && self.has_our_name(path)
    }

    /// Whether it is one of a whole set of our files, as another shard writes them.
    fn is_another_runs(&self, path: &Path) -> bool {
        self.has_our_name(path) && self.names.iter().all(|name| path.with_file_name(name).exists())
    }
}

/// One way in which the tree at `root` differs from its commit. Not knowing counts as one.
fn first_change(root: &Path, output: &Output<'_>, depth: usize) -> Option<String> {
    let unknown = || Some(format!("git cannot tell the state of {}", shown(root)));
    let (Some(settings), true) = (without_filters(root), depth <= MAX_DEPTH) else {
        return unknown();
    };
    // A submodule has a config of its own, so git is not let into it.
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=dirty",
    ];
    let (Some(status), Some(index)) =
        (git(root, &settings, &status), git(root, &settings, &["ls-files", "-z", "-v", "--stage"]))
    else {
        return unknown();
    };
    let named = |path: &Path, state: &str| {
        Some(format!("{} {state}", shown(path.strip_prefix(root).unwrap_or(path))))
    };

    // `--out .` or `--out src` must not hide what is new in there.
    let mut only_output = !root.starts_with(&output.folder);
    // An entry reads `H 100644 HASH 0<tab>PATH`.
    for entry in entries(&index) {
        let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { return unknown() };
        let path = root.join(OsStr::from_bytes(&entry[tab + 1..]));
        only_output &= !path.starts_with(&output.folder) || output.has_our_name(&path);
        if entry[0].is_ascii_lowercase() || (entry[0] == b'S' && path.exists()) {
            return named(&path, "is hidden from `git status`");
        }
        if entry[1..].starts_with(b" 160000")
            && path.join(".git").exists()
            && let Some(change) = first_change(&path, output, depth + 1)
        {
            return named(&path, &format!("is a submodule in which {change}"));
        }
    }
    // An entry reads `XY PATH`.
    entries(&status).find_map(|entry| {
        let path = root.join(OsStr::from_bytes(entry.get(3..).unwrap_or_default()));
        if !entry.starts_with(b"??") {
            return if output.is_ours(&path) { None } else { named(&path, "has changed") };
        }
        let written = output.is_ours(&path)
            || output.is_another_runs(&path)
            || (only_output && path.starts_with(&output.folder));
        if written { None } else { named(&path, "is not tracked") }
    })
}

fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// Settings that blank each content filter that the repository defines. The user's own stay.
fn without_filters(root: &Path) -> Option<Vec<String>> {
    let listing = git(root, &[], &["config", "-z", "--list", "--show-scope", "--name-only"])?;
    let fields: Vec<_> = entries(&listing).collect();
    let mut settings = Vec::new();
    for [scope, name] in fields.as_chunks().0 {
        if name.starts_with(b"filter.") && !matches!(*scope, b"system" | b"global") {
            // `-c` cannot name a setting that has `=` in it.
            let name = str::from_utf8(name).ok().filter(|name| !name.contains('='))?;
            settings.push(format!("{name}="));
        }
    }
    Some(settings)
}

/// What git printed, if it succeeded.
fn git(root: &Path, settings: &[String], arguments: &[&str]) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.env_clear();
    for name in
        ["PATH", "HOME", "XDG_CONFIG_HOME", "SUDO_UID", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"]
    {
        git.envs(env::var_os(name).map(|value| (name, value)));
    }
    // A partial clone fetches what it lacks, through a transport that its config chooses.
    git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
    git.current_dir(root).args([
        "--no-pager",
        "--no-optional-locks",
        "--no-replace-objects",
        "--work-tree=.",
    ]);
    let fixed = ["core.fsmonitor=", "core.hooksPath=/dev/null", "core.untrackedCache=false"];
    for setting in fixed.into_iter().chain(settings.iter().map(String::as_str)) {
        git.args(["-c", setting]);
    }
    let done = git.args(arguments).stdin(Stdio::null()).output().ok()?;
    done.status.success().then_some(done.stdout)
}
