//! Calls to the engine, each with a time limit.

use std::error::Error as _;
use std::time::Duration;

use bollard::errors::Error as ClientError;
use bollard::models::{ContainerInspectResponse, SystemInfo};
use bollard::query_parameters::{KillContainerOptions, RemoveContainerOptions};
use tokio::time::{Instant, sleep, timeout};

use super::endpoint::{Endpoint, with_paths};
use super::podman;
use crate::error::Error;

const GREETS_WITHIN: Duration = Duration::from_secs(10);
pub(super) const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;
/// What Podman says, as an internal error, of a container that was removed during the call.
const GONE_MEANWHILE: [&str; 2] =
    ["in database: no such container", "container has already been removed"];

#[derive(Clone, Debug)]
pub(super) struct Engine {
    pub client: bollard::Docker,
    pub patience: Duration,
    pub is_podman: bool,
}

/// What an engine says of itself when it is first spoken to.
#[derive(Debug)]
pub(super) struct Identity {
    /// Its name and version.
    pub description: String,
    /// A proxy in front of the engine may withhold this.
    pub info: Result<SystemInfo, Refusal>,
    /// Whether it says that it has no default bridge.
    pub lacks_bridge: bool,
}

/// A call that failed.
#[derive(Debug, thiserror::Error)]
#[error("the Docker engine did not {action}: {why}")]
pub(super) struct Refusal {
    pub action: &'static str,
    pub why: String,
    /// The HTTP status, if the engine answered.
    pub status: Option<u16>,
}

impl Refusal {
    /// A proxy in front of the engine may answer 404 too, and that says nothing of a container.
    pub(super) fn is_no_such_container(&self) -> bool {
        match self.status {
            Some(NOT_FOUND) => self.why.to_lowercase().contains("no such container"),
            Some(_) => GONE_MEANWHILE.iter().any(|words| self.why.ends_with(words)),
            None => false,
        }
    }

    /// Whether a signal came too late. Podman 4 calls that an internal error.
    pub(super) fn is_not_running(&self) -> bool {
        matches!(self.status, Some(CONFLICT | NOT_FOUND))
            || self.is_no_such_container()
            || self.why.contains("can only kill running containers")
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { action, why, .. }: Refusal) -> Self {
        Self::Engine { action, why }
    }
}

/// The client's errors keep the useful part in their innermost cause.
pub(super) fn explain(error: &ClientError) -> String {
    match error {
        ClientError::DockerResponseServerError { message, .. } => message.trim().into(),
        _ => std::iter::successors(error.source(), |&cause| cause.source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string),
    }
}

/// bollard leaves the version that it agreed on out of each path, and Docker deprecates calls without one.
fn with_version_in_path(client: bollard::Docker) -> bollard::Docker {
    let version = client.client_version();
    with_paths(client, move |path| format!("/v{version}{path}"))
}

impl Engine {
    pub(super) async fn connect(
        endpoint: &Endpoint,
        patience: Duration,
    ) -> Result<(Self, Identity), Error> {
        let silent = |why| Error::NoEngine { host: endpoint.host.clone(), why };
        let client = endpoint.client().map_err(silent)?;
        let greeter = Self { client, patience: patience.min(GREETS_WITHIN), is_podman: false };
        let negotiation = greeter.call("answer", greeter.client.clone().negotiate_version());
        let engine = Self {
            client: with_version_in_path(negotiation.await.map_err(|it| silent(it.why))?),
            patience,
            is_podman: false,
        };
        let (version, info, bridge) = tokio::join!(
            greeter.call("answer", engine.client.version()),
            engine.call("describe itself", engine.client.info()),
            engine.call("show its bridge", engine.client.inspect_network("bridge", None)),
        );
        let version = version.map_err(|it| silent(it.why))?;
        let is_podman = version.components.iter().flatten().any(|it| it.name.contains("Podman"));
        let name = if is_podman { "Podman" } else { "Docker" };
        let identity = Identity {
            description: format!("{name} {}", version.version.unwrap_or_default()),
            info,
            lacks_bridge: !is_podman && bridge.is_err_and(|it| it.status == Some(NOT_FOUND)),
        };
        Ok((Self { is_podman, ..engine }, identity))
    }

    pub(super) async fn call<T>(
        &self,
        action: &'static str,
        call: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, Refusal> {
        let (why, status) = match timeout(self.patience, call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error @ ClientError::DockerResponseServerError { status_code, .. })) => {
                (explain(&error), Some(status_code))
            }
            Ok(Err(error)) => (explain(&error), None),
            Err(_) => (format!("no answer within {:?}", self.patience), None),
        };
        Err(Refusal { action, why, status })
    }

    pub(super) async fn inspect_container(
        &self,
        name: &str,
    ) -> Result<ContainerInspectResponse, Refusal> {
        let action = "inspect the container";
        if self.is_podman {
            self.call(action, podman::inspect(&self.client, name)).await
        } else {
            self.call(action, self.client.inspect_container(name, None)).await
        }
    }

    pub(super) async fn signal_container(&self, name: &str, signal: &str) -> Result<(), Refusal> {
        let options = KillContainerOptions { signal: signal.into() };
        self.call("signal the container", self.client.kill_container(name, Some(options))).await
    }

    /// Kills and removes a container, and returns once it is gone.
    pub(super) async fn remove_container(&self, name: &str) -> Result<(), Refusal> {
        if self.is_podman {
            // Its forced removal asks politely first, and waits ten seconds.
            let _ = self.signal_container(name, "SIGKILL").await;
        }
        let give_up = Instant::now() + self.patience;
        loop {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            let removal = self.client.remove_container(name, Some(options));
            match self.call("remove the container", removal).await {
                Err(refusal) if refusal.is_no_such_container() => return Ok(()),
                // Someone else is removing it.
                Err(Refusal { status: Some(CONFLICT), .. }) if Instant::now() < give_up => {
                    sleep(Duration::from_millis(50)).await;
                }
                outcome => return outcome,
            }
        }
    }
}
