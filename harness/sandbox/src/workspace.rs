//! Temporary directories that even a crash does not leave for long.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cache;
use crate::error::{At, Error};
use crate::owner::{Owner, unique_name};

const SECTION: &str = "work";

/// A fresh directory that every user can read. It is removed on drop, or by a later process.
#[derive(Debug)]
pub struct Workspace {
    path: PathBuf,
    _held: File,
}

impl Workspace {
    /// Makes one in the cache, after removing those of dead processes.
    pub fn create() -> Result<Self, Error> {
        let section = cache::section(&cache::default_root(), SECTION)?;
        sweep(&section);
        let path = section.join(unique_name());
        cache::make_dir(&path).at("create", &path)?;
        Ok(Self { _held: cache::hold(&path)?, path })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

fn sweep(section: &Path) {
    for entry in cache::entries(section) {
        let abandoned = match Owner::of(&entry.file_name().to_string_lossy()) {
            Some(Owner::Dead) => true,
            // The lock decides, once the maker has had time to take it.
            Some(Owner::OutOfSight) => cache::older_than(entry.metadata(), Duration::from_secs(60)),
            Some(Owner::Alive) | None => false,
        };
        if abandoned {
            cache::remove_unless_held(&entry.path());
        }
    }
}
