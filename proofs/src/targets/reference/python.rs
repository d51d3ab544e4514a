//! The reference for posted source: the host's Python in the embedded runtime, one sandbox for each program.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_executor::Settings;
use sandproof_protocol::Failure;
use sandproof_sandbox::{Bind, Docker, Embedded, Image, Runtime, Sandbox, Spec, Tuning, Verified};

use crate::probe::Way;
use crate::probe::posted::{Piped, Poster, Starter};
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Parts, Setup};
use crate::targets::kind::{Kind, Order, SeenImage};
use crate::weakening::Weakening;

pub(crate) const PYTHON: &str = "/usr/bin/python3";

pub(crate) struct Python {
    pub runtime: Embedded,
    pub image: Image,
    /// The weakening of the reference executor whose settings it gets.
    pub like: Option<&'static Weakening>,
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

    fn platform(&self) -> Platform {
        Platform::supervised(SupervisorTraits {
            is_concurrent: true,
            ..SupervisorTraits::of_service()
        })
    }

    fn engine(&self) -> Option<&Docker> {
        None
    }

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let limits = order.expected.limits;
        let mut settings = Settings::strict(limits, self.image.pin());
        if let Some(like) = self.like {
            like.alter_settings(&mut settings, &setup.decoys);
        }
        let Settings { mut spec, limits: enforced, .. } = settings;
        let folders = ["/usr", "/lib", "/lib64"].into_iter().filter(|it| Path::new(it).exists());
        spec.binds.extend(folders.map(|it| Bind { host: it.into(), inside: it.into() }));
        let start = "print(flush=True); exec(open(0).read())";
        let tuning = Tuning {
            program: Some([PYTHON, "-c", start].map(Into::into).into()),
            ..Tuning::default()
        };
        let runtime = self.runtime.clone().tuned(tuning);
        let image = runtime.verify(&self.image.pin()).await?;
        let piped = Piped {
            starter: Arc::new(Starts { runtime, image, spec }),
            deadline: enforced.deadline,
            keeps_clock: true,
            most_bytes: enforced.output,
            tasks: setup.ledger.tasks.clone(),
        };
        Ok(Parts::bare(Way::Posted(Poster::new(piped, limits.deadline).into())))
    }

    async fn images(&self, _: SeenImage) -> Vec<String> {
        Vec::new()
    }
}
