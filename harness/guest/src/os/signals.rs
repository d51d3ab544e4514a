//! Signal dispositions, and waiting for a blocked signal. The guest installs no handler.

use std::io;
use std::ptr;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::time::TimeSpec;

/// The signals that ask a process to end.
pub const POLITE: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

pub fn ignore(signals: &[Signal]) -> nix::Result<()> {
    // SAFETY: ignoring a signal installs no code.
    signals.iter().try_for_each(|&which| unsafe { signal(which, SigHandler::SigIgn) }.map(drop))
}

pub fn restore(which: Signal) -> nix::Result<()> {
    // SAFETY: the default action installs no code.
    unsafe { signal(which, SigHandler::SigDfl) }.map(drop)
}

/// Whether `blocked` was pending or came before the deadline.
pub fn wait(blocked: Signal, deadline: Option<Instant>) -> io::Result<bool> {
    let set = SigSet::from(blocked);
    loop {
        let left = deadline
            .map(|deadline| TimeSpec::from(deadline.saturating_duration_since(Instant::now())));
        let timeout = left.as_ref().map_or(ptr::null(), |left| ptr::from_ref(left.as_ref()));
        // SAFETY: the set and the timeout outlive the call, which accepts null for the other two.
        match Errno::result(unsafe { libc::sigtimedwait(set.as_ref(), ptr::null_mut(), timeout) }) {
            Ok(_) => return Ok(true),
            Err(Errno::EAGAIN) => return Ok(false),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}
