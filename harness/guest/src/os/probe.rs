//! System calls that tell whether a filter is on. Their arguments are invalid, so even as root they
//! do nothing, and the kernel's own errno differs from the one that a filter gives.

use std::io;

use libc::c_long;
use nix::errno::Errno;
use nix::sys::prctl::set_dumpable;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::process;

const NO_SUCH_COMMAND: c_long = 0x7fff_fff0;

fn call(name: &str) -> Option<(c_long, [c_long; 5])> {
    Some(match name {
        // EBADF, and allowed by any filter: shows that the probe itself works.
        "control" => (libc::SYS_close, [-1, 0, 0, 0, 0]),
        // EOPNOTSUPP
        "keyctl" => (libc::SYS_keyctl, [NO_SUCH_COMMAND, 0, 0, 0, 0]),
        // EFAULT: the key's type is a null pointer.
        "add_key" => (libc::SYS_add_key, [0; 5]),
        // EINVAL
        "bpf" => (libc::SYS_bpf, [NO_SUCH_COMMAND, 0, 0, 0, 0]),
        // EINVAL: bit 0 is no flag of `unshare`.
        "unshare" => (libc::SYS_unshare, [1, 0, 0, 0, 0]),
        // EBADF
        "setns" => (libc::SYS_setns, [-1, 0, 0, 0, 0]),
        // EINVAL: unknown flags are checked before any permission.
        "perf_event_open" => (libc::SYS_perf_event_open, [0, 0, -1, -1, -1]),
        _ => return None,
    })
}

/// The errno's name, `OK`, or the signal's name. The call is made in a child, as a filter may kill.
pub fn run(name: &str) -> io::Result<String> {
    let (number, [a, b, c, d, e]) = call(name).ok_or(Errno::EINVAL)?;
    // SAFETY: the child only makes system calls, so the parent's threads do not matter.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        // A core limit of 0 does not stop a dump that the host pipes to a program.
        let _ = set_dumpable(false);
        // SAFETY: every pointer among the arguments is null, and the kernel refuses each call.
        let result = unsafe { libc::syscall(number, a, b, c, d, e) };
        process::exit(if result == -1 { Errno::last_raw() } else { 0 })
    };
    match waitpid(child, None)? {
        WaitStatus::Exited(_, 0) => Ok("OK".into()),
        WaitStatus::Exited(_, errno) => Ok(format!("{:?}", Errno::from_raw(errno))),
        WaitStatus::Signaled(_, signal, _) => Ok(signal.as_str().into()),
        _ => Err(Errno::ECHILD.into()),
    }
}
