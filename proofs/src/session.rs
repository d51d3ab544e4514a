//! One run from start to end: open a lab, check that it works, prove, and clear up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{anyhow, bail};
use sandproof_attestations::record::{self, Run};
use sandproof_plugins as plugins;
use sandproof_protocol::{Allowances, Limits};
use tokio_util::sync::CancellationToken;

use crate::catalogue::{CATALOGUE, Selection};
use crate::client::{Reply, Trouble};
use crate::custom::CustomProof;
use crate::lab::Lab;
use crate::scheduler::{self, Progress};
use crate::target::Target;
use crate::weakening::Weakening;
use crate::witness::Tracked;
use crate::witness::container::Container;

/// The run was cancelled, and has been cleared up.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; everything that the run started has been removed")]
pub struct Interrupted;

/// What to prove, and against which expectations.
pub struct Session {
    /// The sandproof binary, which is started again to host the executor.
    pub binary: PathBuf,
    /// Enforced by the reference executor, and expected of any other target.
    pub limits: Limits,
    /// What the sandbox may expose beyond the usual.
    pub allow: Allowances,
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

impl Session {
    /// Every proof, at the default limits.
    pub fn new(binary: PathBuf) -> Self {
        Self {
            binary,
            limits: Limits::default(),
            allow: Allowances::default(),
            selection: Selection::default(),
            custom: Vec::new(),
            weakening: None,
            jobs: 4,
            pool: 2,
            cancel: CancellationToken::new(),
        }
    }

    /// Runs the proofs. An error means that the target could not be tested at all.
    pub async fn prove(
        &self,
        target: &Rc<Target>,
        progress: &dyn Fn(crate::Event<'_>),
    ) -> anyhow::Result<Run> {
        let started_at = jiff::Timestamp::now();
        target.sweep().await;
        let lab = Lab::open(self, target.clone(), self.weakening, self.pool).await?;
        let nonce = lab.nonce.clone();
        let examined = self.within(lab, async |lab| self.examine(lab, progress).await).await;
        target.sweep().await;
        let (image, proofs) = examined??;
        let Limits { deadline, memory, cpus, pids, scratch, output } = self.limits;
        let Allowances { env, mounts, writable } = self.allow.clone();
        let system = rustix::system::uname();
        Ok(Run {
            format: record::FORMAT,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            catalogue_version: sandproof_attestations::catalogue::VERSION,
            started_at,
            finished_at: jiff::Timestamp::now(),
            nonce,
            target: record::Target { image, ..target.record() },
            limits: record::Limits {
                deadline_ms: deadline.as_millis() as u64,
                memory_bytes: memory,
                cpus,
                pids,
                scratch_bytes: scratch,
                output_bytes: output,
            },
            allow: record::Allowances { env, mounts, writable },
            host: record::Host {
                kernel: system.release().to_string_lossy().into(),
                architecture: system.machine().to_string_lossy().into(),
                cgroup_version: sandproof_sandbox::cgroup_version(),
                engine: target.loaded_image().map(|(engine, ..)| engine.describe().into()),
            },
            weakening: self.weakening.map(|weakening| weakening.name.into()),
            calibration: None,
            plugins: self.plugin_sources(),
            proofs,
        })
    }

    /// The source of every plugin that a run may use, by the name that the record gives it.
    pub fn plugin_sources(&self) -> BTreeMap<String, String> {
        let built_in = CATALOGUE
            .iter()
            .flat_map(|proof| proof.plugins)
            .chain(&[plugins::PRELUDE, plugins::KIT]);
        let custom = self.custom.iter().map(|proof| (proof.plugin_name(), proof.source.clone()));
        built_in.map(|plugin| (plugin.name.into(), plugin.text.into())).chain(custom).collect()
    }

    /// Does some work in a lab, and closes the lab whether or not the work is cancelled.
    pub(crate) async fn within<T>(
        &self,
        lab: Lab,
        work: impl AsyncFnOnce(&Lab) -> T,
    ) -> anyhow::Result<T> {
        let done = self.cancel.run_until_cancelled(work(&lab)).await;
        lab.close().await;
        done.ok_or_else(|| Interrupted.into())
    }

    async fn examine(
        &self,
        lab: &Lab,
        progress: Progress<'_>,
    ) -> anyhow::Result<(Option<String>, Vec<record::Proof>)> {
        let image = first_contact(lab).await?;
        Ok((image, scheduler::run(lab, &self.custom, &self.selection, progress).await))
    }
}

/// Stops the run early if the target cannot even take a request. Returns the image that it ran.
async fn first_contact(lab: &Lab) -> anyhow::Result<Option<String>> {
    // Our own executor bounds a slow start itself, and explains it better than a timeout would.
    let client = lab.client.with_patience(lab.turn() * if lab.is_foreign() { 1 } else { 6 });
    let look = async |process: &Tracked| {
        Container::of(lab.target.engine(), process).await.ok()??.details.image
    };
    // A busy engine can stall for longer than a short deadline.
    let mut retries = 0..scheduler::RETRIES;
    let (sent, in_engine) = loop {
        let probe = lab.probe(plugins::ECHO);
        let tried = lab.observe_during(&probe.tag, client.send(&probe.request()), look).await;
        let timed_out =
            tried.0.as_ref().is_ok_and(|it| it.fail_reason() == Some("sandbox_timeout"));
        if !timed_out || retries.next().is_none() {
            break tried;
        }
    };
    let reply = sent.map_err(|trouble| match trouble {
        Trouble::NotJson { status: status @ (401 | 403), .. } => {
            anyhow!("the executor refused the token (HTTP {status}); check SANDPROOF_TOKEN")
        }
        _ => anyhow!("{trouble}; check the URL, and that the executor is up"),
    })?;
    if let Some(why) = refusal(&reply, lab) {
        bail!("{}", client.endpoint().redact(&why));
    }
    let image = match &*lab.target {
        Target::Reference(reference) => Some(reference.image.digest().to_owned()),
        Target::Command { command, image, .. }
            if command.contains("{image}")
                || command.replace("{rootfs}/", "").contains("{rootfs}") =>
        {
            Some(image.digest().to_owned())
        }
        Target::Command { .. } => in_engine.flatten(),
        // The engine's word where there is one, and else the executor's own.
        Target::Executor { .. } => {
            in_engine.flatten().or(reply.body["sandbox_image_digest"].as_str().map(Into::into))
        }
    };
    Ok(image.filter(|digest| sandproof_attestations::is_sha256(digest)))
}

/// Why nothing can be proved of a target that answers so.
fn refusal(reply: &Reply, lab: &Lab) -> Option<String> {
    let answer = reply.explain();
    match (reply.status, reply.fail_reason()) {
        _ if reply.passed() => None,
        (401 | 403, _) => {
            Some(format!("the executor refused the token ({answer}); check SANDPROOF_TOKEN"))
        }
        (_, None) => {
            Some(format!("the executor's answer is not a report ({answer}); check the URL"))
        }
        (_, Some("kind_disabled")) => {
            Some(format!("the executor answered {answer}; enable both kinds of request"))
        }
        _ => {
            let hint = sandproof_sandbox::hint(&answer)
                .filter(|hint| !lab.is_foreign() && !answer.contains(hint));
            let hint = hint.map(|hint| format!("\n{hint}")).unwrap_or_default();
            Some(format!("the sandbox cannot run even a harmless plugin: {answer}{hint}"))
        }
    }
}
