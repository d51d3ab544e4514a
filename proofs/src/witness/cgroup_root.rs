//! Cgroup paths as the host has them, for a harness in a cgroup namespace.
//!
//! There the kernel writes each path from that namespace's root, as `/../../other`, and so too the
//! root of a mount of the host's cgroups. The names in between are found by looking for our own pid.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::mounts::Mount;

/// Our namespace's root, as a path below a mount whose own root lies above it. `own` is our cgroup.
pub(super) fn below(mount: &Mount, own: &Path) -> Option<PathBuf> {
    let steps = Vec::from_iter(mount.root.components().skip(1));
    if steps.is_empty() || steps.iter().any(|it| *it != Component::ParentDir) {
        return None;
    }
    let inside =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let level = |above: Vec<PathBuf>, _| {
        above.into_iter().flat_map(inside).filter(|it| it.is_dir()).collect()
    };
    let (pid, own) = (std::process::id().to_string(), own.strip_prefix("/").ok()?);
    let holds_us = |it: &PathBuf| {
        fs::read_to_string(it.join(own).join("cgroup.procs"))
            .is_ok_and(|all| all.lines().any(|it| it == pid))
    };
    let found = steps.iter().fold(vec![mount.point.clone()], level).into_iter().find(holds_us)?;
    Some(Path::new("/").join(found.strip_prefix(&mount.point).ok()?))
}

/// A path that the kernel wrote from that root.
pub(super) fn resolve(root: &Path, path: &Path) -> PathBuf {
    path.components().fold(root.to_owned(), |mut done, step| {
        match step {
            Component::ParentDir => drop(done.pop()),
            Component::Normal(name) => done.push(name),
            _ => {}
        }
        done
    })
}
