//! A command that runs as a process group of its own, with the command that stops it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, kill_process_group, setrlimit};
use sandproof_protocol::{Failure, Isolation};
use tokio::process::Child;
use tokio::time::timeout;

use super::relative::anchored;
use super::uplink::Uplink;
use crate::child;
use crate::launch::fault;
use crate::runtime::{Exit, Process, Sandbox, Signal};

const STOP_WITHIN: Duration = Duration::from_secs(10);

/// The soft `RLIMIT_LOCKS` of every process that the command for the sandbox of this name starts.
///
/// Linux does not enforce that limit. A daemon inherits it too, and any user can read it in `/proc`.
pub fn launch_mark(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name) >> 2 | 1 << 61
}

/// Starts the sandbox of this name, with these variables added to ours.
pub(super) fn start(
    name: String,
    words: &[String],
    stop: Option<Vec<String>>,
    folder: Option<&Path>,
    variables: &[(String, String)],
    uplink: &Uplink,
) -> Result<Sandbox, Failure> {
    let mut child = launch(&name, words, folder, variables, uplink)?;
    let stop = stop.map(|stop| [&uplink.entry[..], &stop].concat());
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    Ok(Sandbox {
        name,
        isolation: Isolation::UNCLAIMED,
        stdin: Box::new(stdin),
        stdout: Box::new(stdout),
        stderr: Box::new(stderr),
        process: Box::new(Group { leader: child, stop }),
    })
}

/// Runs a command for the sandbox of this name, with its three streams piped.
pub(super) fn launch(
    name: &str,
    words: &[String],
    folder: Option<&Path>,
    variables: &[(String, String)],
    uplink: &Uplink,
) -> Result<Child, Failure> {
    let mut command = command(&uplink.entry, words, folder)?;
    command.envs(variables.iter().cloned());
    let mark = Rlimit { current: Some(launch_mark(name)), ..getrlimit(Resource::Locks) };
    let set_mark = move || {
        // Under a lower hard limit there is no mark, and the launch is known by its name alone.
        let _ = setrlimit(Resource::Locks, mark);
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe {
        command.pre_exec(set_mark)
    };
    spawn(command, Stdio::piped)
}

fn command(entry: &[String], words: &[String], folder: Option<&Path>) -> Result<Command, Failure> {
    let words = match folder {
        Some(folder) => anchored(words, folder).map_err(fault)?,
        None => words.to_vec(),
    };
    let words = [entry, &words].concat();
    let mut command = Command::new(&words[0]);
    if let Some(folder) = folder {
        command.current_dir(folder).env("PWD", folder);
    }
    command.args(&words[1..]).process_group(0);
    Ok(command)
}

fn spawn(mut command: Command, stdio: fn() -> Stdio) -> Result<Child, Failure> {
    command.stdin(stdio()).stdout(stdio()).stderr(stdio());
    let program = command.get_program().to_owned();
    let spawned = tokio::process::Command::from(command).spawn();
    spawned.map_err(|error| fault(format!("cannot run {program:?}: {error}")))
}

/// Signals the group of a leader that is not reaped yet, so that its number is still its own.
pub(super) fn signal_group(leader: &Child, signal: rustix::process::Signal) -> Result<(), Failure> {
    let Some(group) = leader.id().and_then(|id| Pid::from_raw(id as i32)) else { return Ok(()) };
    match kill_process_group(group, signal) {
        Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
        Err(error) => Err(fault(format!("cannot signal the command's process group: {error}"))),
    }
}

/// A running command.
struct Group {
    leader: Child,
    /// The stop command, until it has run.
    stop: Option<Vec<String>>,
}

/// Runs the stop command. Whether it worked is for the proofs to see.
async fn run_stop(words: &[String]) -> Result<(), Failure> {
    let mut stop = spawn(command(&[], words, None)?, Stdio::null)?;
    match timeout(STOP_WITHIN, stop.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(ended) => Err(fault(ended.map_or_else(|it| it.to_string(), |it| it.to_string()))),
        Err(_) => {
            signal_group(&stop, rustix::process::Signal::KILL)?;
            Err(fault(format!("it did not end within {} s", STOP_WITHIN.as_secs())))
        }
    }
}

#[async_trait]
impl Process for Group {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        let status = self.leader.wait().await.map_err(fault)?;
        Ok(Exit { code: child::code(status), out_of_memory: false })
    }

    async fn signal(&mut self, signal: Signal) -> Result<(), Failure> {
        if self.leader.try_wait().map_err(fault)?.is_some() {
            return Ok(());
        }
        if signal == Signal::Terminate {
            return signal_group(&self.leader, rustix::process::Signal::TERM);
        }
        if let Some(words) = self.stop.take()
            && let Err(failure) = run_stop(&words).await
        {
            tracing::warn!("the stop command failed: {failure}");
        }
        signal_group(&self.leader, rustix::process::Signal::KILL)
    }

    async fn destroy(mut self: Box<Self>) -> Result<(), Failure> {
        self.signal(Signal::Kill).await?;
        let ended = timeout(STOP_WITHIN, self.wait()).await;
        ended.map_err(|_| fault("the command outlived SIGKILL"))?.map(drop)
    }
}
