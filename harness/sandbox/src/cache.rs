//! This user's directory for images, workspaces, seccomp profiles and notes of sandboxes.
//!
//! It is not in the home folder, because the sandbox's uid must reach it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::geteuid;

use crate::error::{At, Error};

/// Where the cache is, unless a caller says otherwise.
pub(crate) fn default_root() -> PathBuf {
    match std::env::var_os("SANDPROOF_CACHE_DIR") {
        Some(path) if !path.is_empty() => path.into(),
        _ => format!("/var/tmp/sandproof-{}", geteuid().as_raw()).into(),
    }
}

/// Makes or checks the cache and one directory in it, and returns the latter.
pub(crate) fn section(root: &Path, name: &str) -> Result<PathBuf, Error> {
    // Collecting drops a trailing slash, with which the check would follow a link.
    let root: PathBuf = std::path::absolute(root).at("find", root)?.components().collect();
    if root.to_str().is_none() {
        return Err(Error::UnsafeCache { path: root, why: "its path is not UTF-8".into() });
    }
    claim(&root)?;
    let section = root.join(name);
    claim(&section)?;
    Ok(section)
}

fn claim(path: &Path) -> Result<(), Error> {
    match make_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        made => made.at("create the cache directory", path)?,
    }
    let found = fs::symlink_metadata(path).at("inspect", path)?;
    let why = if found.is_symlink() {
        "it is a symbolic link".into()
    } else if !found.is_dir() {
        "it is not a directory".into()
    } else if found.uid() != geteuid().as_raw() {
        format!("it belongs to uid {}", found.uid())
    } else if found.mode() & 0o022 != 0 {
        format!("others can write to it (mode {:o})", found.mode() & 0o7777)
    } else {
        return Ok(());
    };
    Err(Error::UnsafeCache { path: path.into(), why })
}

/// Makes a directory that every user can read, whatever the umask.
pub(crate) fn make_dir(path: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().mode(0o755).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Marks a directory as in use for as long as the result is open.
pub(crate) fn hold(dir: &Path) -> Result<File, Error> {
    let held = File::open(dir).at("open", dir)?;
    // Any user who can read a directory can lock it, so this must not wait.
    let _ = held.try_lock_shared();
    Ok(held)
}

/// Removes a directory unless some process holds it.
pub(crate) fn remove_unless_held(dir: &Path) {
    if let Ok(file) = File::open(dir)
        && file.try_lock().is_ok()
        && let Err(error) = fs::remove_dir_all(dir)
    {
        tracing::debug!("cannot remove {}: {error}", dir.display());
    }
}

/// Whether a file was last modified longer ago than `age`.
pub(crate) fn older_than(found: std::io::Result<Metadata>, age: Duration) -> bool {
    let modified = found.and_then(|found| found.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// The entries of a directory, or none if it cannot be read.
pub(crate) fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

/// Writes a new file that is at no moment writable by others, whatever the umask.
pub(crate) fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    let created = File::options().write(true).create_new(true).mode(0o600).open(path);
    let mut file = created.at("create", path)?;
    file.write_all(bytes).at("write", path)?;
    file.set_permissions(Permissions::from_mode(mode)).at("set the mode of", path)
}
