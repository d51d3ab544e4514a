//! `--sign-cmd`: a command that has the key, or can reach it, and prints a signature.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use sandproof_attestations::run::Unit;
use sandproof_proofs::Interrupted;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio_util::sync::CancellationToken;

use crate::signals;
use crate::terminal::{harmless_lines, note};

/// No form of a signature is nearly as long.
const MOST_PRINTED: u64 = 4096;

/// The most of its stderr that is passed on.
const MOST_SAID: u64 = 1 << 20;
const PAUSE: Duration = Duration::from_millis(200);

/// No error quotes the line, which may hold a token, or what it printed.
pub(super) struct SignCommand {
    pub(super) line: String,
    pub(super) timeout: Duration,
}

impl SignCommand {
    /// What the command prints, given `message`. What it says on stderr goes to ours, masked.
    pub(super) fn ask(&self, message: &[u8]) -> Result<Vec<u8>> {
        sandproof_secrets::learn_line(&self.line);
        signals::run(async |cancel| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &self.line]).stdin(Stdio::piped()).stdout(Stdio::piped());
            shell.stderr(Stdio::piped());
            // In a group of its own, so that a whole pipeline can be ended.
            let mut child = shell.process_group(0).spawn().context("cannot start --sign-cmd")?;
            let ended = CancellationToken::new();
            let relaying =
                child.stderr.take().map(|stderr| tokio::spawn(relay(stderr, ended.clone())));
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
            ended.cancel();
            if let Some(relaying) = relaying {
                relaying.await?;
            }
            answer
        })
    }
}

/// Passes on what was said at each pause, so that a prompt is seen, and a secret is masked whole.
async fn relay(stderr: ChildStderr, ended: CancellationToken) {
    let (mut stderr, mut said) = (stderr.take(MOST_SAID), Vec::new());
    loop {
        let is_last = match tokio::time::timeout(PAUSE, stderr.read_buf(&mut said)).await {
            Ok(Ok(1..)) => continue,
            Ok(_) => true,
            // An agent that it started may keep the pipe open.
            Err(_) => ended.is_cancelled(),
        };
        harmless_lines(&String::from_utf8_lossy(&std::mem::take(&mut said))).iter().for_each(note);
        if is_last {
            break;
        }
    }
    // A command that says more must not block, or die of a closed pipe.
    let mut rest = stderr.into_inner();
    ended.run_until_cancelled(tokio::io::copy(&mut rest, &mut tokio::io::sink())).await;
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
