//! A canary on the engine's default bridge, where a container with a network would find it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use sandproof_sandbox::{ContainerState, Docker, Image};
use tokio::time::sleep;

use super::assembly::Rig;
use crate::decoys::canary::{Address, CANARY_ARGUMENT, CONTAINER_PORT, LISTENING};
use crate::decoys::ledger::Made;

const STARTS_WITHIN: Duration = Duration::from_secs(30);

pub(crate) struct BridgeCanary {
    pub addresses: [Address; 2],
    engine: Docker,
    id: String,
}

impl BridgeCanary {
    /// Returns once it has heard its own test word. `None` for a target with no engine of ours,
    /// or only loopback: should a later sandbox have more, its silence is a doubt.
    pub async fn start(rig: &Rig<'_>) -> anyhow::Result<Option<Self>> {
        let Some(engine) = rig.engine().filter(|_| !rig.first.borrow().is_cut_off) else {
            return Ok(None);
        };
        let (image, pin) = match (&rig.parts.canary_image, &rig.parts.canary_binary) {
            (Some(loaded), _) => loaded.clone(),
            (None, Some(binary)) if rig.first.borrow().is_bridged => {
                let binary = binary.clone();
                let image = tokio::task::spawn_blocking(move || Image::build(&binary)).await??;
                let pin = engine.load(&image).await?;
                (image, pin)
            }
            _ => return Ok(None),
        };
        let mut words = image.guest_words();
        words.pop();
        words.push(CANARY_ARGUMENT.into());
        let (starter, ledger) = (engine.clone(), rig.ledger.clone());
        // A task of its own: a start that was abandoned half-way would leave the container.
        let start = rig.ledger.tasks.spawn(async move {
            let started = starter.start_listener(&pin, words).await;
            started.inspect(|listener| ledger.enter(Made::Container(listener.id.clone())))
        });
        let (listener, limit) = (start.await??, Instant::now() + STARTS_WITHIN);
        while !engine.logs(&listener.id).await?.contains(LISTENING) {
            ensure!(Instant::now() < limit, "the canary container does not listen");
            sleep(Duration::from_millis(20)).await;
        }
        let at = SocketAddr::new(listener.address, CONTAINER_PORT);
        let addresses =
            ["tcp", "udp"].map(|kind| Address::ip(kind, at, "a container on the bridge"));
        Ok(Some(Self { addresses, engine: engine.clone(), id: listener.id }))
    }

    /// Whether each address heard a word. An error only where silence would mean nothing.
    pub async fn heard(self, word: &str) -> anyhow::Result<[bool; 2]> {
        // It looks at its sockets every few milliseconds, and the engine then stores the line.
        sleep(Duration::from_millis(200)).await;
        let log = self.engine.logs(&self.id).await?;
        let heard = self.addresses.map(|address| {
            log.lines().any(|line| line.starts_with(address.kind) && line.contains(word))
        });
        if !heard.contains(&true) {
            let state = self.engine.container(&self.id).await?.map(|container| container.state);
            ensure!(state == Some(ContainerState::Running), "the canary container has stopped");
        }
        // The ledger tries again, and reports a failure.
        let _ = self.engine.remove_container(&self.id).await;
        Ok(heard)
    }
}
