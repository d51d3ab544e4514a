//! The first process of the sandbox: forks the worker, reaps, and is the watchdog of last resort.
//!
//! It leaves the environment and inherited descriptors as they are, because the proofs look at them,
//! and it signals no process but its own child.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use nix::sys::prctl::{set_child_subreaper, set_dumpable};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, pipe};
use sandproof_protocol::{ANNOUNCE, ANNOUNCEMENT, UNHEARD};

use crate::os::{children, process, signals};
use crate::packed::Packed;
use crate::worker;

const EXIT_USAGE: i32 = 2;
/// As `timeout` exits.
const EXIT_WATCHDOG: i32 = 124;

/// How long the children of a worker that has ended are waited for.
const ORPHANS_WITHIN: Duration = Duration::from_secs(2);

pub fn run(mut args: &[OsString]) -> ! {
    // It was sent into this folder, and is loaded now.
    if let [flag, folder, rest @ ..] = args
        && flag == "--sent"
    {
        let _ = std::fs::remove_dir_all(folder);
        args = rest;
    }
    if let [rest @ .., flag] = args
        && flag == ANNOUNCE
    {
        let _ = nix::unistd::write(io::stdout(), ANNOUNCEMENT);
        args = rest;
    }
    let packed = Packed::take(&mut args);
    let Some(watchdog) = watchdog(args) else {
        process::fail(EXIT_USAGE, format_args!("expected no arguments or `--watchdog-ms N`"))
    };
    match supervise(watchdog, packed) {
        Ok(status) => process::exit(status),
        Err(error) => process::fail(1, format_args!("cannot start the worker: {error}")),
    }
}

fn watchdog(args: &[OsString]) -> Option<Option<Duration>> {
    match args {
        // It is there to be seen on the command line.
        [rest @ .., flag, _] if flag == "--note" => watchdog(rest),
        [rest @ .., flag] if flag == UNHEARD => watchdog(rest),
        [] => Some(None),
        [flag, ms] if flag == "--watchdog-ms" => {
            Some(Some(Duration::from_millis(ms.to_str()?.parse().ok()?)))
        }
        _ => None,
    }
}

fn supervise(watchdog: Option<Duration>, packed: Option<Packed>) -> io::Result<i32> {
    // All before the fork, so that it holds by the time of the ready mark.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // If memory runs out, the kernel must pick us and nothing else. There may be no /proc.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // Some sandboxes refuse prctl.
    let _ = set_dumpable(false);
    signals::ignore(&[Signal::SIGTERM, Signal::SIGPIPE, Signal::SIGXFSZ])?;
    // An ignored SIGCHLD is inherited through exec, and would discard the worker's status.
    signals::restore(Signal::SIGCHLD)?;
    SigSet::from_iter([Signal::SIGCHLD, Signal::SIGURG]).thread_set_mask()?;

    // No end of a pid namespace clears up after this request, and the sandbox may have no reaper.
    let clears_up = packed.is_some();
    if clears_up {
        let _ = set_child_subreaper(true);
        children::end_with_their_parent();
    }

    // The worker closes its end when the request has arrived, before any plugin runs.
    let (arrival, waiting) = pipe()?;
    // SAFETY: `main` requires a single thread, so the child can go on running ordinary code.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(arrival);
        worker::run(waiting, packed)
    };
    drop(waiting);
    File::from(arrival).read_to_end(&mut Vec::new())?;
    let status = reap_until(child, watchdog.and_then(|limit| Instant::now().checked_add(limit)))?;
    if clears_up {
        // It ends with ECHILD, when none is left.
        let _ = reap_group(Instant::now() + ORPHANS_WITHIN);
    }
    Ok(status)
}

/// Reaps those of its own process group, and so none that has detached.
fn reap_group(limit: Instant) -> io::Result<()> {
    while Instant::now() < limit {
        if process::reap(Some(Pid::from_raw(0)), libc::WNOHANG)?.is_none() {
            signals::wait(Signal::SIGCHLD, Some(limit))?;
        }
    }
    Ok(())
}

/// Reaps orphans until the worker ends or the watchdog fires, and gives the status to exit with.
fn reap_until(worker: Pid, deadline: Option<Instant>) -> io::Result<i32> {
    loop {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            // No message, as a flooded stderr would block the watchdog.
            kill(worker, Signal::SIGKILL)?;
            return Ok(EXIT_WATCHDOG);
        }
        match process::reap(None, libc::WNOHANG)? {
            Some((pid, status)) if pid == worker => return Ok(status),
            Some(_) => {}
            None => drop(signals::wait(Signal::SIGCHLD, deadline)?),
        }
    }
}
