//! One run from start to end: build a rig, check that it works, prove, and clear up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::bail;
use sandproof_attestations::is_sha256;
use sandproof_attestations::run::{Host, Run, Terms};
use sandproof_plugins as plugins;
use tokio_util::sync::CancellationToken;

use crate::catalogue::Selection;
use crate::contact::first_contact;
use crate::custom::CustomProof;
use crate::rig::{Expected, Ground, Ledger, Rig};
use crate::scheduler::{Notice, Progress, Schedule};
use crate::suites::CATALOGUE;
use crate::targets::weakening::Weakening;
use crate::targets::{Kind, Order};

/// What is joined to each of our plugins.
const COMMON: [plugins::Plugin; 3] = [plugins::PRELUDE, plugins::KIT, plugins::VIEWS];

/// The run was cancelled, and has been cleared up.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; everything that the run started has been removed")]
pub struct Interrupted;

/// What to prove, and against which terms.
pub struct Prover {
    /// The sandproof binary, which is started again to host the executor.
    pub binary: PathBuf,
    /// What is promised. The reference executor enforces the limits, and any other is held to them.
    pub terms: Terms,
    /// Which proofs to run.
    pub selection: Selection,
    /// The user's own proofs.
    pub custom: Vec<CustomProof>,
    /// A protection of the reference executor to switch off.
    pub weakening: Option<&'static Weakening>,
    /// How many proofs work at once.
    pub jobs: usize,
    /// How many sandboxes the reference executor starts ahead.
    pub pool: usize,
    /// Ends the run early, with [`Interrupted`].
    pub cancel: CancellationToken,
}

/// What [`Prover::prove`] found.
pub struct Proved {
    /// The record of the run.
    pub run: Run,
    /// Each digest by which the image that ran is known, for the subjects of its attestation.
    pub images: Vec<String>,
}

impl Prover {
    /// The profile `container`, at the default limits.
    pub fn new(binary: PathBuf) -> Self {
        Self {
            binary,
            terms: Terms::default(),
            selection: Selection::default(),
            custom: Vec::new(),
            weakening: None,
            jobs: 4,
            pool: 2,
            cancel: CancellationToken::new(),
        }
    }

    /// Runs the proofs in this process.
    pub(crate) async fn prove_here(
        &self,
        target: &dyn Kind,
        progress: Progress<'_>,
    ) -> anyhow::Result<Proved> {
        let started_at = jiff::Timestamp::now();
        let expected = Expected { pod: target.pod().cloned(), ..Expected::new(&self.terms) };
        let (pool, weakening) = (self.pool, self.weakening);
        let order = Order { binary: &self.binary, expected: &expected, pool, weakening };
        let examine = async |rig: &Rig<'_>| {
            let images = target.images(first_contact(rig).await?).await;
            anyhow::Ok((images, self.schedule().run(rig, target, progress).await))
        };
        target.sweep().await;
        let examined = self.with_rig(target, &order, progress, examine).await;
        target.sweep().await;
        let (nonce, examined) = examined?;
        let (mut images, proofs) = examined?;
        images.retain(|digest| is_sha256(digest));

        let system = rustix::system::uname();
        let mut host =
            Host::new(system.release().to_string_lossy(), system.machine().to_string_lossy());
        host.cgroup_version = sandproof_sandbox::cgroup_version();
        let engine = target.engine().filter(|_| target.runs_on_engine());
        host.engine = engine.map(|engine| engine.describe().into());
        let mut run = Run::new(started_at, nonce, target.record(), self.terms.clone(), host);
        run.finished_at = jiff::Timestamp::now();
        run.target.image = images.first().cloned();
        run.weakening = weakening.map(|weakening| weakening.name.into());
        (run.plugins, run.proofs) = (self.plugin_sources(), proofs);
        if run.target.kind.takes_source() {
            run.plugins =
                plugins::PYTHON.iter().map(|it| (it.name.into(), it.text.into())).collect();
        } else if run.target.pod.is_some() {
            // A fleet has a run for each node, so each holds only what it sent.
            let ran =
                run.proofs.iter().filter(|it| !it.evidence.is_empty()).flat_map(|it| &it.plugins);
            let sent = Vec::from_iter(ran.map(String::as_str).chain(COMMON.map(|it| it.name)));
            run.plugins.retain(|name, _| sent.contains(&name.as_str()));
        }
        // A proof that did not run names plugins which this run may not hold.
        let is_held = |name: &String| run.plugins.contains_key(name);
        run.proofs.iter_mut().for_each(|proof| proof.plugins.retain(is_held));
        Ok(Proved { run, images })
    }

    pub(crate) fn schedule(&self) -> Schedule<'_> {
        Schedule { selection: &self.selection, custom: &self.custom, jobs: self.jobs }
    }

    /// The source of every plugin that a run may use, by the name that the record gives it.
    pub fn plugin_sources(&self) -> BTreeMap<String, String> {
        let built_in = CATALOGUE
            .iter()
            .flat_map(|proof| proof.plugins)
            .chain(&COMMON)
            .chain(&[plugins::TOGETHER]);
        let custom = self.custom.iter().map(|proof| (proof.plugin_name(), proof.source.clone()));
        built_in.map(|plugin| (plugin.name.into(), plugin.text.into())).chain(custom).collect()
    }

    /// Does some work on a fresh rig, and clears up whether or not it is cancelled. Returns the
    /// rig's nonce beside the work's result.
    pub(crate) async fn with_rig<T>(
        &self,
        target: &dyn Kind,
        order: &Order<'_>,
        progress: Progress<'_>,
        work: impl AsyncFnOnce(&Rig<'_>) -> T,
    ) -> anyhow::Result<(String, T)> {
        let ledger = Ledger::new(target.engine().cloned(), target.is_staged());
        let ground = Ground::prepare(ledger, order.expected)?;
        let done = self.cancel.run_until_cancelled(async {
            let parts = target.build(order, &ground).await?;
            anyhow::Ok(work(&Rig::new(&ground, parts, order.expected.clone(), self.jobs)?).await)
        });
        let done = done.await;
        let left = ground.ledger.clear().await;
        left.iter().for_each(|what| progress(Notice::NotRemoved(what)));
        Ok((ground.nonce.clone(), ending(done, &left)?))
    }
}

/// The result of work that may have been cancelled, and of which these things are left.
pub(crate) fn ending<T>(done: Option<anyhow::Result<T>>, left: &[String]) -> anyhow::Result<T> {
    match done {
        Some(done) => done,
        None if left.is_empty() => bail!(Interrupted),
        None => bail!("interrupted, and not removed: {}", left.join("; ")),
    }
}
