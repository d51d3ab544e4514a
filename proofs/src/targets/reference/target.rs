//! The reference executor, on one of its runtimes.

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use sandproof_attestations::run;
use sandproof_protocol::Limits;
use sandproof_sandbox::{Docker, Embedded, Gap, Image, Pin, Runtime, Spec, Tuning};
use serde::{Deserialize, Serialize};

use super::second_image::{Copied, Tagged};
use crate::decoys::Decoys;
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Parts, Pinning, SecondImage, Setup};
use crate::targets::collector::Walker;
use crate::targets::kind::{Kind, Order, SeenImage};
use crate::targets::stage::{self, Plan};
use crate::weakening::agent_sandbox::AgentSandbox;
use crate::weakening::agent_tools::ReferenceTools;
use crate::weakening::{StandIn, Weakening};

/// The runtimes of the reference executor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    /// Namespaces, seccomp and cgroups, with no daemon.
    Embedded,
    /// A Docker engine.
    Docker,
}

/// A runtime of the reference executor, with our image in it.
#[derive(Clone)]
pub struct Reference {
    /// The image.
    pub image: Image,
    /// How the runtime knows the image.
    pub pin: Pin,
    /// The limits that it cannot enforce on this host.
    pub gaps: Vec<Gap>,
    backend: Backend,
}

#[derive(Clone)]
enum Backend {
    Embedded(Arc<Embedded>),
    Docker(Docker),
}

impl Reference {
    /// Builds the image from `binary`, and sets up the runtime asked for, or else the one that enforces most.
    pub async fn open(binary: &Path, kind: Option<RuntimeKind>) -> anyhow::Result<Self> {
        // First, as its helper then loads while the image is checked.
        let runtime = (kind != Some(RuntimeKind::Docker)).then(|| Embedded::new(binary));
        let image = Image::build(binary)?;
        match (runtime.map(|it| Ok(Self::embedded(it?, image.clone()))), kind) {
            (None, _) => Self::docker(Docker::connect().await?, image).await,
            (Some(embedded), Some(_)) => embedded,
            (Some(embedded), None) => match embedded {
                Ok(embedded) if embedded.gaps.is_empty() => Ok(embedded),
                embedded => match (
                    async { Self::docker(Docker::connect().await?, image).await }.await,
                    embedded,
                ) {
                    (Ok(docker), Ok(embedded)) if embedded.gaps.len() <= docker.gaps.len() => {
                        Ok(embedded)
                    }
                    (Ok(best), _) | (Err(_), Ok(best)) => Ok(best),
                    (Err(docker), Err(embedded)) => {
                        bail!(
                            "no runtime is usable here. Embedded: {embedded:#}. Docker: {docker:#}"
                        )
                    }
                },
            },
        }
    }

    fn embedded(runtime: Embedded, image: Image) -> Self {
        runtime.adopt(&image);
        let (pin, gaps) = (image.pin(), runtime.gaps());
        Self { image, pin, gaps, backend: Backend::Embedded(Arc::new(runtime)) }
    }

    async fn docker(engine: Docker, image: Image) -> anyhow::Result<Self> {
        let (pin, gaps) = (engine.load(&image).await?, engine.gaps().await);
        Ok(Self { image, pin, gaps, backend: Backend::Docker(engine) })
    }

    /// Which runtime it is.
    pub fn kind(&self) -> run::TargetKind {
        match self.backend {
            Backend::Embedded(_) => run::TargetKind::Embedded,
            Backend::Docker(_) => run::TargetKind::Docker,
        }
    }

    pub(crate) fn as_embedded(&self) -> Option<&Embedded> {
        if let Backend::Embedded(runtime) = &self.backend { Some(runtime) } else { None }
    }

    /// The same, with `tuning` for the sandboxes of its [`runtime`](Self::runtime).
    #[must_use]
    pub fn tuned(&self, tuning: Tuning) -> Self {
        let backend = match &self.backend {
            Backend::Embedded(runtime) => {
                Backend::Embedded(Embedded::clone(runtime).tuned(tuning).into())
            }
            Backend::Docker(engine) => Backend::Docker(engine.tuned(tuning)),
        };
        Self { backend, ..self.clone() }
    }

    /// What starts its sandboxes.
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        match &self.backend {
            Backend::Embedded(runtime) => runtime.clone(),
            Backend::Docker(engine) => Arc::new(engine.clone()),
        }
    }

    /// Why it cannot express a weakening, if it cannot.
    pub fn unsupported(&self, weakening: &Weakening) -> Option<String> {
        if matches!(weakening.stand_in(), Some(StandIn::Gvisor(Some(_)))) {
            return None;
        }
        let (mut spec, mut tuning) = (Spec::strict(&Limits::default()), Tuning::default());
        weakening.alter_tuning(&mut tuning, &spec, &Decoys::imagined());
        weakening.alter_spec(&mut spec, &Decoys::imagined());
        if weakening.is_for_agents() {
            let mut sandbox = AgentSandbox::new(spec, tuning, "/".into(), &Decoys::imagined());
            weakening.alter_agent(&mut sandbox);
            (spec, tuning) = (sandbox.spec, sandbox.tuning);
        }
        match &self.tuned(tuning).backend {
            Backend::Embedded(runtime) => runtime.unsupported(&spec),
            Backend::Docker(_) if weakening.joins_a_process() => Some(
                "a container cannot join the namespaces of a process outside the engine".into(),
            ),
            Backend::Docker(engine) => engine.unsupported(&spec),
        }
    }
}

#[async_trait(?Send)]
impl Kind for Reference {
    fn record(&self) -> run::Target {
        run::Target::new(self.kind(), None, None, None)
    }

    fn platform(&self) -> Platform {
        Platform::supervised(SupervisorTraits { has_watchdog: true, ..SupervisorTraits::ours() })
    }

    fn engine(&self) -> Option<&Docker> {
        match &self.backend {
            Backend::Embedded(_) => None,
            Backend::Docker(engine) => Some(engine),
        }
    }

    fn is_staged(&self) -> bool {
        true
    }

    fn runs_on_engine(&self) -> bool {
        self.engine().is_some()
    }

    async fn sweep(&self) {
        self.runtime().sweep().await;
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let (image, pin) = (self.image.clone(), self.pin.clone());
        let (backend, second): (_, Box<dyn SecondImage>) = match self.engine().cloned() {
            None => (stage::Backend::Embedded, Box::new(Copied(image))),
            Some(engine) => (stage::Backend::Docker, Box::new(Tagged(engine, image, pin))),
        };
        let plan = Plan::new(backend, self.pin.clone(), order, setup);
        if plan.decoy_folders.has_workdir && self.engine().is_some() {
            bail!(
                "the reference agent sandbox needs --runtime embedded; or give your own --sandbox-cmd"
            );
        }
        let mut parts = plan.build(setup).await?;
        if parts.decoy_folders.has_workdir {
            let follows = order.weakening.and_then(Weakening::follows).unwrap_or(|_| false);
            parts.collector = Some(Box::new(Walker { follows }));
            let slip = order.weakening.and_then(Weakening::slip);
            parts.agent = Some(Box::new(ReferenceTools { decoys: setup.decoys.clone(), slip }));
        }
        parts.pinning = Some(Pinning::Spoilable(self.pin.digest.clone(), second));
        parts.canary_image = self.engine().map(|_| (self.image.clone(), self.pin.clone()));
        Ok(parts)
    }

    /// The executor checks the image before each start.
    async fn images(&self, _: SeenImage) -> Vec<String> {
        vec![self.image.digest().into()]
    }

    fn gaps(&self) -> &[Gap] {
        &self.gaps
    }
}
