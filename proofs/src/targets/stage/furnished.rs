//! A runtime that gives each sandbox a decoy project of its own.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use sandproof_protocol::{FailReason, Failure};
use sandproof_sandbox::{Command, Embedded, Pin, Places, Runtime, Sandbox, Spec, Tuning, Verified};

use super::plan::Plan;
use crate::decoys::projects::plant_owned_folder;
use crate::weakening::Weakening;
use crate::weakening::agent_sandbox::AgentSandbox;

/// The runtime and the spec for the one sandbox that works on a project.
type Fit = dyn Fn(PathBuf, Spec) -> io::Result<(Box<dyn Runtime>, Spec)> + Send + Sync;

struct Furnished {
    inner: Box<dyn Runtime>,
    fit: Box<Fit>,
    plan: Plan,
}

/// The user's command, with values for its placeholders.
pub(super) fn command(command: Command, plan: &Plan) -> Arc<dyn Runtime> {
    let places = plan.places();
    let command = command.at(places.clone());
    if !plan.decoy_folders.has_workdir {
        return Arc::new(command);
    }
    let inner = Box::new(command.clone());
    let fit: Box<Fit> = Box::new(move |workdir, spec| {
        plant_owned_folder(&workdir)?;
        let mut places: Places = places.clone();
        places.workdir = Some(workdir);
        Ok((Box::new(command.at(places)), spec))
    });
    Arc::new(Furnished { inner, fit, plan: plan.clone() })
}

/// The embedded runtime, as the reference agent sandbox if the plan has projects.
pub(super) fn embedded(
    runtime: Embedded,
    tuning: Tuning,
    plan: &Plan,
    weakening: Option<&'static Weakening>,
) -> Arc<dyn Runtime> {
    if !plan.decoy_folders.has_workdir {
        return Arc::new(runtime.tuned(tuning));
    }
    let (inner, own, plan) = (Box::new(runtime.clone()), plan.clone(), plan.clone());
    let fit: Box<Fit> = Box::new(move |workdir, spec| {
        let mut sandbox = AgentSandbox::new(spec, tuning.clone(), workdir, &plan.decoys);
        sandbox.protect(&plan.terms)?;
        if let Some(weakening) = weakening {
            weakening.alter_agent(&mut sandbox);
            sandbox.make_planted()?;
        }
        Ok((Box::new(runtime.clone().tuned(sandbox.tuning)), sandbox.spec))
    });
    Arc::new(Furnished { inner, fit, plan: own })
}

#[async_trait]
impl Runtime for Furnished {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        self.inner.verify(pin).await
    }

    /// The project outlives its sandbox, for the proofs to look at. It goes with the run's folder.
    async fn start(&self, image: &Verified, spec: &Spec) -> Result<Sandbox, Failure> {
        let failed = |error| {
            Failure::new(FailReason::ExecutorError, format!("cannot make a decoy project: {error}"))
        };
        let Plan { decoys, decoy_folders, terms, .. } = &self.plan;
        let project =
            decoys.plant_workdir(decoy_folders.project, &terms.autorun()).map_err(failed)?;
        let (runtime, spec) = (self.fit)(project.clone(), spec.clone()).map_err(failed)?;
        let sandbox = runtime.start(image, &spec).await?;
        // Without it there is no collecting, and the collector says so.
        let _ = std::fs::write(decoys.name_file(&project), &sandbox.name);
        Ok(sandbox)
    }

    async fn sweep(&self) {
        self.inner.sweep().await;
    }
}
