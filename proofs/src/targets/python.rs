//! The reference for posted source: the host's Python in the embedded runtime, one sandbox for each program.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_executor::Settings;
use sandproof_protocol::Failure;
use sandproof_sandbox::{Bind, Docker, Embedded, Image, Runtime, Sandbox, Spec, Tuning, Verified};

use super::kind::{Kind, Order, Sighting};
use super::weakening::{StandIn, find_weakening};
use crate::channel::Way;
use crate::channel::posted::{Piped, Poster, Starter};
use crate::rig::{Ground, Parts};

pub(super) const PYTHON: &str = "/usr/bin/python3";

pub(super) struct Python {
    pub runtime: Embedded,
    pub image: Image,
}

struct Starts {
    runtime: Embedded,
    image: Verified,
    spec: Spec,
}

#[async_trait]
impl Starter for Starts {
    async fn start(&self) -> Result<Sandbox, Failure> {
        self.runtime.start(&self.image, &self.spec).await
    }
}

#[async_trait(?Send)]
impl Kind for Python {
    fn record(&self) -> run::Target {
        run::Target::new(TargetKind::Service, None, None, None)
    }

    fn engine(&self) -> Option<&Docker> {
        None
    }

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, ground: &Ground) -> anyhow::Result<Parts> {
        let limits = order.expected.limits;
        let mut settings = Settings::strict(limits, self.image.pin());
        if let Some(StandIn::Python(like)) = order.weakening.and_then(|it| it.stand_in()) {
            find_weakening(like)?.alter_settings(&mut settings, &ground.decoys);
        }
        let Settings { mut spec, limits: enforced, .. } = settings;
        let folders = ["/usr", "/lib", "/lib64"].into_iter().filter(|it| Path::new(it).exists());
        spec.binds.extend(folders.map(|it| Bind { host: it.into(), inside: it.into() }));
        let mut tuning = Tuning::default();
        let start = "print(flush=True); exec(open(0).read())";
        tuning.program = Some([PYTHON, "-c", start].map(Into::into).into());
        let runtime = self.runtime.clone().tuned(tuning);
        let image = runtime.verify(&self.image.pin()).await?;
        let piped = Piped {
            starter: Arc::new(Starts { runtime, image, spec }),
            deadline: enforced.deadline,
            keeps_clock: true,
            most_bytes: enforced.output,
            tasks: ground.ledger.tasks.clone(),
        };
        let mut parts = Parts::bare(Way::Posted(Poster::new(piped, limits.deadline).into()));
        parts.habits.is_concurrent = true;
        Ok(parts)
    }

    async fn images(&self, _: Sighting) -> Vec<String> {
        Vec::new()
    }
}
