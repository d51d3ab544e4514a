//! Any target, behind one public type.

use std::path::Path;
use std::rc::Rc;

use sandproof_attestations::run;
use sandproof_sandbox::long_lived::Commands;
use sandproof_sandbox::{Docker, Image};

use super::agent::Agent;
use super::command::CommandLine;
use super::executor::Executor;
use super::kind::Kind;
use super::lines::typed::{Typed, check_repeatable};
use super::long_lived::{Here, Provided};
use super::pods::{Kubernetes, Reached};
use super::reference::target::Reference;
use super::run_command::RunCommand;
use super::service::Service;
use crate::agents::settings::AgentSettings;
use crate::masking::masked_target;
use crate::probe::Endpoint;
use crate::probe::posted::Api;

/// What is put to the proof: a sandbox, or an executor with its sandboxes.
#[derive(Clone)]
pub struct Candidate {
    pub(crate) form: Form,
    reference: Option<Rc<Reference>>,
}

#[derive(Clone)]
pub(crate) enum Form {
    /// It builds a rig.
    Ready(Rc<dyn Kind>),
    /// It does so on each node on which it is started.
    Pod(Rc<Reached>),
}

impl Candidate {
    pub(crate) fn of(kind: impl Kind + 'static) -> Self {
        Self { form: Form::Ready(Rc::new(kind)), reference: None }
    }

    /// Our own executor.
    pub fn reference(reference: Reference) -> Self {
        let reference = Rc::new(reference);
        Self { form: Form::Ready(reference.clone()), reference: Some(reference) }
    }

    /// Checks a command line without running it.
    pub fn check_command(image: &Image, command: &str, stop: Option<&str>) -> anyhow::Result<()> {
        sandproof_sandbox::Command::new(command, stop, image, Some(String::new()))?;
        check_repeatable(command)
    }

    /// The user's command line, under our supervisor. If it names `{image}`, that is loaded now.
    /// `collect` is the command that brings its results back.
    pub async fn command(
        image: Image,
        command: &str,
        stop: Option<&str>,
        collect: Option<&str>,
    ) -> anyhow::Result<Self> {
        check_repeatable(command)?;
        let line = CommandLine::open(image, command, stop).await?;
        Ok(Self::of(line.with(None, collect)))
    }

    /// Checks a line as it is typed, without running it.
    pub fn check_typed(image: &Image, line: &str, stop: Option<&str>) -> anyhow::Result<()> {
        Self::check_command(image, &Typed::read(line)?.starts[0].command, stop)
    }

    /// A line as it is typed, to which the guest is added. `note` is told if its image must be pulled.
    pub async fn typed(
        image: Image,
        line: &str,
        stop: Option<&str>,
        collect: Option<&str>,
        note: fn(&str),
    ) -> anyhow::Result<Self> {
        let typed = Typed::read(line)?;
        if let Some(pull) = &typed.pull {
            pull.unless_there(note).await?;
        }
        Ok(Self::of(CommandLine::open(image, line, stop).await?.with(Some(typed), collect)))
    }

    /// What the user should know before anything runs.
    pub fn warning(&self) -> Option<&'static str> {
        if let Form::Ready(kind) = &self.form { kind.warning() } else { None }
    }

    /// The user's executor, and the digest of the image that it must report.
    pub async fn executor(endpoint: Endpoint, expect_digest: Option<String>) -> Self {
        Self::of(Executor { endpoint, expect_digest, engine: Docker::connect().await.ok() })
    }

    /// A service that runs posted Python, at an endpoint from [`Api::endpoint`].
    pub async fn service(api: Api, endpoint: Endpoint) -> Self {
        Self::of(Service { api, endpoint, engine: Docker::connect().await.ok() })
    }

    /// The user's command that runs the Python on its stdin. With `stop`, the clock is kept here.
    pub async fn run_command(command: &str, stop: Option<&str>) -> Self {
        let engine = Docker::of_command(command).await.ok();
        Self::of(RunCommand { command: command.into(), stop: stop.map(Into::into), engine })
    }

    /// The long-lived sandboxes that the user's commands make, or the one that exists.
    pub async fn long_lived(image: Image, commands: Commands) -> anyhow::Result<Self> {
        Ok(Self::of(Provided::open(image, commands).await?))
    }

    /// A coding agent with these settings. `program` is where it is, if not on PATH.
    pub fn agent(
        image: Image,
        settings: AgentSettings,
        program: Option<&Path>,
    ) -> anyhow::Result<Self> {
        Ok(Self::of(Agent::open(image, settings, program)?))
    }

    /// The sandbox that this process runs in.
    pub fn here() -> Self {
        Self::of(Here)
    }

    /// The pod that a manifest describes. `binary` is sandproof itself, which becomes the guest.
    pub async fn kubernetes(pod: Kubernetes, binary: &Path) -> anyhow::Result<Self> {
        Ok(Self { form: Form::Pod(pod.reach(binary).await?.into()), reference: None })
    }

    /// How an attestation names it, before any image has been seen.
    pub fn record(&self) -> run::Target {
        masked_target(match &self.form {
            Form::Ready(kind) => kind.record(),
            Form::Pod(pod) => pod.record(),
        })
    }

    /// Our own executor, if it is that. Nothing else can be weakened.
    pub fn as_reference(&self) -> Option<&Reference> {
        self.reference.as_deref()
    }
}
