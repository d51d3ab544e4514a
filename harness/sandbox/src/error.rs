//! What can go wrong before any sandbox is asked for.

use std::io;
use std::path::{Path, PathBuf};

/// A failure to prepare an image or a runtime. The message holds the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}{}", path.display(), file_cure(cause))]
    File {
        /// What was tried.
        action: &'static str,
        /// On what.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// Someone else could alter what the cache holds.
    #[error(
        "refusing the cache {}: {why}; remove it, or set SANDPROOF_CACHE_DIR to another place",
        path.display()
    )]
    UnsafeCache {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// The binary cannot be made into an image.
    #[error("cannot make an image of {}: {why}", path.display())]
    Binary {
        /// The binary.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// A directory does not hold an intact image.
    #[error(
        "{} is not an intact sandproof image: {why}; write one with `sandproof image --out DIR`",
        path.display()
    )]
    NotAnImage {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// An export would overwrite something else.
    #[error(
        "{} exists and is not part of an intact sandproof image; move it, or choose another directory",
        path.display()
    )]
    Occupied {
        /// What is in the way.
        path: PathBuf,
    },
    /// The kernel lets this user start no sandbox.
    #[error("the embedded runtime cannot start a sandbox here: {why}; {cure}")]
    NoSandbox {
        /// The step that failed.
        why: String,
        /// What to do about it.
        cure: &'static str,
    },
    /// No engine answers.
    #[error(
        "no Docker engine answers at {host}: {why}; start one, check that this user may use its \
         socket, or point DOCKER_HOST at another"
    )]
    NoEngine {
        /// Where it was expected.
        host: String,
        /// What happened.
        why: String,
    },
    /// The engine refused a call, or did not finish it.
    #[error("the Docker engine did not {action}: {why}")]
    Engine {
        /// What it was asked for.
        action: &'static str,
        /// What happened.
        why: String,
    },
    /// A command line of the user's cannot be understood.
    #[error("{option}: {why}")]
    CommandLine {
        /// The option that carried it.
        option: &'static str,
        /// What is wrong with it.
        why: String,
    },
}

impl Error {
    /// The message without a general cure, for callers that know a better one.
    pub(crate) fn cause(&self) -> String {
        match self {
            Self::File { action, path, cause } => {
                format!("cannot {action} {}: {cause}", path.display())
            }
            other => other.to_string(),
        }
    }
}

fn file_cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some space there",
        io::ErrorKind::PermissionDenied => "; check its owner and mode",
        io::ErrorKind::ReadOnlyFilesystem => "; choose a writable place",
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "; check the path",
        _ => "",
    }
}

/// Names the operation and the path of a failed system call.
pub(crate) trait At<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|cause| Error::File {
            action,
            path: path.as_ref().into(),
            cause: cause.into(),
        })
    }
}
