//! Starting stages, from the harness's side.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::plan::{Backend, Opened, Plan};
use crate::decoys::{Ledger, Made, Supervisor};
use crate::probe::{Endpoint, Way};
use crate::rig::{Change, Launched, Launcher, Parts, Setup};

/// The first argument with which the binary must call [`stage_main`](crate::stage_main).
pub const STAGE_ARGUMENT: &str = "__stage";

/// How long a stage may take to start.
const PATIENCE: Duration = Duration::from_secs(90);

impl Plan {
    /// Starts the executor under test, and returns the parts that every stage has.
    pub async fn build(self, setup: &Setup) -> anyhow::Result<Parts> {
        if self.decoy_folders.has_decoy_home {
            self.decoys.plant_home(&self.secrets()).context("cannot make the decoy home")?;
        }
        let launched = self.start(&setup.ledger).await?;
        let way = Way::Executor(launched.endpoint.clone());
        Ok(Parts {
            unhurried: Some(Way::Executor(launched.unhurried.clone())),
            decoy_folders: self.decoy_folders,
            aliases: vec![(launched.prefix.clone(), "{name}")],
            launcher: Some((Box::new(self), launched)),
            ..Parts::bare(way)
        })
    }

    async fn start(&self, ledger: &Ledger) -> anyhow::Result<Launched> {
        let variables = match &self.backend {
            Backend::Command { command, .. } => {
                self.decoys.variables_for(command, &self.terms.allow.env)
            }
            _ => self.decoys.variables(),
        };
        let mut command = Command::new(&self.binary);
        // Ctrl-C reaches the harness alone, which then ends things in order. Under a terminal of its
        // own the stage makes a session, which the leader of a group cannot.
        if self.terminal.is_none() {
            command.process_group(0);
        }
        let mut child = command
            .arg(STAGE_ARGUMENT)
            .envs(variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        let stdout = child.stdout.take().context("it has no stdout")?;
        let process = Supervisor(Arc::new(child.into()));
        ledger.enter(Made::Executor(process.clone()));
        let plan = format!("{}\n", serde_json::to_string(self)?);
        let mut child = process.0.lock().await;
        child.stdin.as_mut().context("it has no stdin")?.write_all(plan.as_bytes()).await?;
        drop(child);
        let mut line = String::new();
        timeout(PATIENCE, BufReader::new(stdout).read_line(&mut line))
            .await
            .context("the executor's process did not start in time")??;
        let Opened { url, unhurried_url, pid, prefix, decoy_descriptor } =
            serde_json::from_str::<Result<Opened, String>>(&line)
                .context("the executor's process ended before it was ready")?
                .map_err(|why| anyhow!(why))?;
        if matches!(self.backend, Backend::Command { .. }) {
            // A line may name its containers with `{name}`, and not remove them.
            ledger.enter(Made::ContainersNamed(prefix.clone()));
        }
        let endpoint = Endpoint::new(&url, &self.token)?;
        let unhurried = Endpoint::new(&unhurried_url, &self.token)?;
        Ok(Launched { endpoint, unhurried, pid, decoy_descriptor, prefix, process })
    }
}

#[async_trait(?Send)]
impl Launcher for Plan {
    async fn launch(&self, change: Change, ledger: &Ledger) -> anyhow::Result<Launched> {
        let mut plan = Self { pool: 0, terminal: change.terminal, ..self.clone() };
        plan.decoy_folders.project = change.project;
        if let Some((reference, digest)) = change.image {
            (plan.image_ref, plan.image_digest) = (Some(reference), digest);
        }
        plan.start(ledger).await
    }

    /// A stage that is given no plan only waits.
    fn idler(&self) -> std::io::Result<(Command, File)> {
        // Another user may be unable to enter the binary's folder.
        let binary = File::open(&self.binary)?;
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.arg(STAGE_ARGUMENT);
        Ok((command, binary))
    }
}
