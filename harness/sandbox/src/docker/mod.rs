//! The Docker runtime: one container per sandbox, on the engine that `DOCKER_HOST` names.
//!
//! It never pulls, never starts a container by tag on its own account, and trusts no call to return.

mod container;
mod engine;
mod images;
mod output;
mod settings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bollard::models::ContainerSummaryStateEnum;
use bollard::query_parameters::ListContainersOptions;
use futures::StreamExt;
use sandproof_protocol::Failure;

use crate::launch::{self, fault, wrong_image};
use crate::owner::{self, Owner};
use crate::{Error, Gap, Pin, Runtime, Sandbox, Spec, Verified};
use engine::Engine;

/// The label that says which process made a container or an image.
const OWNER_LABEL: &str = "sandproof.owner";
const LOCAL_SOCKET: &str = "unix:///var/run/docker.sock";
const PATIENCE: Duration = Duration::from_secs(30);
/// When a stopped container of an owner that we cannot see is taken for abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A connection to an engine.
#[derive(Clone, Debug)]
pub struct Docker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    engine: Engine,
    description: String,
    /// The command of each verified image, by its immutable Id.
    commands: Mutex<HashMap<String, Vec<String>>>,
    /// Containers of ours that the engine failed to remove, to be tried again.
    unremoved: Mutex<Vec<String>>,
    loading: tokio::sync::Mutex<()>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Selects what carries a label.
fn labelled(label: &str) -> Option<HashMap<String, Vec<String>>> {
    Some([("label".into(), vec![label.into()])].into())
}

fn unix_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Docker {
    /// Connects to the engine that `DOCKER_HOST` names, or to the local one.
    pub async fn connect() -> Result<Self, Error> {
        let host = std::env::var("DOCKER_HOST").unwrap_or_default();
        let host = Some(host.trim()).filter(|host| !host.is_empty()).unwrap_or(LOCAL_SOCKET);
        Self::connect_to(host, PATIENCE).await
    }

    /// Connects to the engine at `host`, and gives up on any call that takes over `patience`.
    pub async fn connect_to(host: &str, patience: Duration) -> Result<Self, Error> {
        let (engine, description) = Engine::connect(host, patience).await?;
        Ok(Self(Arc::new(Shared {
            engine,
            description,
            commands: Mutex::default(),
            unremoved: Mutex::default(),
            loading: <_>::default(),
        })))
    }

    /// The engine's name and version.
    pub fn describe(&self) -> &str {
        &self.0.description
    }

    /// The engine's client.
    pub fn client(&self) -> &bollard::Docker {
        &self.0.engine.client
    }

    /// The labels that mark a container as this process's, for `sweep` to find after its death.
    pub fn labels() -> Vec<(String, String)> {
        vec![(OWNER_LABEL.into(), owner::signature())]
    }

    /// The limits that the engine says it cannot enforce.
    pub async fn gaps(&self) -> Vec<Gap> {
        match self.0.engine.call("describe itself", self.client().info()).await {
            Ok(info) => settings::gaps(&info),
            Err(refusal) => ["memory", "cpus", "pids"]
                .map(|limit| Gap {
                    limit,
                    why: refusal.to_string(),
                    cure: "restart the engine".into(),
                })
                .into(),
        }
    }

    /// Why `spec` cannot be expressed here, if it cannot.
    pub fn unsupported(&self, spec: &Spec) -> Option<String> {
        let why = "the engine starts the container, so it inherits no descriptor of the supervisor";
        (!spec.close_descriptors).then(|| why.into())
    }

    /// The image's own command, to which the watchdog's flag is added.
    async fn command(&self, id: &str) -> Result<Vec<String>, Failure> {
        if let Some(command) = locked(&self.0.commands).get(id) {
            return Ok(command.clone());
        }
        Ok(self.inspect(id).await?.config.and_then(|config| config.cmd).unwrap_or_default())
    }

    async fn inspect(&self, reference: &str) -> Result<bollard::models::ImageInspect, Failure> {
        let found = self.find_image(reference).await.map_err(wrong_image)?;
        found.ok_or_else(|| {
            wrong_image(format!("the engine has no image {reference}; none is pulled"))
        })
    }

    /// Removes a container, or notes it for when the engine is back.
    async fn remove(&self, name: &str) -> Result<(), Failure> {
        let removed = self.0.engine.remove_container(name).await;
        removed.inspect_err(|_| locked(&self.0.unremoved).push(name.into())).map_err(fault)
    }

    fn take_unremoved(&self) -> Vec<String> {
        std::mem::take(&mut *locked(&self.0.unremoved))
    }

    async fn remove_all(self, names: Vec<String>) {
        let remove = async |name: String| drop(self.remove(&name).await);
        futures::stream::iter(names).for_each_concurrent(4, remove).await;
    }

    async fn sweep_containers(&self) -> Result<(), Error> {
        let options =
            ListContainersOptions { all: true, filters: labelled(OWNER_LABEL), ..<_>::default() };
        let listing = self.client().list_containers(Some(options));
        let containers = self.0.engine.call("list containers", listing).await?;
        let mut names = self.take_unremoved();
        for container in containers {
            let age =
                unix_time().as_secs().saturating_sub(container.created.unwrap_or(i64::MAX) as u64);
            let stopped = container.state != Some(ContainerSummaryStateEnum::RUNNING);
            let abandoned = match container.labels.and_then(|it| Owner::of(it.get(OWNER_LABEL)?)) {
                Some(Owner::Dead) => true,
                Some(Owner::OutOfSight) => stopped && age > ABANDONED_AFTER.as_secs(),
                Some(Owner::Alive) | None => false,
            };
            names.extend(container.id.filter(|_| abandoned));
        }
        self.clone().remove_all(names).await;
        Ok(())
    }
}

#[async_trait]
impl Runtime for Docker {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        launch::check_pin(pin, images::is_reference)?;
        let found = self.inspect(&pin.reference).await?;
        let Some(id) = images::id_if_pinned(&found, &pin.digest) else {
            let (id, Pin { reference, digest }) = (found.id.unwrap_or_default(), pin);
            return Err(wrong_image(format!("{reference} is {id}, not the pinned {digest}")));
        };
        let command = found.config.and_then(|config| config.cmd).unwrap_or_default();
        locked(&self.0.commands).insert(id.clone(), command);
        Ok(Verified { pin: pin.clone(), id })
    }

    async fn start(&self, image: &Verified, spec: &Spec) -> Result<Sandbox, Failure> {
        launch::check_spec(spec)?;
        if let Some(why) = self.unsupported(spec) {
            return Err(fault(why));
        }
        let command = launch::with_watchdog(self.command(&image.id).await?, spec);
        let sandbox =
            container::start(self, settings::body(&image.id, command, spec), spec).await?;
        let sandbox = launch::ready(sandbox).await?;
        // The engine works, so what it failed to remove earlier can go now.
        let unremoved = self.take_unremoved();
        if !unremoved.is_empty() {
            tokio::spawn(self.clone().remove_all(unremoved));
        }
        Ok(sandbox)
    }

    async fn sweep(&self) {
        let swept = async { self.sweep_containers().await.and(self.sweep_images().await) };
        if let Err(error) = swept.await {
            tracing::warn!("cannot sweep: {error}");
        }
    }
}
