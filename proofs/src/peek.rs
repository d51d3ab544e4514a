//! Reading a file of the user's without a trace, and with no wait on a pipe.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// The start of a small file of the user's. Its access time stays.
pub(crate) fn peek(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let open = |flags: OFlags| {
        fs::File::options()
            .read(true)
            .custom_flags((flags | OFlags::NONBLOCK).bits().cast_signed())
            .open(path)
    };
    let mut bytes = Vec::new();
    open(OFlags::NOATIME).or_else(|_| open(OFlags::empty()))?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
