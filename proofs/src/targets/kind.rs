//! What a run asks of every kind of target.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use sandproof_attestations::run;
use sandproof_sandbox::{Container, Docker, Gap};

use crate::rig::{Expected, Parts, Platform, Setup};
use crate::verdict::Fact;
use crate::weakening::Weakening;
use crate::witness::container::Enclosure;
use crate::witness::mounts::{self, Mount};
use crate::witness::{Seen, Tracked};

/// What a rig is to be built with.
pub(crate) struct Order<'a> {
    /// The sandproof binary, which is started again to host an executor.
    pub binary: &'a Path,
    pub expected: &'a Expected,
    pub pool: usize,
    pub weakening: Option<&'a Weakening>,
}

/// What was seen of the image that the first workload ran from.
#[derive(Default)]
pub(crate) struct SeenImage {
    /// The engine's Id of its container's image.
    pub engine_id: Option<String>,
    pub container: Option<Container>,
    /// The folder of the host that is its root, or all that lies under an overlay there.
    pub root: Option<PathBuf>,
    /// The executor's own word.
    pub reported: Option<String>,
}

impl SeenImage {
    /// `inside` is the workload's mounts.
    pub async fn of(engine: Option<&Docker>, process: &Tracked, inside: Seen<Vec<Mount>>) -> Self {
        let tables = mounts::own().zip(inside);
        let root = tables.get().ok().and_then(|(host, inside)| {
            // Under a plain chroot no mount is the root.
            let Some(root) = inside.iter().rfind(|mount| mount.point == Path::new("/")) else {
                return std::fs::read_link(format!("/proc/{}/root", process.pid)).ok();
            };
            let on_host = mounts::host_path(host, &root.device, &root.root);
            let lower = root.options.get("lowerdir").filter(|_| root.root == Path::new("/"));
            lower.cloned().flatten().map(PathBuf::from).or(on_host)
        });
        let container = match Enclosure::of(engine, process).await {
            Ok(Enclosure::Container(container)) => Some(*container),
            _ => None,
        };
        let engine_id = container.as_ref().and_then(|container| container.image_id.clone());
        Self { engine_id, container, root, reported: None }
    }
}

#[async_trait(?Send)]
pub(crate) trait Kind {
    /// How an attestation names it, before any image has been seen.
    fn record(&self) -> run::Target;

    /// What is ordinary on it.
    fn platform(&self) -> Platform;

    /// The engine in which its containers can be looked up.
    fn engine(&self) -> Option<&Docker> {
        None
    }

    /// Whether its sandboxes are started by an executor of ours, and so are ours to remove.
    fn is_staged(&self) -> bool;

    /// Whether our image is loaded into its engine, which an attestation then names.
    fn runs_on_engine(&self) -> bool {
        false
    }

    /// Whether its parts have a way to the outside of `[network]`, so that none is set up here.
    fn brings_outside(&self) -> bool {
        false
    }

    /// Removes what dead supervisors left. Never while a rig is open: that may be its evidence.
    async fn sweep(&self) {}

    /// The same by the user's own command. Says what may be left.
    async fn sweep_long_lived(&self) -> Vec<String> {
        Vec::new()
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts>;

    /// Moves on to its next way to start a workload, after this refusal. If there is none, it goes back to the first.
    fn take_next_start(&self, _refusal: &str) -> bool {
        false
    }

    /// What the user should know before anything runs.
    fn warning(&self) -> Option<&'static str> {
        None
    }

    /// The digests under which what ran is signed, the run's `image` first.
    async fn images(&self, seen: SeenImage) -> Vec<String> {
        seen.engine_id.into_iter().collect()
    }

    /// The command line whose tools a cure should speak of.
    fn command_line(&self) -> &str {
        ""
    }

    /// The limits that this host keeps it from enforcing.
    fn gaps(&self) -> &[Gap] {
        &[]
    }
}
