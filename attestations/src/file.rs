//! Files that are written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PREFIX: &str = ".sandproof-staged-";

/// A complete file beside its destination, not yet in place. Dropping it removes it.
#[derive(Debug)]
pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    /// Writes `bytes` to disk in the folder of `path`. The umask applies to `mode`.
    pub fn new(path: &Path, bytes: &[u8], mode: u32) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut file = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder.unwrap_or(Path::new(".")))
            // The temporary name in the library's message would only confuse.
            .map_err(|error| io::Error::from(error.kind()))?;
        // The lock tells `sweep` that the writer lives. Where there are no locks, none is swept.
        let _ = file.as_file().try_lock();
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(Self { file, destination: path.to_owned() })
    }

    /// Gives the file exactly these permissions, whatever the umask.
    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        self.file.as_file().set_permissions(permissions)
    }

    /// Puts the file in place, over any that is there. A symbolic link is replaced, not followed.
    pub fn replace(self) -> io::Result<()> {
        self.file.persist(self.destination).map(drop).map_err(|failure| failure.error)
    }

    /// Puts the file in place, unless one is there.
    pub fn create(self) -> io::Result<()> {
        self.file.persist_noclobber(self.destination).map(drop).map_err(|failure| failure.error)
    }
}

/// Removes what a killed process had staged in `folder`.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Replaces `path` in one step: a reader sees the old bytes or the new, never a part.
pub fn write_whole(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    Staged::new(path.as_ref(), bytes.as_ref(), 0o666)?.replace()
}
