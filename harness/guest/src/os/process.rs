//! This process, and the ends of its children.

use std::fmt;
use std::io;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use super::descriptors;

/// Exits without flushing or running destructors.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes any integer and touches no memory of ours.
    unsafe { libc::_exit(code) }
}

/// Says why on stderr, if that can be written, and exits.
pub fn fail(code: i32, reason: fmt::Arguments<'_>) -> ! {
    let _ =
        descriptors::write(libc::STDERR_FILENO, format!("sandproof guest: {reason}\n").as_bytes());
    exit(code)
}

pub fn environment() -> Vec<[String; 2]> {
    std::env::vars_os()
        .map(|(name, value)| [name, value].map(sandproof_protocol::paths::spell))
        .collect()
}

/// Sets the name in the process table, cut to the kernel's 15 bytes. It does not allocate.
///
/// A sandbox may refuse both ways. Its workload is then not seen from outside, and still runs.
pub fn tag(name: &str) -> io::Result<()> {
    let mut comm = [0_u8; 16];
    comm.iter_mut().zip(name.bytes().take(15)).for_each(|(slot, byte)| *slot = byte);
    let comm = std::ffi::CStr::from_bytes_until_nul(&comm).map_err(|_| Errno::EINVAL)?;
    if nix::sys::prctl::set_name(comm).is_err() {
        let file = open(c"/proc/self/comm", OFlag::O_WRONLY, Mode::empty());
        let _ = file.and_then(|file| nix::unistd::write(file, comm.to_bytes()));
    }
    Ok(())
}

/// Reaps `child`, or any child, giving its status as a shell would: the code, or 128 plus the signal.
///
/// nix's `waitpid` loses the status of a child that a real-time signal killed.
pub fn reap(child: Option<Pid>, options: libc::c_int) -> io::Result<Option<(Pid, i32)>> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is a live integer for the kernel to fill.
        let reaped = unsafe { libc::waitpid(child.map_or(-1, Pid::as_raw), &mut status, options) };
        let code = if libc::WIFSIGNALED(status) {
            128 + libc::WTERMSIG(status)
        } else {
            libc::WEXITSTATUS(status)
        };
        match Errno::result(reaped) {
            Ok(0) => return Ok(None),
            Ok(pid) => return Ok(Some((Pid::from_raw(pid), code))),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}
