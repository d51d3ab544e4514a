//! Watching one sandbox from its request line to its end.
//!
//! Nothing here interprets what the guest writes. It is only counted and kept.

use std::future::pending;

use sandproof_protocol::{FailReason, Failure, Limits};
use sandproof_sandbox::{Exit, Sandbox};
use sandproof_secrets::quote;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// How much of stderr is kept, to explain a failure.
const STDERR_KEPT: usize = 2048;

/// How a sandbox's turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The guest ended, and both its pipes closed.
    Exited(Exit),
    /// The supervisor's clock reached the deadline.
    TimedOut,
    /// This pipe passed the output limit.
    Flooded(&'static str),
    /// The caller left, or the executor is shutting down.
    Cancelled,
    /// The runtime lost sight of the sandbox.
    Lost(Failure),
}

/// All that the supervisor saw of one sandbox.
#[derive(Clone, Debug)]
pub struct Seen {
    /// How it ended.
    pub ending: Ending,
    /// Untrusted bytes, up to the output limit.
    pub stdout: Vec<u8>,
    /// The first untrusted bytes of stderr.
    pub stderr: Vec<u8>,
}

impl Seen {
    /// Why the guest's output must not be read, unless it exited with 0.
    pub(crate) fn failure(&self, limits: &Limits) -> Option<Failure> {
        let (reason, detail) = match &self.ending {
            Ending::Exited(Exit { code: 0, .. }) => return None,
            Ending::Exited(Exit { out_of_memory: true, .. }) => (
                FailReason::MemoryLimitExceeded,
                format!("the guest was killed for passing {} MiB of memory", limits.memory >> 20),
            ),
            Ending::Exited(Exit { code, .. }) => {
                let mut detail = format!("the guest exited with status {code}");
                let stderr = String::from_utf8_lossy(self.stderr.trim_ascii());
                if !stderr.is_empty() {
                    detail = format!("{detail}; its stderr begins: {}", quote(&stderr, 500));
                }
                (FailReason::SandboxNonzeroExit, detail)
            }
            Ending::TimedOut => (
                FailReason::SandboxTimeout,
                format!("the guest was still running after {} ms", limits.deadline.as_millis()),
            ),
            Ending::Flooded(pipe) => (
                FailReason::OutputLimitExceeded,
                format!("the guest wrote more than {} bytes to {pipe}", limits.output),
            ),
            Ending::Cancelled => (FailReason::ExecutorError, "the evaluation was cancelled".into()),
            Ending::Lost(failure) => return Some(failure.clone()),
        };
        Some(Failure::new(reason, detail))
    }
}

/// Writes the request, which starts the deadline, and watches until the turn ends.
pub(crate) async fn supervise(
    sandbox: &mut Sandbox,
    line: &[u8],
    limits: &Limits,
    cancel: &CancellationToken,
) -> Seen {
    let Sandbox { stdin, stdout: out_pipe, stderr: err_pipe, process, .. } = sandbox;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let deadline = Instant::now() + limits.deadline;
    let feed = async {
        // A guest that does not take its request shows that in how it ends.
        if stdin.write_all(line).await.is_ok() {
            let _ = stdin.flush().await;
        }
        pending().await
    };
    let run = async {
        let ended = tokio::try_join!(
            drain("stdout", out_pipe, limits.output, &mut stdout, usize::MAX),
            drain("stderr", err_pipe, limits.output, &mut stderr, STDERR_KEPT),
            async { process.wait().await.map_err(Ending::Lost) },
        );
        ended.map_or_else(|early| early, |((), (), exit)| Ending::Exited(exit))
    };
    let ending = tokio::select! {
        // The clock comes first, so that a late supervisor cannot take the watchdog's work for an exit.
        biased;
        () = sleep_until(deadline) => Ending::TimedOut,
        () = cancel.cancelled() => Ending::Cancelled,
        never = feed => never,
        ending = run => ending,
    };
    Seen { ending, stdout, stderr }
}

/// Reads a pipe to its end, keeping the first `keep` bytes, and stops at once past `limit`.
async fn drain(
    name: &'static str,
    pipe: &mut (impl AsyncRead + Unpin),
    limit: u64,
    kept: &mut Vec<u8>,
    keep: usize,
) -> Result<(), Ending> {
    let mut buffer = vec![0; 16 << 10];
    let mut total = 0;
    loop {
        let count = pipe.read(&mut buffer).await.map_err(|error| {
            let detail = format!("cannot read the guest's {name}: {error}");
            Ending::Lost(Failure::new(FailReason::ExecutorError, detail))
        })?;
        if count == 0 {
            return Ok(());
        }
        total += count as u64;
        if total > limit {
            return Err(Ending::Flooded(name));
        }
        kept.extend_from_slice(&buffer[..count.min(keep - kept.len())]);
    }
}
