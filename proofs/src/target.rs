//! What is put to the proof.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use sandproof_attestations::record::{self, TargetKind};
use sandproof_protocol::Limits;
use sandproof_sandbox::{Command, Docker, Embedded, Gap, Image, Pin, Runtime, Spec};
use serde::{Deserialize, Serialize};

use crate::client::Endpoint;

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
pub struct Reference {
    /// The image.
    pub image: Image,
    /// How the runtime knows the image.
    pub pin: Pin,
    /// The limits that it cannot enforce on this host.
    pub gaps: Vec<Gap>,
    backend: Backend,
}

enum Backend {
    Embedded(Arc<Embedded>),
    Docker(Docker),
}

impl Reference {
    /// Builds the image from `binary`, and sets up the runtime asked for, or else the best here.
    pub async fn open(binary: &Path, kind: Option<RuntimeKind>) -> anyhow::Result<Self> {
        let image = Image::build(binary)?;
        match kind {
            Some(RuntimeKind::Embedded) => Self::embedded(binary, image),
            Some(RuntimeKind::Docker) => Self::docker(Docker::connect().await?, image).await,
            None => match Self::embedded(binary, image.clone()) {
                Ok(embedded) if embedded.gaps.is_empty() => Ok(embedded),
                embedded => match (Docker::connect().await, embedded) {
                    (Ok(engine), _) => Self::docker(engine, image).await,
                    (Err(_), Ok(embedded)) => Ok(embedded),
                    (Err(docker), Err(embedded)) => {
                        bail!("no runtime is usable here. Embedded: {embedded:#}. Docker: {docker}")
                    }
                },
            },
        }
    }

    fn embedded(binary: &Path, image: Image) -> anyhow::Result<Self> {
        let runtime = Embedded::new(binary)?;
        runtime.adopt(&image);
        let (pin, gaps) = (image.pin(), runtime.gaps());
        Ok(Self { image, pin, gaps, backend: Backend::Embedded(Arc::new(runtime)) })
    }

    async fn docker(engine: Docker, image: Image) -> anyhow::Result<Self> {
        let (pin, gaps) = (engine.load(&image).await?, engine.gaps().await);
        Ok(Self { image, pin, gaps, backend: Backend::Docker(engine) })
    }

    /// Which runtime it is.
    pub fn kind(&self) -> TargetKind {
        match self.backend {
            Backend::Embedded(_) => TargetKind::Embedded,
            Backend::Docker(_) => TargetKind::Docker,
        }
    }

    /// What starts its sandboxes.
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        match &self.backend {
            Backend::Embedded(runtime) => runtime.clone(),
            Backend::Docker(engine) => Arc::new(engine.clone()),
        }
    }

    /// Why it cannot express a weakening, if it cannot.
    pub fn unsupported(&self, weakening: &crate::Weakening) -> Option<String> {
        let mut spec = Spec::strict(&Limits::default());
        weakening.alter_spec(&mut spec, &crate::stage::Decoys::imagined());
        match &self.backend {
            Backend::Embedded(runtime) => runtime.unsupported(&spec),
            Backend::Docker(engine) => engine.unsupported(&spec),
        }
    }
}

/// A sandbox, or an executor with its sandboxes.
pub enum Target {
    /// Our own executor.
    Reference(Reference),
    /// The user's command line, under our supervisor.
    Command {
        /// `--sandbox-cmd` as typed.
        command: String,
        /// `--stop-cmd` as typed.
        stop: Option<String>,
        /// Our image, which holds the guest.
        image: Image,
        /// The engine that the command may use, and our image in it if that was asked for.
        engine: Option<(Docker, Option<Pin>)>,
    },
    /// The user's executor.
    Executor {
        /// Where it listens.
        endpoint: Endpoint,
        /// The image that it must report.
        expect_digest: Option<String>,
        /// This host's engine, in which its containers may be seen.
        engine: Option<Docker>,
    },
}

impl Target {
    /// Checks a command line without running it.
    pub fn check_command(image: &Image, command: &str, stop: Option<&str>) -> anyhow::Result<()> {
        Command::new(command, stop, image, Some(String::new()))?;
        Ok(())
    }

    /// A command line, with our image loaded into the engine if the line names `{image}`.
    pub async fn command(image: Image, command: &str, stop: Option<&str>) -> anyhow::Result<Self> {
        let engine = if Command::needs_engine(command) {
            let engine = Docker::connect().await.context("{image} needs an engine to load into")?;
            let pin = engine.load(&image).await?;
            Some((engine, Some(pin)))
        } else if crate::Tool::of(command) == crate::Tool::Docker {
            Docker::connect().await.ok().map(|engine| (engine, None))
        } else {
            None
        };
        Ok(Self::Command { command: command.into(), stop: stop.map(Into::into), image, engine })
    }

    /// An executor over HTTP.
    pub async fn executor(endpoint: Endpoint, expect_digest: Option<String>) -> Self {
        Self::Executor { endpoint, expect_digest, engine: Docker::connect().await.ok() }
    }

    /// What kind it is.
    pub fn kind(&self) -> TargetKind {
        match self {
            Self::Reference(reference) => reference.kind(),
            Self::Command { .. } => TargetKind::Command,
            Self::Executor { .. } => TargetKind::Executor,
        }
    }

    /// How an attestation names it, before any image has been seen.
    pub fn record(&self) -> record::Target {
        let (command, stop, url) = match self {
            Self::Reference(_) => (None, None, None),
            Self::Command { command, stop, .. } => (Some(command.clone()), stop.clone(), None),
            Self::Executor { endpoint, .. } => (None, None, Some(endpoint.typed().to_owned())),
        };
        record::Target::new(self.kind(), command, stop, url)
    }

    /// Removes what dead supervisors left. Never while a lab is open: that may be its evidence.
    pub(crate) async fn sweep(&self) {
        match (self, self.loaded_image()) {
            (Self::Reference(reference), _) => reference.runtime().sweep().await,
            (_, Some((engine, ..))) => engine.sweep().await,
            _ => {}
        }
    }

    /// The engine in which its containers can be looked up.
    pub(crate) fn engine(&self) -> Option<&Docker> {
        match self {
            Self::Reference(Reference { backend: Backend::Docker(engine), .. }) => Some(engine),
            Self::Reference(_) => None,
            Self::Command { engine, .. } => engine.as_ref().map(|(engine, _)| engine),
            Self::Executor { engine, .. } => engine.as_ref(),
        }
    }

    /// Our image in the engine that runs its sandboxes.
    pub(crate) fn loaded_image(&self) -> Option<(&Docker, &Image, &Pin)> {
        match self {
            Self::Reference(Reference { backend: Backend::Docker(engine), image, pin, .. })
            | Self::Command { engine: Some((engine, Some(pin))), image, .. } => {
                Some((engine, image, pin))
            }
            _ => None,
        }
    }
}
