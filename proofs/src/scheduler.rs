//! Running proofs side by side, and turning their findings into records.

use std::time::Instant;

use futures::future::join_all;
use sandproof_attestations::record::{self, Layer, Outcome};
use tokio::sync::Semaphore;

use crate::catalogue::{CATALOGUE, Selection, inapplicable};
use crate::cure::Tool;
use crate::custom::CustomProof;
use crate::finding::Finding;
use crate::lab::Lab;
use crate::proof::Proof;
use crate::target::Target;

/// How often a proof that a busy machine left inconclusive is tried again, alone.
pub(crate) const RETRIES: usize = 2;

/// When more proofs than this are inconclusive, the cause is not a busy moment.
const MOST_RETRIED: usize = 8;

/// What is going on, for a progress display.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// This many proofs or weakenings are about to run.
    Planned(&'a str, usize),
    /// One has begun.
    Started(&'a str),
    /// One has ended.
    Finished(&'a str),
}

pub(crate) type Progress<'a> = &'a dyn Fn(Event<'_>);

#[derive(Clone, Copy)]
enum Entry<'a> {
    BuiltIn(&'static Proof),
    Custom(&'a CustomProof),
}

struct Attempt {
    finding: Finding,
    started_ms: u64,
    duration_ms: u64,
}

/// Runs the selected proofs, and returns a record for every proof, selected or not.
pub(crate) async fn run(
    lab: &Lab,
    custom: &[CustomProof],
    selection: &Selection,
    progress: Progress<'_>,
) -> Vec<record::Proof> {
    let entries = CATALOGUE.iter().map(Entry::BuiltIn).chain(custom.iter().map(Entry::Custom));
    let entries: Vec<_> = entries.map(|entry| (entry, entry.excuse(lab, selection))).collect();
    progress(Event::Planned(
        "proving",
        entries.iter().filter(|(_, excuse)| excuse.is_none()).count(),
    ));
    let began = Instant::now();
    let attempt = async |entry: Entry<'_>| {
        let started = began.elapsed();
        progress(Event::Started(entry.id()));
        let finding = entry.run(lab).await;
        progress(Event::Finished(entry.id()));
        let duration_ms = (began.elapsed() - started).as_millis() as u64;
        Attempt { finding, started_ms: started.as_millis() as u64, duration_ms }
    };

    let jobs = Semaphore::new(lab.jobs);
    let mut attempts = join_all(entries.iter().map(async |(entry, excuse)| {
        if let Some(finding) = excuse.clone() {
            return Attempt { finding, started_ms: 0, duration_ms: 0 };
        }
        // Waiting for a deadline takes no job of ours, but may take the whole of a user's executor.
        let waits = matches!(entry, Entry::BuiltIn(proof) if proof.waits);
        let _job = if waits && lab.jobs > 1 && !lab.is_foreign() {
            None
        } else {
            Some(jobs.acquire().await)
        };
        attempt(*entry).await
    }))
    .await;

    // Only "could not measure" is ever tried again. A broken proof stays broken.
    lab.alone.set(true);
    let can_be_seen = lab.witness.has_sight() || matches!(*lab.target, Target::Reference(_));
    let unlucky = |attempt: &Attempt| attempt.finding.transient && can_be_seen;
    if attempts.iter().filter(|attempt| unlucky(attempt)).count() <= MOST_RETRIED {
        for ((entry, _), last) in entries.iter().zip(&mut attempts) {
            for _ in 0..RETRIES {
                if unlucky(last) {
                    let earlier =
                        format!("an earlier try was inconclusive: {}", last.finding.summary);
                    let next = attempt(*entry).await;
                    *last = Attempt { finding: next.finding.witnessed(earlier), ..next };
                }
            }
        }
    }
    entries.iter().zip(attempts).map(|((entry, _), attempt)| entry.record(lab, attempt)).collect()
}

impl Entry<'_> {
    fn id(&self) -> &str {
        match self {
            Self::BuiltIn(proof) => proof.id,
            Self::Custom(proof) => proof.id(),
        }
    }

    fn suite(&self) -> &'static str {
        match self {
            Self::BuiltIn(proof) => proof.suite.name(),
            Self::Custom(_) => "custom",
        }
    }

    /// Why it does not run, if it does not.
    fn excuse(&self, lab: &Lab, selection: &Selection) -> Option<Finding> {
        if let Self::BuiltIn(proof) = self
            && let Some(why) = inapplicable(proof, lab.target.kind())
        {
            return Some(Finding::new(Outcome::NotApplicable, why));
        }
        (!selection.has(self.id(), self.suite()))
            .then(|| Finding::new(Outcome::Skipped, "not selected"))
    }

    async fn run(&self, lab: &Lab) -> Finding {
        let judged = match self {
            Self::BuiltIn(proof) => (proof.run)(lab).await,
            Self::Custom(proof) => proof.run(lab).await,
        };
        judged.unwrap_or_else(|early| early)
    }

    fn record(&self, lab: &Lab, attempt: Attempt) -> record::Proof {
        let Attempt { finding, started_ms, duration_ms } = attempt;
        let mut found = finding.into_parts();
        let endpoint = lab.client.endpoint();
        let fit = |text: &str| sandproof_protocol::excerpt(&endpoint.redact(text), 2000);
        found.evidence.iter_mut().for_each(|evidence| evidence.text = fit(&evidence.text));
        let needs_cure = matches!(found.outcome, Outcome::Broken | Outcome::Inconclusive);
        let mut record = record::Proof {
            id: self.id().into(),
            suite: self.suite().into(),
            layer: Layer::Sandbox,
            claim: String::new(),
            risk: String::new(),
            cis: Vec::new(),
            plugins: Vec::new(),
            digest: None,
            outcome: found.outcome,
            summary: fit(&found.summary),
            cure: needs_cure.then(|| found.cure.unwrap_or_else(|| self.cure(lab))),
            evidence: found.evidence,
            figures: found.figures,
            started_ms,
            duration_ms,
        };
        match self {
            Self::BuiltIn(proof) => {
                (record.layer, record.claim, record.risk) =
                    (proof.layer, proof.claim.into(), proof.risk.into());
                record.cis = proof.cis.iter().map(|&item| item.into()).collect();
                record.plugins = proof.plugins.iter().map(|plugin| plugin.name.into()).collect();
            }
            Self::Custom(proof) => {
                (record.claim, record.risk) = (proof.claim().into(), proof.risk());
                (record.plugins, record.digest) =
                    (vec![proof.plugin_name()], Some(proof.digest.clone()));
            }
        }
        record
    }

    fn cure(&self, lab: &Lab) -> String {
        let proof = match self {
            Self::BuiltIn(proof) => proof,
            Self::Custom(proof) => return proof.cure(),
        };
        let tool = match &*lab.target {
            Target::Command { command, .. } => Tool::of(command),
            Target::Executor { .. } => Tool::Unknown,
            Target::Reference(reference) => {
                // Our own sandbox has no flags to mend: what it lacks, this host withholds.
                let limits: &[&str] = match proof.id {
                    "memory-capped" => &["memory", "swap"],
                    "cpu-capped" => &["cpus"],
                    "fork-bomb" => &["pids"],
                    "syscalls-filtered" => &["seccomp"],
                    "non-root" => &["user"],
                    _ => &[],
                };
                match reference.gaps.iter().find(|gap| limits.contains(&gap.limit)) {
                    Some(gap) => {
                        return format!("This host cannot enforce it: {}. {}", gap.why, gap.cure);
                    }
                    None => Tool::Unknown,
                }
            }
        };
        proof.cure(tool, &lab.limits)
    }
}
