//! `--sign-cmd`: a command that has the key, or can reach it, and prints a signature.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use sandproof_attestations::run::Unit;
use sandproof_proofs::Interrupted;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::signals;

/// No form of a signature is nearly as long.
const MOST_PRINTED: u64 = 4096;

/// No error quotes the line, which may hold a token, or what it printed.
pub(super) struct SignCommand {
    pub(super) line: String,
    pub(super) timeout: Duration,
}

impl SignCommand {
    /// What the command prints, given `message`. What it says on stderr goes to ours.
    pub(super) fn ask(&self, message: &[u8]) -> Result<Vec<u8>> {
        signals::run(async |cancel| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &self.line]).stdin(Stdio::piped()).stdout(Stdio::piped());
            // In a group of its own, so that a whole pipeline can be ended.
            let mut child = shell.process_group(0).spawn().context("cannot start --sign-cmd")?;
            let answer = tokio::select! {
                biased;
                () = cancel.cancelled() => Err(Interrupted.into()),
                answer = exchange(&mut child, message) => answer,
                () = tokio::time::sleep(self.timeout) => Err(anyhow!(
                    "--sign-cmd did not finish in {}, and was stopped; --sign-timeout gives it longer",
                    Unit::Milliseconds.show(self.timeout.as_millis() as f64)
                )),
            };
            // It has an id only until it is waited for, so the group is still its own.
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            answer
        })
    }
}

async fn exchange(child: &mut Child, message: &[u8]) -> Result<Vec<u8>> {
    let (mut stdin, stdout) =
        child.stdin.take().zip(child.stdout.take()).context("--sign-cmd has no pipes")?;
    let write = async move {
        // A command that does not read it all shows that in its status, or in its signature.
        let _ = stdin.write_all(message).await;
        Ok(())
    };
    let read = async {
        let mut printed = Vec::new();
        stdout.take(MOST_PRINTED).read_to_end(&mut printed).await?;
        ensure!(
            (printed.len() as u64) < MOST_PRINTED,
            "--sign-cmd printed far more than a signature; have it print nothing else"
        );
        Ok(printed)
    };
    let ((), printed) = tokio::try_join!(write, read)?;
    let status = child.wait().await?;
    ensure!(status.success(), "--sign-cmd failed ({status})");
    Ok(printed)
}
