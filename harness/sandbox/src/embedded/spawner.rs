//! The supervisor's end of `sandproof __jail`, which is loaded once and forks a jailer for each sandbox.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::net::{SocketFlags, SocketType, sendmsg, socketpair};
use rustix::process::Pid;

pub(super) const ANSWERS_WITHIN: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Spawner {
    /// Held open, so that jailers stay the same program when the file is replaced.
    pub binary: File,
    running: Mutex<Option<Running>>,
}

#[derive(Debug)]
struct Running(Child, UnixStream);

impl Running {
    fn start(binary: &File) -> io::Result<Self> {
        let (ours, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let ours = UnixStream::from(ours);
        ours.set_read_timeout(Some(ANSWERS_WITHIN))?;
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.arg0("sandproof").arg("__jail").env_clear();
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        // Ctrl-C is for the supervisor, which then destroys its sandboxes in order.
        command.process_group(0).stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(command.spawn()?, ours))
    }

    /// The jailer's pid, or its errno as a negative number.
    fn ask(&mut self, plan: &[u8], passed: &[BorrowedFd<'_>; 4]) -> io::Result<i32> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(passed));
        sendmsg(&self.1, &[IoSlice::new(plan)], &mut ancillary, SendFlags::NOSIGNAL)?;
        let mut answer = [0; 4];
        self.1.read_exact(&mut answer).map(|()| i32::from_ne_bytes(answer))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Spawner {
    /// Call it once this process is in its last cgroup. It does not wait for the binary to load.
    pub fn new(binary: File) -> Self {
        Self { running: Running::start(&binary).ok().into(), binary }
    }

    /// Another, which has what this process would hand down now: its descriptors and its terminal.
    pub fn afresh(&self) -> io::Result<Self> {
        self.binary.try_clone().map(Self::new)
    }

    /// Starts a jailer, as a child of this process. It gets its control socket and the guest's three pipes.
    pub fn fork(&self, plan: &[u8], passed: &[BorrowedFd<'_>; 4]) -> io::Result<Pid> {
        let mut place = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        // One that has died or failed is replaced.
        let alive =
            place.take().and_then(|mut it| matches!(it.0.try_wait(), Ok(None)).then_some(it));
        let mut running = alive.map_or_else(|| Running::start(&self.binary), Ok)?;
        let silent = |_| io::Error::other("the binary does not answer as `sandproof __jail`");
        let answer = running.ask(plan, passed).map_err(silent)?;
        *place = Some(running);
        Pid::from_raw(answer.max(0)).ok_or(io::Error::from_raw_os_error(-answer))
    }
}
