//! A connection to an engine, and what its sandboxes share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use sandproof_protocol::Failure;

use super::endpoint::Endpoint;
use super::engine::{Engine, Identity};
use super::invocation::{Invocation, Program};
use super::{contexts, podman};
use crate::error::Error;
use crate::launch::fault;
use crate::tuning::Tuning;

const PATIENCE: Duration = Duration::from_secs(30);

/// A connection to an engine.
#[derive(Clone, Debug)]
pub struct Docker(pub(super) Arc<Shared>, pub(super) Arc<Tuning>);

#[derive(Debug)]
pub(super) struct Shared {
    pub engine: Engine,
    pub identity: Identity,
    /// The command of each verified image, by its immutable Id.
    pub commands: Mutex<HashMap<String, Vec<String>>>,
    /// Containers of ours that the engine failed to remove, to be tried again.
    unremoved: Mutex<Vec<String>>,
    pub loading: tokio::sync::Mutex<()>,
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unreachable_engine(why: String) -> Error {
    Error::CommandLine { option: "--sandbox-cmd", why: format!("cannot reach its engine: {why}") }
}

impl Docker {
    /// Connects to the engine that the `docker` command would use here: that of `DOCKER_HOST`, of
    /// `DOCKER_CONTEXT`, of the current context, or else the local one.
    pub async fn connect() -> Result<Self, Error> {
        Self::open(&contexts::endpoint(&Invocation::here())?, PATIENCE).await
    }

    /// Connects to the engine that a `--sandbox-cmd` line uses, by its own flags and variables.
    ///
    /// A line that names no client is taken for a script that calls `docker`.
    pub async fn of_command(command: &str) -> Result<Self, Error> {
        let client = Invocation::here().through(command).map_err(unreachable_engine)?;
        match client.program {
            Program::Docker => Self::open(&contexts::endpoint(&client)?, PATIENCE).await,
            Program::Podman => Self::of_podman(&client).await,
        }
    }

    async fn of_podman(client: &Invocation) -> Result<Self, Error> {
        let real = |path: &str| std::fs::canonicalize(path).unwrap_or(path.into());
        let mut tried = String::new();
        for endpoint in podman::endpoints(client) {
            let why = match Self::open(&endpoint, PATIENCE).await {
                Ok(other) if !other.0.engine.is_podman => format!("it is {}", other.describe()),
                Ok(podman) => {
                    let info = podman.0.identity.info.as_ref().ok();
                    match (
                        client.flag(&["--root"]),
                        info.and_then(|it| it.docker_root_dir.as_ref()),
                    ) {
                        (Some(ours), Some(its)) if real(ours) != real(its) => {
                            format!("its storage is {its}, not {ours}")
                        }
                        _ => return Ok(podman),
                    }
                }
                Err(Error::NoEngine { why, .. }) => why,
                Err(other) => return Err(other),
            };
            tried += &format!(" (not {}: {why})", endpoint.host);
        }
        Err(unreachable_engine(format!(
            "no Podman service shows its containers{tried}; start one with `podman system service \
             --time 0`, and point DOCKER_HOST at its socket if that is not the usual one"
        )))
    }

    /// Connects to the engine at `host`, and gives up on any call that takes over `patience`.
    pub async fn connect_to(host: &str, patience: Duration) -> Result<Self, Error> {
        let docker = Invocation::here().with_flag("--host", host);
        Self::open(&contexts::endpoint(&docker)?, patience).await
    }

    async fn open(endpoint: &Endpoint, patience: Duration) -> Result<Self, Error> {
        let (engine, identity) = Engine::connect(endpoint, patience).await?;
        let shared = Shared {
            engine,
            identity,
            commands: Mutex::default(),
            unremoved: Mutex::default(),
            loading: <_>::default(),
        };
        Ok(Self(shared.into(), Arc::default()))
    }

    /// The same connection, whose sandboxes get `tuning`.
    #[must_use]
    pub fn tuned(&self, tuning: Tuning) -> Self {
        Self(self.0.clone(), tuning.into())
    }

    /// The engine's name and version.
    pub fn describe(&self) -> &str {
        &self.0.identity.description
    }

    /// The engine's client.
    pub fn client(&self) -> &bollard::Docker {
        &self.0.engine.client
    }

    /// Removes a container, or notes it for when the engine is back.
    pub(super) async fn remove(&self, name: &str) -> Result<(), Failure> {
        let removed = self.0.engine.remove_container(name).await;
        removed.inspect_err(|_| locked(&self.0.unremoved).push(name.into())).map_err(fault)
    }

    pub(super) fn take_unremoved(&self) -> Vec<String> {
        std::mem::take(&mut *locked(&self.0.unremoved))
    }

    pub(super) async fn remove_all(self, names: Vec<String>) {
        let remove = async |name: String| drop(self.remove(&name).await);
        futures::stream::iter(names).for_each_concurrent(4, remove).await;
    }
}
