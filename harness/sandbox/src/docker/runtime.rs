//! The engine as a runtime: what it can enforce, and starting and sweeping sandboxes.

use std::time::Duration;

use async_trait::async_trait;
use bollard::models::ContainerSummaryStateEnum;
use bollard::query_parameters::ListContainersOptions;
use sandproof_protocol::Failure;

use super::connection::{Docker, locked};
use super::labels::{OWNER_LABEL, labelled, owner_of, unix_time};
use super::{container, images, podman, settings};
use crate::error::Error;
use crate::gap::Gap;
use crate::launch::{self, fault, wrong_image};
use crate::owner::Owner;
use crate::runtime::{Pin, Runtime, Sandbox, Verified};
use crate::spec::{Network, Spec};
use crate::tuning::first_reason;

/// When a stopped container of an owner that we cannot see is taken for abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

impl Docker {
    /// The limits that the engine says it cannot enforce.
    pub async fn gaps(&self) -> Vec<Gap> {
        match &self.0.identity.info {
            Ok(info) => settings::gaps(info, self.0.engine.is_podman),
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
        let identity = &self.0.identity;
        let mut options =
            identity.info.iter().flat_map(|info| info.security_options.iter().flatten());
        let remaps = options.any(|option| option.split(',').any(|it| it == "name=userns"));
        let unshared = |name| {
            format!("an engine with userns-remap does not share the host's {name} namespace")
        };
        settings::unsupported(spec, &self.1).or_else(|| {
            first_reason(&[
                (remaps && spec.network == Network::Host, &unshared("network")),
                (remaps && !spec.private_pids, &unshared("pid")),
                (
                    identity.lacks_bridge && spec.network == Network::Bridge,
                    "the engine has no default bridge",
                ),
            ])
        })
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
            let abandoned = match container.labels.as_ref().and_then(owner_of) {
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
        launch::check_spec(spec, &self.1)?;
        if let Some(why) = self.unsupported(spec) {
            return Err(fault(why));
        }
        let command = launch::guest_words(self.command(&image.id).await?, spec, &self.1);
        let mut body = settings::body(&image.id, command, spec, &self.1);
        let _profile =
            self.0.engine.is_podman.then(|| podman::adapt(&mut body)).transpose().map_err(fault)?;
        let sandbox = container::start(self, body, spec).await?;
        let sandbox = launch::ready(sandbox).await?;
        // The engine works, so what it failed to remove earlier can go now.
        let unremoved = self.take_unremoved();
        if !unremoved.is_empty() {
            tokio::spawn(self.clone().remove_all(unremoved));
        }
        Ok(sandbox)
    }

    async fn sweep(&self) {
        if let Err(error) = self.sweep_containers().await.and(self.sweep_images().await) {
            tracing::warn!("cannot sweep: {error}");
        }
    }
}
