//! The ledger on disk of a target's sandboxes, for the run that follows one which was killed.
//!
//! Each is a file with the sandbox's name, which holds its id. Its run keeps it locked.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::cache;
use crate::error::{At, Error};
use crate::owner::Owner;

pub(super) struct Notes {
    folder: PathBuf,
    /// What the files of this target begin with.
    prefix: String,
}

pub(super) struct Note {
    path: PathBuf,
    held: File,
}

impl Notes {
    /// `target` is any text that tells the target from others. Only its hash is kept.
    pub fn of(target: &str) -> Result<Self, Error> {
        let prefix = format!("{}.", hex::encode(&Sha256::digest(target)[..12]));
        Ok(Self { folder: cache::section(&cache::default_root(), "sandboxes")?, prefix })
    }

    pub fn enter(&self, name: &str) -> Result<Note, Error> {
        let path = self.folder.join(format!("{}{name}", self.prefix));
        let held = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let held = held.at("create", &path)?;
        held.lock().at("lock", &path)?;
        Ok(Note { path, held })
    }

    /// Takes over those whose run is dead: each name, what was noted for it, and its note.
    pub fn orphans(&self) -> Vec<(String, String, Note)> {
        let adopt = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_prefix(&self.prefix)?.to_owned();
            // The lock tells of a run that this process cannot see.
            Owner::of(&name).filter(|owner| *owner != Owner::Alive)?;
            let held = File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok())?;
            Some((name, fs::read_to_string(entry.path()).ok()?, Note { path: entry.path(), held }))
        };
        cache::entries(&self.folder).filter_map(adopt).collect()
    }
}

impl Note {
    pub fn add_id(&self, id: &str) -> Result<(), Error> {
        (&self.held).write_all(id.as_bytes()).at("write", &self.path)
    }

    pub fn strike(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
