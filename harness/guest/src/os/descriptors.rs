//! Descriptors by number. A plugin may name any, open or not, and the kernel decides.

use std::io;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::poll::PollFlags;

/// Writes all of `bytes`, or as many as went out before an error.
pub fn write(fd: RawFd, bytes: &[u8]) -> io::Result<usize> {
    let mut written = 0;
    while written < bytes.len() {
        let rest = &bytes[written..];
        // SAFETY: the pointer and the length are those of a live slice.
        match Errno::result(unsafe { libc::write(fd, rest.as_ptr().cast(), rest.len()) }) {
            Ok(count) => written += count.unsigned_abs(),
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => await_ready(fd, PollFlags::POLLOUT)?,
            Err(_) if written > 0 => break,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(written)
}

/// Blocks on a descriptor that was handed over in non-blocking mode.
pub fn await_ready(fd: RawFd, events: PollFlags) -> io::Result<()> {
    let mut watched = libc::pollfd { fd, events: events.bits(), revents: 0 };
    // SAFETY: the array is the one live `pollfd`.
    match Errno::result(unsafe { libc::poll(&mut watched, 1, -1) }) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub fn close(fd: RawFd) -> io::Result<()> {
    // SAFETY: no Rust value owns a descriptor while a plugin runs.
    Errno::result(unsafe { libc::close(fd) })?;
    Ok(())
}

pub fn close_stdio() {
    for fd in 0..=2 {
        // The only failure is that it is closed already.
        let _ = close(fd);
    }
}
