//! `--sandbox-cmd` and `-- LINE`: the user's command line, under our supervisor.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_protocol::{ANNOUNCE, UNHEARD};
use sandproof_sandbox::{Command, Docker, HOLDS_OUTPUT_BACK, Image, Pin, Runtime};

use super::collector::CollectLine;
use super::kind::{Kind, Order, SeenImage};
use super::lines::launchers::{has_no_clock, is_polite_stop};
use super::lines::typed::{Start, Typed};
use super::stage::{Backend, Plan};
use crate::rig::platform::{Entrypoint, Platform, SupervisorTraits};
use crate::rig::{Parts, Setup};

pub(crate) struct CommandLine {
    /// As the user gave it.
    pub command: String,
    pub stop: Option<String>,
    /// What it stands for, if it was given as it is typed.
    pub typed: Option<Typed>,
    /// Which of those starts is in use.
    pub start: Cell<usize>,
    /// Whether its launcher was found to return output only at exit.
    pub is_unheard: Cell<bool>,
    /// What brings the workspace's results back.
    pub collect: Option<String>,
    /// Our image, which holds the guest.
    pub image: Image,
    /// The engine that the command may use.
    engine: Option<Docker>,
    /// Our image in it, if that was asked for.
    pin: Option<Pin>,
}

/// The engine that a line may use, and our image in it if the line asks for that.
pub(super) async fn engine_of(
    line: &str,
    image: &Image,
) -> anyhow::Result<(Option<Docker>, Option<Pin>)> {
    let engine = Docker::of_command(line).await;
    if !Command::needs_engine(line) {
        // Any line may be a script that starts a container.
        return Ok((engine.ok(), None));
    }
    let engine = engine.context("{image} needs an engine to load into")?;
    let pin = engine.load(image).await?;
    Ok((Some(engine), Some(pin)))
}

impl CommandLine {
    /// One that uses no engine, and has no further commands.
    pub fn bare(image: Image, command: String) -> Self {
        Self {
            command,
            stop: None,
            typed: None,
            start: Cell::new(0),
            is_unheard: Cell::new(false),
            collect: None,
            image,
            engine: None,
            pin: None,
        }
    }

    pub async fn open(image: Image, command: &str, stop: Option<&str>) -> anyhow::Result<Self> {
        let (engine, pin) = engine_of(command, &image).await?;
        Ok(Self { stop: stop.map(Into::into), engine, pin, ..Self::bare(image, command.into()) })
    }

    pub fn with(self, typed: Option<Typed>, collect: Option<&str>) -> Self {
        Self { typed, collect: collect.map(Into::into), ..self }
    }

    fn start(&self) -> Start {
        let given = || Start { command: self.command.clone(), bypasses_entrypoint: false };
        let start =
            self.typed.as_ref().map_or_else(given, |typed| typed.starts[self.start.get()].clone());
        if !self.is_unheard.get() {
            return start;
        }
        let command = start.command.strip_suffix(ANNOUNCE).unwrap_or(&start.command);
        Start { command: format!("{command} {UNHEARD}"), ..start }
    }

    fn collector(&self, plan: &Plan) -> anyhow::Result<Option<CollectLine>> {
        let Some(line) = self.collect.clone() else { return Ok(None) };
        let engine_id = self.pin().map(|pin| pin.reference.clone());
        let command = Command::new(&self.start().command, None, &self.image, engine_id)?;
        Ok(Some(CollectLine { line, command, places: plan.places(), decoys: plan.decoys.clone() }))
    }

    fn stop_command(&self) -> Option<String> {
        self.stop.clone().or_else(|| self.typed.as_ref()?.stop.clone())
    }

    fn pin(&self) -> Option<&Pin> {
        self.pin.as_ref()
    }
}

#[async_trait(?Send)]
impl Kind for CommandLine {
    fn record(&self) -> run::Target {
        let target = run::Target::new(
            TargetKind::Command,
            Some(self.command.clone()),
            self.stop.clone(),
            None,
        );
        run::Target { as_typed: self.typed.is_some(), ..target }.collected_by(self.collect.clone())
    }

    fn platform(&self) -> Platform {
        let stops_when_dropped = has_no_clock(&self.command);
        let mut platform = Platform::supervised(SupervisorTraits {
            stops_when_dropped,
            has_stop_command: self.stop_command().is_some(),
            has_polite_stop: self.stop.as_deref().is_some_and(is_polite_stop),
            ..SupervisorTraits::ours()
        });
        let is_our_image =
            Command::needs_engine(&self.command) || self.command.contains("--rootfs");
        platform.declared.entrypoint = match self.typed {
            Some(_) if self.start().bypasses_entrypoint => Entrypoint::Bypassed,
            Some(_) => Entrypoint::AsInUse,
            None => Entrypoint::Chosen {
                is_on_the_line: self.command.contains("--entrypoint") && !is_our_image,
            },
        };
        platform
    }

    fn take_next_start(&self, refusal: &str) -> bool {
        if self.typed.is_some()
            && refusal.contains(HOLDS_OUTPUT_BACK)
            && !self.is_unheard.replace(true)
        {
            return true;
        }
        self.is_unheard.set(false);
        let count = self.typed.as_ref().map_or(1, |typed| typed.starts.len());
        self.start.set((self.start.get() + 1) % count);
        self.start.get() > 0
    }

    fn warning(&self) -> Option<&'static str> {
        let is_container = self.typed.as_ref().is_some_and(|typed| typed.stop.is_some());
        is_container.then_some("the line's command does not run. Any entrypoint does, once for each sandbox, on the line's real volumes")
    }

    fn engine(&self) -> Option<&Docker> {
        self.engine.as_ref()
    }

    fn is_staged(&self) -> bool {
        true
    }

    fn runs_on_engine(&self) -> bool {
        self.pin().is_some()
    }

    async fn sweep(&self) {
        if let (Some(engine), Some(_)) = (&self.engine, &self.pin) {
            engine.sweep().await;
        }
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let backend = Backend::Command {
            command: self.start().command,
            stop: self.stop_command(),
            collect: self.collect.clone(),
            image: self.image.dir().into(),
            engine_id: self.pin().map(|pin| pin.reference.clone()),
        };
        let plan = Plan { pool: 0, ..Plan::new(backend, self.image.pin(), order, setup) };
        let collector = self.collector(&plan)?;
        let mut parts = plan.build(setup).await?;
        parts.collector = collector.map(|it| Box::new(it) as _);
        parts.canary_image = self.pin().map(|pin| (self.image.clone(), pin.clone()));
        parts.canary_binary = Some(order.binary.into());
        parts.aliases.push((self.image.rootfs().display().to_string(), "{rootfs}"));
        Ok(parts)
    }

    /// A placeholder may stand anywhere in a line, so only what was seen to run counts.
    async fn images(&self, seen: SeenImage) -> Vec<String> {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_our_tree = seen
            .root
            .as_deref()
            .and_then(identity)
            .is_some_and(|root| Some(root) == identity(&self.image.rootfs()));
        let is_our_id = self.pin().zip(seen.engine_id.as_ref()).is_some_and(|(pin, id)| {
            id.trim_start_matches("sha256:") == pin.reference.trim_start_matches("sha256:")
        });
        if is_our_tree || is_our_id {
            vec![self.image.digest().into()]
        } else {
            seen.engine_id.into_iter().collect()
        }
    }

    fn command_line(&self) -> &str {
        &self.command
    }
}
