//! `sandproof __jail`: forks a jailer for each plan, which saves loading the binary each time.
//!
//! A jailer is a single-threaded process that builds one sandbox and outlives it. It stays outside
//! the sandbox's namespaces and cgroup. It makes the cgroup, forks the process that becomes the guest's init,
//! carries out the supervisor's orders, reports how the guest ended and cleans up, also when the
//! supervisor has died.
//!
//! It calls the kernel directly. A sandboxing library such as hakoniwa always enters a user
//! namespace and ties seccomp to `no_new_privs`, whereas each field of a spec must come off alone;
//! and it cannot start a process inside a cgroup, which saves an RCU grace period per sandbox.

#![allow(unsafe_code)]

mod filter;
mod fork;
mod init;
mod root;
mod step;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSliceMut, PipeReader, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, getpid, getppid};
use rustix::process::{kill_process, pidfd_open, wait, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stdin};

use super::plan::{Ending, KILL, MESSAGE_BYTES, Plan};
use step::Step;

/// The entry point of `sandproof __jail`. Call it before any thread is started.
pub fn jail_main(_args: &[OsString]) -> ! {
    let _ = rustix::thread::set_name(c"sandproof-forks");
    filter::prepare();
    let mut message = vec![0; MESSAGE_BYTES];
    while let Some((plan, passed)) = receive_plan(&mut message) {
        // Each jailer is the supervisor's own child, for it to kill and reap.
        let answer = match fork::with_flags(libc::CLONE_PARENT as u64) {
            Ok(None) => jail(&plan, passed),
            Ok(Some(jailer)) => jailer.as_raw_pid(),
            Err(error) => -error.raw_os_error().unwrap_or(libc::EAGAIN),
        };
        drop(passed);
        let _ = rustix::net::send(stdin(), &answer.to_ne_bytes(), SendFlags::NOSIGNAL);
    }
    eprintln!("sandproof: `__jail` is started by the embedded runtime, not by hand");
    std::process::exit(2)
}

/// A plan, its control socket, and the guest's three pipes. `None` once the supervisor has gone.
fn receive_plan(message: &mut [u8]) -> Option<(Plan, [OwnedFd; 4])> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(message)];
    let receive =
        || rustix::net::recvmsg(stdin(), buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC);
    let length = retry_on_intr(receive).ok()?.bytes;
    let RecvAncillaryMessage::ScmRights(passed) = ancillary.drain().next()? else {
        return None;
    };
    let passed = Vec::from_iter(passed).try_into().ok()?;
    Some((serde_json::from_slice(&message[..length]).ok()?, passed))
}

/// The whole life of one jailer. Its stdin is its control socket.
fn jail(plan: &Plan, [control, guest_stdin, stdout, stderr]: [OwnedFd; 4]) -> ! {
    let _ = rustix::thread::set_name(c"sandproof-jail");
    if dup2_stdin(control).and(dup2_stdout(stdout)).and(dup2_stderr(stderr)).is_err() {
        fork::exit(1);
    }
    let ending = run(plan, guest_stdin).unwrap_or_else(Ending::Failed);
    // The supervisor may be dead, and the cgroup must go all the same.
    let message = serde_json::to_vec(&ending).unwrap_or_default();
    let _ = rustix::net::send(stdin(), &message, SendFlags::NOSIGNAL);
    fork::exit(plan.cgroup.remove().is_err().into())
}

fn run(plan: &Plan, guest_stdin: OwnedFd) -> Result<Ending, String> {
    let supervisor = plan.spec.dies_with_supervisor.then(|| watch_supervisor(plan)).transpose()?;
    let null = File::options().write(true).open("/dev/null").step("open /dev/null")?;
    if !plan.spec.private_pids {
        rustix::process::set_child_subreaper(Some(getpid())).step("adopt orphans")?;
    }
    plan.cgroup.create(&plan.spec, &plan.tuning).map_err(|error| error.cause())?;

    let ids = (rustix::process::geteuid(), rustix::process::getegid());
    let (complaints, mut complain) = io::pipe().step("make a pipe")?;
    let init = match fork::into_namespaces(plan)? {
        fork::Side::Parent(init) => init,
        fork::Side::Child { in_cgroup } => {
            drop(complaints);
            let Err(why) = init::become_guest(plan, in_cgroup, ids, guest_stdin, complain.as_fd());
            let _ = complain.write_all(why.as_bytes());
            fork::exit(1)
        }
    };
    // The supervisor sees the end of each pipe only once we have let go of it too.
    drop((complain, guest_stdin));
    let watched =
        dup2_stdout(&null).and_then(|()| dup2_stderr(&null)).and_then(|()| watch(init, supervisor));
    if watched != Ok(true) {
        let _ = kill_process(init, Signal::KILL);
        plan.cgroup.kill();
        plan.cgroup.unthrottle();
    }
    let ending = collect(plan, init, complaints);
    watched.step("watch the guest").and(ending)
}

/// A pidfd tells of the death of the whole supervisor; the parent-death signal follows one thread.
fn watch_supervisor(plan: &Plan) -> Result<OwnedFd, String> {
    let parent = || getppid().filter(|pid| pid.as_raw_pid() as u32 == plan.supervisor);
    let gone = || "the supervisor has died".to_owned();
    let pidfd = pidfd_open(parent().ok_or_else(gone)?, PidfdFlags::empty())
        .step("watch the supervisor (Linux 5.3 or later is needed)")?;
    parent().map(|_| pidfd).ok_or_else(gone)
}

/// Waits until init has ended (true), or until the sandbox is to be killed (false).
fn watch(init: Pid, supervisor: Option<OwnedFd>) -> rustix::io::Result<bool> {
    let ended = pidfd_open(init, PidfdFlags::empty())?;
    let mut control = Some(stdin());
    loop {
        let sources = [Some(ended.as_fd()), supervisor.as_ref().map(AsFd::as_fd), control];
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut polled: Vec<_> = sources.into_iter().flatten().map(readable).collect();
        retry_on_intr(|| poll(&mut polled, None))?;
        let woke = |index: usize| !polled[index].revents().is_empty();
        if woke(0) || (supervisor.is_some() && woke(1)) {
            return Ok(woke(0));
        }
        let mut order = [0];
        match rustix::io::read(stdin(), &mut order) {
            Ok(1) if order == [KILL] => return Ok(false),
            Ok(1) => kill_process(init, Signal::TERM)?,
            // The supervisor has let go of this sandbox, which is no order to end it.
            _ => control = None,
        }
    }
}

/// Reaps init and whatever it left, and works out how the guest ended.
fn collect(plan: &Plan, init: Pid, mut complaints: PipeReader) -> Result<Ending, String> {
    let reaped = retry_on_intr(|| waitpid(Some(init), WaitOptions::empty()));
    let (_, status) = reaped.and_then(|it| it.ok_or(Errno::CHILD)).step("reap the guest")?;
    // A pid namespace ends with its init. Without one, the orphans are ours.
    if !plan.spec.private_pids {
        end_orphans(plan);
    }
    let mut complaint = String::new();
    complaints.read_to_string(&mut complaint).step("read the set-up's outcome")?;
    if !complaint.is_empty() {
        return Err(complaint);
    }
    let code =
        status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0));
    Ok(Ending::Exited { code, out_of_memory: code != 0 && plan.cgroup.ran_out_of_memory() })
}

/// Kills our children until there are none. Each death hands us that child's own.
fn end_orphans(plan: &Plan) {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        plan.cgroup.kill();
        let everyone = procfs::process::all_processes().into_iter().flatten().flatten();
        for stat in everyone.filter_map(|process| process.stat().ok()) {
            // Only we can reap a child, so its pid cannot have gone to a stranger.
            if stat.ppid == getpid().as_raw_pid()
                && let Some(child) = Pid::from_raw(stat.pid)
            {
                let _ = kill_process(child, Signal::KILL);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
