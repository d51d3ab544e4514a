//! A policy on disk, which is written back as it was found.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::file::Staged;
use crate::policy::MAX_FILE_BYTES;
use crate::text::{self, ReadError};

/// The text of a policy file.
#[derive(Debug)]
pub struct PolicyText {
    path: PathBuf,
    /// With no byte order mark, and `\n` at the end of each line.
    pub text: String,
    /// What was read, unless the file is yet to be made.
    bytes: Option<Vec<u8>>,
}

impl PolicyText {
    /// Reads a policy's file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            return Err(ReadError::new(path, "it is no plain file, so it could not be rewritten"));
        }
        let bytes = text::read_bytes(path, MAX_FILE_BYTES)?;
        let text = text::decode(&bytes).map_err(|error| ReadError::new(path, error))?;
        Ok(Self { path: path.into(), text, bytes: Some(bytes) })
    }

    /// A file that is yet to be made.
    pub fn empty(path: &Path) -> Self {
        Self { path: path.into(), text: String::new(), bytes: None }
    }

    /// The folder that its key files are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Replaces the file in one step, and keeps its mode, its line ends, a UTF-8 byte order mark and
    /// a link to it. UTF-16 becomes UTF-8.
    pub fn write(&self, text: &str) -> io::Result<()> {
        let Some(old) = &self.bytes else {
            return Staged::new(&self.path, text.as_bytes(), 0o666)?.create();
        };
        let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let line_end = if old.contains(&b'\r') { "\r\n" } else { "\n" };
        let text = format!("{mark}{}", text.replace('\n', line_end));
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("it would be larger than a policy may be"));
        }
        let real = fs::canonicalize(&self.path)?;
        let staged = Staged::new(&real, text.as_bytes(), 0o600)?;
        staged.set_permissions(real.metadata()?.permissions())?;
        if fs::read(&real)? != *old {
            return Err(io::Error::other("it has changed since it was read; run this again"));
        }
        staged.replace()
    }
}
