//! The parts of an image directory, and digests.

use sha2::{Digest, Sha256};

pub(super) const ARCHIVE: &str = "image.tar";
pub(super) const ROOTFS: &str = "rootfs";
/// The one folder of the image that holds files.
pub(crate) const FOLDER: &str = "sandproof";
/// The program in that folder.
pub(super) const BINARY: &str = "sandproof";

pub(super) fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// The hexadecimal part of a digest.
pub(crate) fn hex_of(digest: &str) -> &str {
    digest.trim_start_matches("sha256:")
}
