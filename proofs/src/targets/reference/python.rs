//! The reference for posted source: the host's Python in the embedded runtime, one sandbox for each program.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_executor::Settings;
use sandproof_protocol::Failure;
use sandproof_sandbox::{Bind, Embedded, Image, Layer, Runtime, Sandbox, Spec, Tuning, Verified};

use crate::probe::Way;
use crate::probe::posted::{Piped, Poster, Starter};
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Parts, Setup};
use crate::targets::kind::{Kind, Order};
use crate::weakening::{Neglected, Weakening};

pub(crate) const PYTHON: &str = "/usr/bin/python3";

/// The folders that it may take its files from.
pub(crate) const FOLDERS: [&str; 3] = ["/usr", "/lib", "/lib64"];

/// The program and its libraries. A search of all of /usr would take longer than a calibration has.
fn files() -> io::Result<Vec<PathBuf>> {
    let mut files = vec![PYTHON.into()];
    for folder in ["/lib", "/usr/lib"] {
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let is_pythons = name.starts_with("python3.") && folder == "/usr/lib";
            if is_pythons || name.ends_with("-linux-gnu") || name.starts_with("ld-") {
                files.push(Path::new(folder).join(name));
            }
        }
    }
    Ok(files
        .into_iter()
        .chain(["/lib64", "/usr/lib64"].map(PathBuf::from))
        .filter(|path| path.exists())
        .collect())
}

pub(crate) struct Python {
    pub runtime: Embedded,
    pub image: Image,
    /// The weakening of the reference executor whose settings it gets.
    pub like: Option<&'static Weakening>,
}

struct Starts {
    runtime: Arc<dyn Runtime>,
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

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let limits = order.expected.limits;
        let mut settings = Settings::strict(limits, self.image.pin());
        if let Some(like) = self.like {
            like.alter_settings(&mut settings, &setup.decoys);
        }
        let Settings { spec, limits: enforced, .. } = settings;
        let start = "print(flush=True); exec(open(0).read())";
        let mut tuning = Tuning {
            program: Some([PYTHON, "-c", start].map(Into::into).into()),
            ..Tuning::default()
        };
        tuning.layers.extend(
            files()?
                .into_iter()
                .map(|path| Layer::ReadOnly(Bind { host: path.clone(), inside: path })),
        );
        if let Some(like) = self.like {
            like.plant(&setup.decoys)?;
            like.alter_tuning(&mut tuning, &spec, &setup.decoys);
        }
        let mut runtime: Arc<dyn Runtime> = Arc::new(self.runtime.clone().tuned(tuning));
        if let Some(like) = self.like {
            runtime = like.wrap_runtime(runtime, &limits, &Neglected::default(), &setup.decoys);
        }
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
}
