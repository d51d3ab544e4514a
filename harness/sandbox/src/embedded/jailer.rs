//! The supervisor's end of one jailer process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use async_trait::async_trait;
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, socketpair};
use rustix::process::{Pid, PidfdFlags, WaitOptions, kill_process, pidfd_open, waitpid};
use sandproof_protocol::Failure;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;

use super::cgroup::Cgroup;
use super::plan::{Ending, KILL, MESSAGE_BYTES, Plan, TERMINATE};
use super::spawner::{ANSWERS_WITHIN, Spawner};
use crate::launch::fault;
use crate::runtime::{Exit, Process, Sandbox, Signal};

/// A child of this process, until it is reaped.
struct Child(Option<Pid>);

impl Child {
    fn kill(&self) {
        let _ = self.0.map(|pid| kill_process(pid, rustix::process::Signal::KILL));
    }

    /// Blocks until it has ended, and says whether that was with status 0.
    fn reap(&mut self) -> bool {
        let reaped =
            self.0.take().map(|pid| retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())));
        matches!(reaped, Some(Ok(Some((_, status)))) if status.exit_status() == Some(0))
    }

    /// The same, without blocking, and not for ever.
    async fn ends_well(&mut self) -> bool {
        let pidfd = self.0.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        // It is never read, only awaited.
        let Some(ended) = pidfd.and_then(|it| Receiver::from_owned_fd_unchecked(it).ok()) else {
            return false;
        };
        matches!(timeout(ANSWERS_WITHIN, ended.readable()).await, Ok(Ok(_))) && self.reap()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.0 {
            let _ =
                std::thread::Builder::new().spawn(move || waitpid(Some(pid), WaitOptions::empty()));
        }
    }
}

/// A new jailer, its control socket, and our ends of the guest's stdin, stdout and stderr.
fn launch(spawner: &Spawner, plan: &Plan) -> io::Result<(Child, UnixDatagram, [OwnedFd; 3])> {
    let message = serde_json::to_vec(plan)?;
    if message.len() > MESSAGE_BYTES {
        return Err(io::Error::other(format!("its spec is over {MESSAGE_BYTES} bytes")));
    }
    let (control, theirs) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let passed = [theirs.as_fd(), stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()];
    let fresh = plan.inherits().then(|| spawner.afresh()).transpose()?;
    let child = Child(Some(fresh.as_ref().unwrap_or(spawner).fork(&message, &passed)?));
    Ok((child, control.into(), [stdin.1.into(), stdout.0.into(), stderr.0.into()]))
}

/// Carries out a plan without a guest, and blocks until it has ended.
pub(super) fn trial(spawner: &Spawner, plan: &Plan) -> io::Result<Ending> {
    let (mut jailer, control, _pipes) = launch(spawner, plan)?;
    control.set_read_timeout(Some(ANSWERS_WITHIN))?;
    let mut message = vec![0; MESSAGE_BYTES];
    let received = retry_on_intr(|| rustix::io::read(&control, &mut message));
    let ending = serde_json::from_slice(&message[..received.unwrap_or(0)]);
    if ending.is_err() {
        jailer.kill();
    }
    if !jailer.reap() {
        plan.cgroup.remove().map_err(io::Error::other)?;
    }
    ending.map_err(|_| io::Error::other("it died without a word"))
}

/// Starts a jailer. The guest's ready mark is still to come.
pub(super) fn start(spawner: &Spawner, plan: Plan) -> Result<Sandbox, String> {
    let spawn = || {
        let (child, control, [stdin, stdout, stderr]) = launch(spawner, &plan)?;
        control.set_nonblocking(true)?;
        let control = tokio::net::UnixDatagram::from_std(control)?;
        io::Result::Ok(Sandbox {
            name: plan.cgroup.name.clone(),
            isolation: plan.isolation(),
            stdin: Box::new(Sender::from_owned_fd(stdin)?),
            stdout: Box::new(Receiver::from_owned_fd(stdout)?),
            stderr: Box::new(Receiver::from_owned_fd(stderr)?),
            process: Box::new(Jailer { child, control, cgroup: plan.cgroup, ending: None }),
        })
    };
    spawn().map_err(|error| format!("cannot start the sandbox's jailer: {error}"))
}

struct Jailer {
    child: Child,
    control: tokio::net::UnixDatagram,
    cgroup: Cgroup,
    ending: Option<Ending>,
}

impl Jailer {
    async fn receive(&self) -> Ending {
        let mut message = Vec::with_capacity(MESSAGE_BYTES);
        // A jailer that exits with an order unread resets the socket, and its message comes next.
        while let Err(error) = self.control.recv_buf(&mut message).await
            && error.kind() == io::ErrorKind::ConnectionReset
        {}
        let lost = || Ending::Failed("the sandbox's jailer died without a word".into());
        serde_json::from_slice(&message).unwrap_or_else(|_| lost())
    }
}

#[async_trait]
impl Process for Jailer {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        let ending = match self.ending.take() {
            Some(ending) => ending,
            None => self.receive().await,
        };
        match self.ending.insert(ending) {
            Ending::Failed(why) => Err(fault(why)),
            &mut Ending::Exited { code, out_of_memory } => Ok(Exit { code, out_of_memory }),
        }
    }

    async fn signal(&mut self, signal: Signal) -> Result<(), Failure> {
        use rustix::io::Errno;
        let order = match signal {
            Signal::Terminate => TERMINATE,
            Signal::Kill => KILL,
        };
        match rustix::net::send(&self.control, &[order], SendFlags::NOSIGNAL | SendFlags::DONTWAIT)
        {
            // A jailer that has left has no sandbox to signal.
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN) => Ok(()),
            Err(error) => Err(fault(format!("cannot reach the sandbox's jailer: {error}"))),
        }
    }

    async fn destroy(mut self: Box<Self>) -> Result<(), Failure> {
        if self.signal(Signal::Kill).await.is_ok() && self.child.ends_well().await {
            return Ok(());
        }
        // The jailer was killed, is stuck or could not clean up.
        self.child.kill();
        self.child.ends_well().await;
        let cgroup = self.cgroup;
        tokio::task::spawn_blocking(move || cgroup.remove()).await.map_err(fault)?.map_err(fault)
    }
}
