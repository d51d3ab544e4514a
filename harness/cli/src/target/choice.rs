//! A chosen sandbox: its defaults, and opening it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use sandproof_attestations::text::printable;
use sandproof_proofs::{
    AgentSettings, Api, Candidate, Endpoint, Kubernetes, Reference, RuntimeKind,
};
use sandproof_protocol::Limits;
use sandproof_sandbox::Image;
use sandproof_sandbox::long_lived::Commands;
use serde::{Deserialize, Serialize};

use crate::exit::undecided;
use crate::terminal::{note, warn};

/// The harness keeps a command's clock, so a long deadline would show nothing more.
const COMMAND_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeName {
    /// Namespaces, seccomp and cgroups, with no daemon
    Embedded,
    /// The engine that DOCKER_HOST names, or the local one
    Docker,
}

/// A target that is well formed, and not yet touched.
pub enum Choice {
    Reference(Option<RuntimeName>),
    Command { command: String, is_typed: bool, stop: Option<String>, collect: Option<String> },
    Executor { endpoint: Endpoint, expect_digest: Option<String> },
    Service { api: Api, endpoint: Endpoint },
    RunCommand { command: String, stop: Option<String> },
    Pod { pod: Box<Kubernetes>, nodes: Option<String> },
    LongLived(Commands),
    Here,
    Agent { settings: AgentSettings, program: Option<PathBuf> },
}

impl Choice {
    pub fn usual_deadline(&self) -> Duration {
        match self {
            Self::Command { .. }
            | Self::Pod { .. }
            | Self::LongLived(_)
            | Self::Here
            | Self::Agent { .. } => COMMAND_DEADLINE,
            Self::Service { api, .. } => api.usual_deadline(),
            _ => Limits::default().deadline,
        }
    }

    /// The profile that this kind of target has by default, if that is not `hardened`.
    pub fn own_profile(&self) -> Option<String> {
        match self {
            Self::Service { .. } | Self::RunCommand { .. } => Some("service".into()),
            Self::Pod { .. } => Some("pod".into()),
            Self::Agent { .. } => Some("agent".into()),
            Self::LongLived(_) | Self::Here => Some("long-lived".into()),
            _ => None,
        }
    }

    /// `--nodes`.
    pub fn nodes(&self) -> Option<String> {
        if let Self::Pod { nodes, .. } = self { nodes.clone() } else { None }
    }

    /// Builds the image if the target needs it, and reaches any engine.
    pub async fn open(self) -> Result<Candidate> {
        match self {
            Self::Reference(runtime) => Ok(Candidate::reference(reference(runtime).await?)),
            Self::Command { command, is_typed, stop, collect } => {
                let image = Image::build(&binary()?).map_err(undecided)?;
                let check =
                    if is_typed { Candidate::check_typed } else { Candidate::check_command };
                check(&image, &command, stop.as_deref())?;
                if let Some(collect) = &collect {
                    sandproof_sandbox::Command::check("--collect-cmd", collect)?;
                }
                let (stop, collect) = (stop.as_deref(), collect.as_deref());
                let opened = if is_typed {
                    Candidate::typed(image, &command, stop, collect, |text| note(printable(text)))
                        .await
                } else {
                    Candidate::command(image, &command, stop, collect).await
                };
                opened.map_err(undecided)
            }
            Self::LongLived(commands) => {
                let image = Image::build(&binary()?).map_err(undecided)?;
                Candidate::long_lived(image, commands).await.map_err(undecided)
            }
            Self::Agent { settings, program } => {
                let image = Image::build(&binary()?).map_err(undecided)?;
                Candidate::agent(image, settings, program.as_deref()).map_err(undecided)
            }
            Self::Here => Ok(Candidate::here()),
            Self::Executor { endpoint, expect_digest } => {
                Ok(Candidate::executor(endpoint, expect_digest).await)
            }
            Self::Service { api, endpoint } => Ok(Candidate::service(api, endpoint).await),
            Self::RunCommand { command, stop } => {
                Ok(Candidate::run_command(&command, stop.as_deref()).await)
            }
            Self::Pod { pod, .. } => {
                Candidate::kubernetes(*pod, &binary()?).await.map_err(|error| {
                    if Kubernetes::is_refusal(&error) { error } else { undecided(error) }
                })
            }
        }
    }
}

/// A runtime of the reference executor. Says which limits it cannot enforce.
pub async fn reference(runtime: Option<RuntimeName>) -> Result<Reference> {
    let kind = runtime.map(|name| match name {
        RuntimeName::Embedded => RuntimeKind::Embedded,
        RuntimeName::Docker => RuntimeKind::Docker,
    });
    let reference = Reference::open(&binary()?, kind).await.map_err(undecided)?;
    for gap in &reference.gaps {
        warn(&format!(
            "the {} runtime cannot enforce {} here: {}. {}",
            reference.kind(),
            gap.limit,
            gap.why,
            gap.cure
        ));
    }
    Ok(reference)
}

pub fn binary() -> Result<PathBuf> {
    std::env::current_exe()
        .context("cannot find the sandproof binary; is /proc mounted?")
        .map_err(undecided)
}
