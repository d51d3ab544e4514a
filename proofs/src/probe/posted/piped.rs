//! A sandbox on this host that takes the program on its stdin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use sandproof_protocol::Failure;
use sandproof_sandbox::Sandbox;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ran::{Ending, Ran, Runner, is_at};
use crate::probe::reply::Trouble;
use crate::verdict::Doubt;
use crate::words::seconds;

#[async_trait]
pub(crate) trait Starter: Send + Sync {
    async fn start(&self) -> Result<Sandbox, Failure>;
}

#[derive(Clone)]
pub(crate) struct Piped {
    pub starter: Arc<dyn Starter>,
    pub deadline: Duration,
    /// Whether the sandbox is stopped from here at the deadline. If not, that is its own work.
    pub keeps_clock: bool,
    /// The most that is read of each pipe.
    pub most_bytes: u64,
    /// A sandbox that was started is destroyed, also when its proof is abandoned.
    pub tasks: TaskTracker,
}

/// Reads a pipe to its end, unless that is past `most`.
async fn drain(pipe: impl AsyncRead + Unpin, most: u64, kept: &mut Vec<u8>) -> Result<(), Ending> {
    let read = pipe.take(most.saturating_add(1)).read_to_end(kept).await;
    let count = read.map_err(|error| Ending::Failed(error.to_string()))?;
    if count as u64 > most {
        kept.pop();
        return Err(Ending::Flooded);
    }
    Ok(())
}

impl Piped {
    async fn supervise(
        self,
        source: String,
        patience: Duration,
        cancel: CancellationToken,
    ) -> Result<Ran, Doubt> {
        let began = Instant::now();
        let started = self.starter.start().await.map_err(|failure| Doubt::new(failure.detail));
        let Sandbox { mut stdin, stdout, stderr, mut process, .. } = started?;
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let feed = async move {
            // A command that does not take its program shows that in how it ends.
            let _ = stdin.write_all(source.as_bytes()).await;
            Ok(())
        };
        let run = async {
            let (.., exit) = tokio::try_join!(
                feed,
                drain(stdout, self.most_bytes, &mut out),
                drain(stderr, self.most_bytes, &mut err),
                async { process.wait().await.map_err(|it| Ending::Failed(it.detail)) },
            )?;
            Ok(match exit.code {
                124 if is_at(self.deadline, began.elapsed()) => Ending::TimedOut,
                125 => Ending::Failed("status 125".into()),
                status => Ending::of_status(status),
            })
        };
        let ending = tokio::select! {
            biased;
            () = sleep(self.deadline), if self.keeps_clock => Some(Ending::TimedOut),
            () = sleep(patience) => None,
            () = cancel.cancelled() => None,
            ending = run => Some(ending.unwrap_or_else(|early| early)),
        };
        let took = began.elapsed();
        // Whether that worked is for the proofs to see.
        let _ = process.destroy().await;
        let ending = ending.ok_or_else(|| {
            Doubt::new(format!("the command did not end within {}", seconds(patience))).cure(
                "Make it exit 124 when the service times out, or give a --stop-cmd for sandproof to run.",
            )
        })?;
        let [stdout, stderr] = [out, err].map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok(Ran { ending, stdout, stderr, took })
    }
}

#[async_trait(?Send)]
impl Runner for Piped {
    async fn run(&self, source: String, patience: Duration) -> Result<Ran, Trouble> {
        let cancel = CancellationToken::new();
        let _abandoned = cancel.clone().drop_guard();
        let ran = self.tasks.spawn(self.clone().supervise(source, patience, cancel)).await;
        ran.unwrap_or_else(|error| Err(Doubt::new(error.to_string()))).map_err(Trouble::Posting)
    }
}
