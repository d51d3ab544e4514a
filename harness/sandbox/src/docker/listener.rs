//! A container of our image on the default bridge, where a sandbox with a network would find it.

use std::net::IpAddr;

use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{CreateContainerOptions, LogsOptions};
use futures::TryStreamExt;

use super::connection::Docker;
use super::records::check_name;
use super::{labels, podman};
use crate::error::Error;
use crate::owner::unique_name;
use crate::runtime::{Pin, Runtime};

/// The most of a log that is read back.
const LOG_BYTES: usize = 1 << 20;

/// A running container on the default bridge. Dropping this removes nothing: call
/// [`Docker::remove_container`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// The container's id.
    pub id: String,
    /// Its address on the bridge.
    pub address: IpAddr,
}

fn body(image: String, command: Vec<String>) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image),
        cmd: Some(command),
        labels: Some(labels::ours()),
        host_config: Some(HostConfig {
            network_mode: Some("bridge".into()),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            readonly_rootfs: Some(true),
            // The engine's default driver may keep nothing that can be read back.
            log_config: Some(HostConfigLogConfig { typ: Some("json-file".into()), config: None }),
            ..<_>::default()
        }),
        ..<_>::default()
    }
}

impl Docker {
    /// Runs `command` in the pinned image, and returns once the container runs. Whether it listens
    /// yet is for its [`logs`](Self::logs) to say.
    ///
    /// A start that fails half-way leaves nothing. The future must be polled to its end.
    pub async fn start_listener(&self, pin: &Pin, command: Vec<String>) -> Result<Listener, Error> {
        let unverified = |why| Error::Engine { action: "show the pinned image", why };
        let image = self.verify(pin).await.map_err(|failure| unverified(failure.detail))?;
        let name = unique_name();
        let mut body = body(image.id, command);
        if self.0.engine.is_podman {
            podman::keep_ulimits(body.host_config.get_or_insert_default());
        }
        let started = self.run_on_bridge(&name, body).await;
        if started.is_err() {
            // Even a create that got no answer may have made it.
            let _ = self.remove(&name).await;
        }
        started
    }

    async fn run_on_bridge(
        &self,
        name: &str,
        body: ContainerCreateBody,
    ) -> Result<Listener, Error> {
        let (engine, action) = (&self.0.engine, "start the container");
        let options = CreateContainerOptions { name: Some(name.into()), ..<_>::default() };
        let creation = engine.client.create_container(Some(options), body);
        let id = engine.call("create a container", creation).await?.id;
        engine.call(action, engine.client.start_container(&id, None)).await?;
        let found = engine.inspect_container(&id).await?;
        let state = found.state.unwrap_or_default();
        if state.running != Some(true) {
            let why = format!("it ended at once, with status {}", state.exit_code.unwrap_or(-1));
            return Err(Error::Engine { action, why });
        }
        let networks = found.network_settings.and_then(|settings| settings.networks);
        let address =
            networks.into_iter().flatten().find_map(|(_, it)| it.ip_address?.parse().ok());
        let why = "it has no address on the default bridge".into();
        Ok(Listener { id, address: address.ok_or(Error::Engine { action, why })? })
    }

    /// What a container has written to stdout so far. Over 1 MiB is an error, never a part.
    pub async fn logs(&self, id: &str) -> Result<String, Error> {
        let action = "show the container's log";
        check_name(action, id)?;
        let options = LogsOptions { stdout: true, ..<_>::default() };
        let read = async {
            let (mut frames, mut log) = (self.client().logs(id, Some(options)), Vec::new());
            while log.len() <= LOG_BYTES
                && let Some(frame) = frames.try_next().await?
            {
                if let LogOutput::StdOut { message } | LogOutput::Console { message } = frame {
                    log.extend_from_slice(&message);
                }
            }
            Ok(log)
        };
        let log = self.0.engine.call(action, read).await?;
        if log.len() > LOG_BYTES {
            return Err(Error::Engine { action, why: "it is longer than 1 MiB".into() });
        }
        Ok(String::from_utf8_lossy(&log).into_owned())
    }
}
