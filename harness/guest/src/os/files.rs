//! Files by path.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use nix::unistd::AccessFlags;
use sandproof_protocol::paths::{spell, spell_bytes};
use serde::Serialize;

const MAX_READ_BYTES: u64 = 1 << 20;

#[derive(Serialize)]
pub struct Status {
    r#type: &'static str,
    /// Decimal text, as these can be too large for a JavaScript number.
    dev: String,
    ino: String,
    major: u32,
    minor: u32,
    mode: u32,
    uid: u32,
    gid: u32,
    size: u64,
}

pub fn status(metadata: Metadata) -> Status {
    Status {
        r#type: match metadata.mode() & libc::S_IFMT {
            libc::S_IFDIR => "dir",
            libc::S_IFLNK => "link",
            libc::S_IFSOCK => "socket",
            libc::S_IFIFO => "fifo",
            libc::S_IFCHR => "char",
            libc::S_IFBLK => "block",
            _ => "file",
        },
        dev: metadata.dev().to_string(),
        ino: metadata.ino().to_string(),
        major: libc::major(metadata.rdev()),
        minor: libc::minor(metadata.rdev()),
        mode: metadata.mode() & 0o7777,
        uid: metadata.uid(),
        gid: metadata.gid(),
        size: metadata.len(),
    }
}

pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    let mut bytes = Vec::new();
    open_to_read(path.as_ref())?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(spell_bytes(&bytes))
}

pub fn head(path: &Path, most: f64) -> io::Result<String> {
    Ok(spell_bytes(&first_bytes(path, most as u64)?))
}

pub fn first_bytes(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let most = most.min(MAX_READ_BYTES);
    let mut bytes = Vec::with_capacity(most.min(64 << 10) as usize);
    open_regular(path, File::options().read(true))?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// All of a small file. Its access time stays, if the caller owns it.
pub fn peek(path: &Path) -> io::Result<Vec<u8>> {
    let open = |flags| {
        File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | flags)
            .open(path)
    };
    let mut bytes = Vec::new();
    open(libc::O_NOATIME).or_else(|_| open(0))?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Shows that the file could be written, and leaves it as it is. Of the devices it opens only those
/// that are no more than a source of bytes, such as /dev/zero.
pub fn open_to_write(path: &Path) -> io::Result<()> {
    if let Status { r#type: "char", major: 1, minor: 3 | 5 | 7..=9, .. } =
        status(fs::symlink_metadata(path)?)
    {
        return File::options().write(true).open(path).map(drop);
    }
    open_regular(path, File::options().write(true)).map(drop)
}

/// Merely opening a device or a FIFO can have an effect.
pub fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    match fs::symlink_metadata(path)?.file_type() {
        kind if kind.is_symlink() => Err(Errno::ELOOP.into()),
        kind if !kind.is_file() => Err(Errno::EINVAL.into()),
        _ => options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY).open(path),
    }
}

pub fn list(path: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(spell(entry?.file_name())));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

pub fn readlink(path: &Path) -> io::Result<String> {
    fs::read_link(path).map(spell)
}

pub fn capacity(path: &Path) -> io::Result<f64> {
    let file_system = statvfs(path)?;
    Ok(file_system.blocks() as f64 * file_system.fragment_size() as f64)
}

pub fn access(path: &Path, mode: &str) -> io::Result<()> {
    let wanted = match mode {
        "r" => AccessFlags::R_OK,
        "w" => AccessFlags::W_OK,
        _ => return Err(Errno::EINVAL.into()),
    };
    Ok(nix::unistd::access(path, wanted)?)
}

pub fn mkdir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o755).create(path)
}

pub fn create(path: &Path) -> io::Result<RawFd> {
    Ok(File::options().write(true).create_new(true).mode(0o644).open(path)?.into_raw_fd())
}

pub fn open(path: &Path) -> io::Result<RawFd> {
    Ok(open_to_read(path)?.into_raw_fd())
}

/// A FIFO with no writer must not hang the plugin.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}
