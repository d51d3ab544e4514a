//! `--run-cmd`: the user's command, which runs the Python on its stdin.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_protocol::Failure;
use sandproof_sandbox::{Adapter, Docker, Sandbox};

use super::kind::{Kind, Order};
use super::lines::launchers::has_no_clock;
use super::stage::listen;
use crate::decoys::{Decoys, Made};
use crate::probe::Way;
use crate::probe::posted::{Piped, Poster, Starter};
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Parts, SEARCH_DEADLINE, Setup, longest_reply};

pub(super) struct RunCommand {
    pub command: String,
    pub stop: Option<String>,
    /// The engine that the command may use.
    pub engine: Option<Docker>,
}

struct Starts {
    adapter: Adapter,
    /// What the name of each sandbox begins with.
    prefix: String,
    started: AtomicU32,
    decoys: Decoys,
    variables: Vec<(String, String)>,
}

#[async_trait]
impl Starter for Starts {
    async fn start(&self) -> Result<Sandbox, Failure> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let (name, decoys) = (format!("{}{number}", self.prefix), self.decoys.clone());
        let mut sandbox = self.adapter.start(name.clone(), &self.variables)?;
        sandbox.stdout =
            Box::new(listen(sandbox.stdout, move |word| decoys.note_said(&word, &name)));
        Ok(sandbox)
    }
}

#[async_trait(?Send)]
impl Kind for RunCommand {
    fn record(&self) -> run::Target {
        run::Target::new(TargetKind::RunCmd, Some(self.command.clone()), self.stop.clone(), None)
    }

    fn platform(&self) -> Platform {
        let stops_when_dropped = self.stop.is_some() && has_no_clock(&self.command);
        Platform::supervised(SupervisorTraits {
            stops_when_dropped,
            ..SupervisorTraits::of_service()
        })
    }

    fn engine(&self) -> Option<&Docker> {
        self.engine.as_ref()
    }

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let (limits, prefix) =
            (&order.expected.limits, format!("{}-", sandproof_sandbox::unique_name()));
        setup.ledger.enter(Made::ContainersNamed(prefix.clone()));
        let starter = Arc::new(Starts {
            adapter: Adapter::new(&self.command, self.stop.as_deref())?.on(setup.uplink())?,
            prefix: prefix.clone(),
            started: AtomicU32::new(0),
            decoys: setup.decoys.clone(),
            variables: setup.decoys.variables_for(&self.command, &order.expected.terms.allow.env),
        });
        let way = |deadline| {
            let piped = Piped {
                starter: starter.clone(),
                deadline,
                keeps_clock: self.stop.is_some(),
                most_bytes: longest_reply(limits),
                tasks: setup.ledger.tasks.clone(),
            };
            Way::Posted(Poster::new(piped, deadline).into())
        };
        Ok(Parts {
            unhurried: self.stop.is_some().then(|| way(SEARCH_DEADLINE.max(limits.deadline))),
            canary_binary: Some(order.binary.into()),
            aliases: vec![(prefix, "{name}")],
            ..Parts::bare(way(limits.deadline))
        })
    }

    fn command_line(&self) -> &str {
        &self.command
    }
}
