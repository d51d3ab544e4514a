//! One run from start to end: build a rig, check that it works, prove, and clear up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::bail;
use sandproof_attestations::is_sha256;
use sandproof_attestations::run::{Host, Network, Outcome, Run, Terms};
use sandproof_plugins::{self as plugins, Plugin};
use tokio_util::sync::CancellationToken;

use super::first_contact::first_contact;
use super::scheduler::{Notice, Progress, Schedule};
use super::selection::Selection;
use crate::checks::catalogue::CATALOGUE;
use crate::checks::custom::CustomProof;
use crate::decoys::Ledger;
use crate::outside::Outside;
use crate::rig::Platform;
use crate::rig::recorder::Recorder;
use crate::rig::{Expected, Rig, Setup};
use crate::targets::lines::named_files;
use crate::targets::{Kind, Order};
use crate::weakening::Weakening;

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
    /// A file to which the facts of each proof are added, as lines of JSON.
    pub facts_file: Option<PathBuf>,
    /// The file of the key that will sign the run, which the sandbox must not be able to read.
    pub signing_key: Option<PathBuf>,
    /// The token of the `sandproof canary` that `[network]` names.
    pub canary_token: Option<String>,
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
    /// The profile `hardened`, at the default limits.
    pub fn new(binary: PathBuf) -> Self {
        Self {
            binary,
            terms: Terms::default(),
            selection: Selection::default(),
            custom: Vec::new(),
            weakening: None,
            jobs: 4,
            pool: 2,
            facts_file: None,
            signing_key: None,
            canary_token: None,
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
        let files = named_files::of(&target.record());
        let (pool, weakening) = (self.pool, self.weakening);
        let examine = async |rig: &Rig<'_>| {
            let images = target.images(first_contact(rig).await?).await;
            anyhow::Ok((images, self.schedule().run(rig, target, progress).await))
        };
        let mut refusals = Vec::new();
        let (expected, nonce, (mut images, proofs)) = loop {
            let mut expected = Expected::on(target.platform(), &self.terms);
            expected.platform.declared.names_resolver =
                target.command_line().contains("{resolver}");
            let order = Order { binary: &self.binary, expected: &expected, pool, weakening };
            target.sweep().await;
            let examined = self.with_rig(target, &order, progress, &examine).await;
            target.sweep().await;
            match examined? {
                (nonce, Ok(examined)) => break (expected, nonce, examined),
                (_, Err(refusal)) => refusals.push(format!("{refusal:#}")),
            }
            if !refusals.last().is_some_and(|last| target.take_next_start(last)) {
                refusals.dedup();
                bail!("{}", refusals.join("\nand started another way, "));
            }
        };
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
        run.target.files = files;
        run.weakening = weakening.map(|weakening| weakening.name.into());
        run.proofs = proofs;
        run.plugins = self.plugins_of(&run, &expected.platform);
        // A proof that did not run names plugins which this run may not hold.
        let is_held = |name: &String| run.plugins.contains_key(name);
        run.proofs.iter_mut().for_each(|proof| proof.plugins.retain(is_held));
        Ok(Proved { run, images })
    }

    pub(crate) fn schedule(&self) -> Schedule<'_> {
        Schedule { selection: &self.selection, custom: &self.custom, jobs: self.jobs }
    }

    /// The source of each custom proof, by the name that the record gives it.
    pub fn custom_sources(&self) -> BTreeMap<String, String> {
        self.custom.iter().map(|proof| (proof.plugin_name(), proof.source.clone())).collect()
    }

    /// The files that a run's proofs are made of. Those of a skipped proof count, so that shards can be compared.
    fn plugins_of(&self, run: &Run, platform: &Platform) -> BTreeMap<String, String> {
        let applies =
            |id| run.proof(id).is_some_and(|proof| proof.outcome != Outcome::NotApplicable);
        let has_network = run.terms.network.is_some() || platform.own_network.is_some();
        let used =
            CATALOGUE.iter().filter(|proof| applies(proof.id)).flat_map(|proof| proof.plugins);
        let used = used.filter(|plugin| has_network || **plugin != plugins::TALKS);
        let files: Vec<_> = if run.target.kind.takes_source() {
            used.chain([&plugins::ECHO]).flat_map(Plugin::python_files).collect()
        } else {
            let used = used.chain([&plugins::ECHO, &plugins::TOGETHER]);
            used.flat_map(|plugin| plugin.files(platform.supervisor.backend())).collect()
        };
        let files = files.into_iter().chain([plugins::TABLES_FILE]);
        files
            .map(|file| (file.name.into(), file.text.into()))
            .chain(self.custom_sources())
            .collect()
    }

    /// Sets up what `[network]` needs, which lasts until it is dropped.
    pub(crate) async fn outside(
        &self,
        network: Option<Network>,
        progress: Progress<'_>,
    ) -> anyhow::Result<Option<Rc<Outside>>> {
        let Some(network) = &network else { return Ok(None) };
        let waiting =
            || progress(Notice::Waiting("another run has this host's link to the outside"));
        let opening = Outside::open(network, &self.binary, self.canary_token.as_deref(), &waiting);
        Ok(Some(ending(self.cancel.run_until_cancelled(opening).await, &[])?.into()))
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
        let outside = if target.brings_outside() {
            None
        } else {
            self.outside(order.expected.network(), progress).await?
        };
        let ledger = Ledger::new(target.engine().cloned(), target.is_staged());
        let setup = Setup::prepare(ledger, order.expected, outside)?;
        let done = self.cancel.run_until_cancelled(async {
            for what in target.sweep_long_lived().await {
                progress(Notice::NotRemoved(&what));
            }
            let parts = target.build(order, &setup).await?;
            let mut rig = Rig::new(&setup, parts, order.expected.clone(), self.jobs)?;
            let record =
                |path| Recorder::open(path, order.weakening.map(|weakening| weakening.name));
            rig.recorder = self.facts_file.as_deref().map(record).transpose()?;
            rig.signing_key =
                self.signing_key.as_deref().and_then(|file| std::path::absolute(file).ok());
            tokio::select! {
                done = work(&rig) => anyhow::Ok(done),
                why = setup.ledger.abort.raised() => bail!("{why}"),
            }
        });
        let done = done.await;
        let left = setup.ledger.clear().await;
        left.iter().for_each(|what| progress(Notice::NotRemoved(what)));
        let done = ending(done, &left)?;
        if let Some(why) = setup.ledger.abort.reason() {
            bail!("{why}");
        }
        Ok((setup.nonce.clone(), done))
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
