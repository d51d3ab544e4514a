//! What the engine records of any container, ours or not. Only its "no such container" means gone.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum as Status};
use bollard::query_parameters::ListContainersOptions;
use tokio::time::{Instant, sleep};

use super::connection::Docker;
use super::images::as_digest;
use crate::error::Error;

/// A container, as its engine describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// Its full id.
    pub id: String,
    /// When it was made, by the engine's clock.
    pub created: Option<SystemTime>,
    /// How far along it is.
    pub state: ContainerState,
    /// The Id of its image, as `sha256:HEX`.
    pub image_id: Option<String>,
    /// What it runs before its command.
    pub entrypoint: Vec<String>,
    /// Where its output is kept, such as `json-file`, `journald` or `none`.
    pub log_driver: Option<String>,
    /// The log's options in force, by Docker's names, such as `max-size` and `max-file`.
    pub log_options: BTreeMap<String, String>,
    /// The namespaces that it took from another container or a path, by kind: `net`, `pid`, `ipc`, `uts`.
    pub joined: BTreeMap<String, String>,
}

/// How far along a container is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerState {
    /// It has processes, or is about to have them again: also paused, stopping and restarting.
    Running,
    /// The engine is removing it.
    Removing,
    /// It has ended, or was never started.
    Stopped,
}

impl Container {
    fn of(found: ContainerInspectResponse) -> Option<Self> {
        let state = match found.state?.status? {
            Status::RUNNING | Status::PAUSED | Status::RESTARTING | Status::STOPPING => {
                ContainerState::Running
            }
            Status::REMOVING => ContainerState::Removing,
            Status::CREATED | Status::EXITED | Status::DEAD => ContainerState::Stopped,
            Status::EMPTY => return None,
        };
        let host = found.host_config.unwrap_or_default();
        let log = host.log_config.unwrap_or_default();
        let modes = [host.network_mode, host.pid_mode, host.ipc_mode, host.uts_mode];
        let joined =
            ["net", "pid", "ipc", "uts"].into_iter().zip(modes).filter_map(|(kind, mode)| {
                let mode =
                    mode.filter(|it| it.starts_with("container:") || it.starts_with("ns:"))?;
                Some((kind.into(), mode))
            });
        Some(Self {
            id: found.id?,
            created: found.created.map(Into::into),
            state,
            image_id: found.image.as_deref().and_then(as_digest),
            entrypoint: found.config.and_then(|config| config.entrypoint).unwrap_or_default(),
            log_driver: log.typ.filter(|driver| !driver.is_empty()),
            joined: joined.collect(),
            log_options: log.config.into_iter().flatten().collect(),
        })
    }
}

/// Refuses what is neither an id nor a name, as it becomes part of a URL's path.
pub(super) fn check_name(action: &'static str, name: &str) -> Result<(), Error> {
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let why = || format!("{name:?} is not a container's id or name");
    is_name.then_some(()).ok_or_else(|| Error::Engine { action, why: why() })
}

impl Docker {
    /// The container with this id or name. `None` only if the engine says that it has none.
    pub async fn container(&self, id: &str) -> Result<Option<Container>, Error> {
        let action = "inspect the container";
        check_name(action, id)?;
        let found = match self.0.engine.inspect_container(id).await {
            Err(refusal) if refusal.is_no_such_container() => return Ok(None),
            found => found?,
        };
        let why = "its answer has no id or no state".into();
        Container::of(found).ok_or(Error::Engine { action, why }).map(Some)
    }

    /// The ids of the containers, running or not, whose names begin with `prefix`.
    pub async fn containers_named(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let action = "list containers";
        check_name(action, prefix)?;
        // The engine's filter is a pattern that may match anywhere in a name.
        let filters = Some([("name".into(), vec![prefix.into()])].into());
        let options = ListContainersOptions { all: true, filters, ..<_>::default() };
        let listed =
            self.0.engine.call(action, self.client().list_containers(Some(options))).await?;
        let begins = |name: &String| name.trim_start_matches('/').starts_with(prefix);
        let named = listed.into_iter().filter(|it| it.names.iter().flatten().any(begins));
        Ok(named.filter_map(|it| it.id).collect())
    }

    /// Kills and removes a container with its anonymous volumes. Succeeds only once it is gone.
    pub async fn remove_container(&self, id: &str) -> Result<(), Error> {
        let (action, engine) = ("remove the container", &self.0.engine);
        check_name(action, id)?;
        engine.remove_container(id).await?;
        let give_up = Instant::now() + engine.patience;
        loop {
            match engine.inspect_container(id).await {
                Err(refusal) if refusal.is_no_such_container() => return Ok(()),
                found => drop(found?),
            }
            if Instant::now() > give_up {
                let why = format!("it is still there after {:?}", engine.patience);
                return Err(Error::Engine { action, why });
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}
