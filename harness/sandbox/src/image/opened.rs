//! An image directory that has been opened.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::config::Config;
use super::names::{ARCHIVE, ROOTFS, sha256};
use super::{archive, layer};
use crate::cache;
use crate::error::{At, Error};
use crate::runtime::Pin;

/// An image directory. While a clone of this lives, the cache keeps it.
#[derive(Clone, Debug)]
pub struct Image(pub(super) Arc<Opened>);

#[derive(Debug)]
pub(super) struct Opened {
    dir: PathBuf,
    digest: String,
    config: Config,
    /// Its fingerprint when the cache last hashed it in full, if the cache vouches for it.
    pub sealed_as: OnceLock<String>,
    pub held: File,
}

impl Image {
    /// Reads the config of an image directory. Its files are checked by the runtime that runs them.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let dir = fs::canonicalize(dir).at("find the image directory", dir)?;
        let damaged = |why: String| Error::NotAnImage { path: dir.clone(), why };
        if !dir.join(ROOTFS).is_dir() || !dir.join(ARCHIVE).is_file() {
            return Err(damaged(format!("it lacks {ARCHIVE} or {ROOTFS}/")));
        }
        let held = cache::hold(&dir)?;
        let bytes = archive::config(&dir.join(ARCHIVE))
            .map_err(|error| damaged(format!("{ARCHIVE}: {error}")))?;
        let config = Config::parse(&bytes).map_err(damaged)?;
        let (digest, sealed_as) = (sha256(&bytes), OnceLock::new());
        Ok(Self(Arc::new(Opened { digest, config, dir, sealed_as, held })))
    }

    /// `sha256:` of its config, which names the layer by hash in turn.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// The image directory.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// The unpacked image, which every user can read.
    pub fn rootfs(&self) -> PathBuf {
        self.0.dir.join(ROOTFS)
    }

    /// The words that start the guest where `/sandproof` is in view.
    pub fn guest_words(&self) -> Vec<String> {
        self.config().command().to_vec()
    }

    /// The words that start the guest by host paths.
    pub fn host_guest_words(&self) -> Vec<String> {
        let rootfs = self.rootfs();
        let on_host = |word: &String| {
            if word.starts_with('/') { format!("{}{word}", rootfs.display()) } else { word.clone() }
        };
        self.config().command().iter().map(on_host).collect()
    }

    /// What pins this image for the embedded runtime.
    pub fn pin(&self) -> Pin {
        Pin { reference: self.dir().display().to_string(), digest: self.digest().into() }
    }

    pub(crate) fn sealed_as(&self) -> Option<&String> {
        self.0.sealed_as.get()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    /// Hashes `rootfs/`, and compares it with the layer that the config names.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.expect_layer(&layer::digest_of_tree(&self.rootfs())?)
    }

    /// The layer, packed from `rootfs/` and checked.
    pub(crate) fn layer(&self) -> Result<Vec<u8>, Error> {
        let layer = layer::of_tree(&self.rootfs(), Vec::new())?;
        self.expect_layer(&sha256(&layer)).map(|()| layer)
    }

    fn expect_layer(&self, found: &str) -> Result<(), Error> {
        if found == self.config().layer() {
            return Ok(());
        }
        let why = format!("the files in {ROOTFS}/ are not those that its digest covers");
        Err(Error::NotAnImage { path: self.dir().into(), why })
    }
}
