//! The reference executor in a process of its own, where the proofs can reach it as users do.
//!
//! Being a separate process, a stage can be started with decoys, measured and killed. It ends,
//! and removes its sandboxes, when its stdin closes; so it never outlives the harness.

mod decoys;
mod host;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
pub(crate) use decoys::Decoys;
pub use host::stage_main;
use sandproof_protocol::Limits;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// The first argument with which the binary must call [`stage_main`].
pub const STAGE_ARGUMENT: &str = "__stage";

/// How long a stage may take to start, or to clear up.
const PATIENCE: Duration = Duration::from_secs(90);

/// All that a stage is told, as one line on its stdin.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub binary: PathBuf,
    pub backend: Backend,
    pub limits: Limits,
    pub image_ref: Option<String>,
    pub image_digest: Option<String>,
    pub pool: usize,
    /// Names the harness, so that no other run's sweep removes what a killed stage leaves.
    pub guardian: String,
    pub token: String,
    pub decoys: Decoys,
    pub weakening: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Backend {
    Embedded,
    Docker,
    Command { command: String, stop: Option<String>, image: PathBuf, engine_id: Option<String> },
}

/// A stage's answer to its plan.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Opened {
    pub url: String,
    pub pid: u32,
    /// What the name of each of its sandboxes begins with.
    pub prefix: String,
    /// The decoy descriptor, which its children inherit unless it is closed for them.
    pub decoy_descriptor: i32,
}

pub(crate) struct Process(Child);

impl Process {
    pub fn spawn(plan: &Plan) -> anyhow::Result<Self> {
        let child = Command::new(&plan.binary)
            .arg(STAGE_ARGUMENT)
            .env_remove("SANDPROOF_TOKEN")
            .env_remove("SANDPROOF_SIGNING_KEY")
            .envs(plan.decoys.variables())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C reaches the harness alone, which then ends things in order.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", plan.binary.display()))?;
        Ok(Self(child))
    }

    pub async fn open(&mut self, plan: &Plan) -> anyhow::Result<Opened> {
        let (Some(stdin), Some(stdout)) = (self.0.stdin.as_mut(), self.0.stdout.take()) else {
            bail!("the executor's process was opened twice");
        };
        stdin.write_all(format!("{}\n", serde_json::to_string(plan)?).as_bytes()).await?;
        let mut line = String::new();
        timeout(PATIENCE, BufReader::new(stdout).read_line(&mut line))
            .await
            .context("the executor's process did not start in time")??;
        serde_json::from_str::<Result<Opened, String>>(&line)
            .context("the executor's process ended before it was ready")?
            .map_err(|why| anyhow!(why))
    }

    /// SIGKILL, with no chance to clear up.
    pub async fn crash(&mut self) -> std::io::Result<()> {
        self.0.start_kill()?;
        self.0.wait().await.map(drop)
    }

    pub async fn close(&mut self) {
        drop(self.0.stdin.take());
        if timeout(PATIENCE, self.0.wait()).await.is_err() {
            let _ = self.crash().await;
        }
    }
}
