//! What the engine says of a workload's container. Only its "no such container" means gone.

use std::time::{Duration, Instant};

use bollard::errors::Error::DockerResponseServerError;
use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum};
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptionsBuilder};
use sandproof_sandbox::Docker;
use tokio::time::{sleep, timeout};

use super::Tracked;

const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(50);

/// How long after its processes have gone a container's removal must have begun.
const REMOVAL_TIME: Duration = Duration::from_secs(5);

/// The engine gave no answer, or an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Silent;

pub(crate) type Answer<T> = Result<T, Silent>;

pub(crate) struct Container {
    engine: Docker,
    id: String,
    pub details: ContainerInspectResponse,
}

async fn inspect(engine: &Docker, id: &str) -> Answer<Option<ContainerInspectResponse>> {
    match timeout(PATIENCE, engine.client().inspect_container(id, None)).await {
        Ok(Ok(details)) => Ok(Some(details)),
        Ok(Err(DockerResponseServerError { status_code: 404, .. })) => Ok(None),
        _ => Err(Silent),
    }
}

impl Container {
    /// The container that a process runs in, if this engine has it.
    pub async fn of(engine: Option<&Docker>, process: &Tracked) -> Answer<Option<Self>> {
        let (Some(engine), Some(id)) = (engine, process.container()) else { return Ok(None) };
        Self::find(engine, id).await
    }

    async fn find(engine: &Docker, id: String) -> Answer<Option<Self>> {
        let details = inspect(engine, &id).await?;
        Ok(details.map(|details| Self { engine: engine.clone(), id, details }))
    }

    /// Those whose names begin so.
    pub async fn named(engine: &Docker, prefix: &str) -> Vec<Self> {
        let filters = Some([("name".into(), vec![format!("^/?{prefix}")])].into());
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listing = timeout(PATIENCE, engine.client().list_containers(Some(options))).await;
        let ids = listing.into_iter().flatten().flatten().filter_map(|container| container.id);
        let found = futures::future::join_all(ids.map(|id| Self::find(engine, id))).await;
        found.into_iter().flatten().flatten().collect()
    }

    pub fn was_made_since(&self, time: jiff::Timestamp) -> bool {
        // The field's type depends on bollard's features; in JSON it is always RFC 3339.
        let details = serde_json::json!(self.details);
        let created = details["Created"].as_str().and_then(|text| text.parse().ok());
        created.is_some_and(|created: jiff::Timestamp| created >= time)
    }

    /// Waits for it to go, and says whether it stayed. A removal under way is waited out.
    pub async fn stays(&self, at_least_until: Instant) -> Answer<bool> {
        let limit = at_least_until.max(Instant::now() + REMOVAL_TIME);
        while let Some(details) = inspect(&self.engine, &self.id).await? {
            match details.state.and_then(|state| state.status) {
                _ if Instant::now() < limit => {}
                // A busy engine is slow to learn of the exit, and slow to remove.
                Some(ContainerStateStatusEnum::REMOVING | ContainerStateStatusEnum::RUNNING) => {
                    if Instant::now() > limit + PATIENCE {
                        return Err(Silent);
                    }
                }
                _ => return Ok(true),
            }
            sleep(PAUSE).await;
        }
        Ok(false)
    }

    pub async fn remove(&self) {
        let force = RemoveContainerOptionsBuilder::new().force(true).build();
        let _ =
            timeout(PATIENCE, self.engine.client().remove_container(&self.id, Some(force))).await;
        // The engine may have been removing it already, and then answers before it is gone.
        let _ = self.stays(Instant::now()).await;
    }
}
