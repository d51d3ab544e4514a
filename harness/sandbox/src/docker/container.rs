//! The life of one container: create, attach, start, wait, inspect, remove.
//!
//! The engine's auto-remove is not used, as it races with the wait and loses the OOM flag.

use std::time::Duration;

use async_trait::async_trait;
use bollard::errors::Error as ClientError;
use bollard::models::{ContainerCreateBody, ContainerStateStatusEnum};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions, EventsOptions};
use futures::StreamExt;
use sandproof_protocol::Failure;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Docker;
use super::engine::{Engine, NOT_FOUND, Refusal, explain};
use super::output::{self, Pump};
use super::settings;
use crate::launch::{fault, wrong_image};
use crate::owner::unique_name;
use crate::runtime::{Exit, Process, Sandbox, Signal};
use crate::spec::Spec;

/// How often a wait makes sure that the engine is still there.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// How long after an exit the engine's news of an OOM kill may still arrive.
const LATE_OOM: Duration = Duration::from_millis(250);
const KILLED: i32 = 128 + libc::SIGKILL;

/// Starts a container. The guest's ready mark is still to come.
pub(super) async fn start(
    docker: &Docker,
    body: ContainerCreateBody,
    spec: &Spec,
) -> Result<Sandbox, Failure> {
    let (engine, name) = (&docker.0.engine, unique_name());
    let options = CreateContainerOptions { name: Some(name.clone()), ..<_>::default() };
    let created =
        engine.call("create a container", engine.client.create_container(Some(options), body));
    let failure = match created.await {
        Ok(_) => match attach_and_start(docker, &name, spec).await {
            Ok(sandbox) => return Ok(sandbox),
            Err(refusal) => fault(refusal),
        },
        Err(refusal) if refusal.status == Some(NOT_FOUND) => wrong_image(refusal),
        Err(refusal) => fault(refusal),
    };
    // Even a create that got no answer may have made it.
    let _ = docker.remove(&name).await;
    Err(failure)
}

async fn attach_and_start(docker: &Docker, name: &str, spec: &Spec) -> Result<Sandbox, Refusal> {
    let engine = &docker.0.engine;
    let all = AttachContainerOptions {
        stream: true,
        stdin: true,
        stdout: true,
        stderr: true,
        ..<_>::default()
    };
    let attach =
        engine.call("attach to the container", engine.client.attach_container(name, Some(all)));
    let (attached, recorded) = tokio::try_join!(attach, engine.inspect_container(name))?;
    engine.call("start the container", engine.client.start_container(name, None)).await?;

    let killed = CancellationToken::new();
    let (pump, stdout, stderr) = output::split(attached.output, engine, name, &killed);
    // Watched from now on, so that a pool can tell if it dies while it is idle.
    let waiting = Some(watch(engine, name, &killed));
    let container =
        Container { docker: docker.clone(), name: name.into(), killed, pump, waiting, exit: None };
    Ok(Sandbox {
        name: name.into(),
        isolation: settings::isolation(recorded, spec),
        stdin: Box::new(attached.input),
        stdout: Box::new(stdout),
        stderr: Box::new(stderr),
        process: Box::new(container),
    })
}

struct Container {
    docker: Docker,
    name: String,
    /// Cancelled once we have asked for its death.
    killed: CancellationToken,
    pump: Pump,
    /// The wait in progress, which outlives a cancelled call.
    waiting: Option<Watch>,
    exit: Option<Exit>,
}

type Watch = AbortOnDropHandle<Result<Exit, Failure>>;

fn watch(engine: &Engine, name: &str, killed: &CancellationToken) -> Watch {
    AbortOnDropHandle::new(tokio::spawn(ending(engine.clone(), name.into(), killed.clone())))
}

/// Waits for the end. Only the engine's record of a stopped container yields a status.
async fn ending(engine: Engine, name: String, killed: CancellationToken) -> Result<Exit, Failure> {
    loop {
        let mut wait = engine.client.wait_container(&name, None);
        let lost = match timeout(HEARTBEAT.min(engine.patience), wait.next()).await {
            // A status other than 0 arrives as an error.
            Err(_) | Ok(Some(Ok(_) | Err(ClientError::DockerContainerWaitError { .. }))) => None,
            Ok(Some(Err(error))) => Some(explain(&error)),
            Ok(None) => Some("the connection was closed".into()),
        };
        let state = engine.inspect_container(&name).await.map_err(fault)?.state.unwrap_or_default();
        if let (Some(ContainerStateStatusEnum::EXITED), Some(code)) =
            (state.status, state.exit_code)
        {
            let code = i32::try_from(code).map_err(fault)?;
            let unexplained = code == KILLED && !killed.is_cancelled();
            let out_of_memory = (code != 0 && state.oom_killed == Some(true))
                || (unexplained && reports_oom(&engine, &name).await);
            return Ok(Exit { code, out_of_memory });
        }
        let odd = (state.running != Some(true)).then(|| format!("it is {:?}", state.status));
        if let Some(why) = lost.or(odd) {
            return Err(fault(format!("the Docker engine did not wait for the container: {why}")));
        }
    }
}

/// The engine's OOM flag misses a kill that it hears of after the exit. Its event log does not.
async fn reports_oom(engine: &Engine, name: &str) -> bool {
    let filters =
        [("container", name), ("event", "oom")].map(|(key, it)| (key.into(), vec![it.into()]));
    let options =
        EventsOptions { since: Some("1".into()), until: None, filters: Some(filters.into()) };
    matches!(timeout(LATE_OOM, engine.client.events(Some(options)).next()).await, Ok(Some(Ok(_))))
}

#[async_trait]
impl Process for Container {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        let again = || watch(&self.docker.0.engine, &self.name, &self.killed);
        let outcome = self.waiting.get_or_insert_with(again).await;
        self.waiting = None;
        Ok(*self.exit.insert(outcome.map_err(fault)??))
    }

    async fn signal(&mut self, signal: Signal) -> Result<(), Failure> {
        let name = match signal {
            Signal::Terminate => "SIGTERM",
            Signal::Kill => {
                self.killed.cancel();
                "SIGKILL"
            }
        };
        match self.docker.0.engine.signal_container(&self.name, name).await {
            Err(refusal) if refusal.is_not_running() => Ok(()),
            outcome => outcome.map_err(fault),
        }
    }

    async fn destroy(self: Box<Self>) -> Result<(), Failure> {
        self.killed.cancel();
        let removed = self.docker.remove(&self.name).await;
        self.pump.stop();
        removed
    }
}
