//! Running proofs side by side. The scheduler owns each verdict: a proof only adds to it.
//!
//! Proofs that only wait for the deadline do not count against `--jobs`, except with no stage or `--jobs 1`.
//! Those that only look count as one, and share a sandbox. One that is left with a doubt there is tried again in
//! its own.

use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use sandproof_attestations::run::{self, Outcome, Terms};
use tokio::sync::Semaphore;

use super::cures::Advisor;
use super::entry::Entry;
use super::selection::Selection;
use crate::checks::catalogue::CATALOGUE;
use crate::checks::custom::CustomProof;
use crate::rig::{Rig, View};
use crate::targets::Kind;
use crate::verdict::{Closed, Verdict};

/// How often a proof that a busy machine left in doubt is tried again, alone.
pub(crate) const RETRIES: usize = 2;

/// When more proofs than this are in doubt on a calm machine, the cause is not a busy moment.
const MOST_RETRIED: usize = 8;

/// What is going on, for a progress display.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// This many proofs or weakenings are about to run.
    Planned(&'a str, usize),
    /// One has begun.
    Started(&'a str),
    /// One has ended.
    Finished(&'a str),
    /// The run cannot begin yet, for this reason.
    Waiting(&'a str),
    /// The run made this, and could not remove it.
    NotRemoved(&'a str),
    /// The platform allows no witness pod, and this is what to do.
    NoWitness(&'a str),
}

pub(crate) type Progress<'a> = &'a dyn Fn(Notice<'_>);

/// Which proofs to run, and how many at once.
pub(crate) struct Schedule<'a> {
    pub selection: &'a Selection,
    pub custom: &'a [CustomProof],
    pub jobs: usize,
}

struct Attempt {
    verdict: Closed,
    was_crowded: bool,
    started: Duration,
    took: Duration,
}

impl Attempt {
    fn after(self, earlier: Self) -> Self {
        Self { verdict: self.verdict.after(earlier.verdict), ..self }
    }
}

impl Schedule<'_> {
    /// Runs the selected proofs, and returns a record for every proof, selected or not.
    pub async fn run(
        &self,
        rig: &Rig<'_>,
        target: &dyn Kind,
        progress: Progress<'_>,
    ) -> Vec<run::Proof> {
        let (entries, named, terms) = (self.entries(), target.record(), &rig.expected.terms);
        let mut records: Vec<_> = entries.iter().map(|it| self.excuse(it, terms, &named)).collect();
        let due: Vec<_> = entries.iter().zip(&mut records).filter(|(_, it)| it.is_none()).collect();
        progress(Notice::Planned("proving", due.len()));
        let began = Instant::now();
        let attempt = async |entry: &Entry<'_>| {
            let (started, mut verdict) = (began.elapsed(), Verdict::default());
            progress(Notice::Started(entry.id()));
            let ((), was_crowded) = rig.witness.with_crowding(entry.run(rig, &mut verdict)).await;
            progress(Notice::Finished(entry.id()));
            let took = began.elapsed() - started;
            Attempt { verdict: verdict.close(was_crowded), was_crowded, started, took }
        };

        let jobs = Semaphore::new(self.jobs);
        rig.expected.is_alone.set(self.jobs == 1);
        let shares = |entry: &Entry<'_>| {
            self.jobs > 1 && matches!(entry, Entry::BuiltIn(proof) if rig.can_share(proof.plugins))
        };
        let (sharing, mut apart): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|(it, _)| shares(it));
        let waits = |entry: &Entry<'_>| matches!(entry, Entry::BuiltIn(proof) if proof.waits);
        let by_itself = async |entry: &Entry<'_>| {
            // Waiting for a deadline takes no job of ours, but may take the whole of a user's executor.
            let is_free = waits(entry)
                && self.jobs > 1
                && rig.expected.platform.supervisor.is_concurrent
                && !rig.expected.is_long_lived();
            let _job = if is_free { None } else { Some(jobs.acquire().await) };
            attempt(entry).await
        };
        let shared = async {
            let job = jobs.acquire().await;
            let tries = rig.together(join_all(sharing.iter().map(|(it, _)| attempt(it)))).await;
            drop(job);
            // Another plugin of the same sandbox may have caused a doubt.
            join_all(sharing.iter().zip(tries).map(async |((entry, _), first)| {
                match first.verdict.doubts() {
                    [] => first,
                    _ => by_itself(entry).await.after(first),
                }
            }))
            .await
        };
        if !sharing.is_empty() {
            // The catalogue ends with those that take the most sandboxes in a row.
            apart.reverse();
        }
        if rig.expected.is_long_lived() {
            // There it waits for a destroy, after which any other proof would need a new sandbox.
            apart.sort_by_key(|(entry, _)| waits(entry));
        }
        let (mut attempts, others) =
            join(shared, join_all(apart.iter().map(|(it, _)| by_itself(it)))).await;
        attempts.extend(others);

        rig.expected.is_alone.set(true);
        let can_be_seen = rig.witness.has_sight()
            || named.kind.is_built_in()
            || rig.expected.view.get() != View::Here;
        let on_a_calm_machine = |it: &&Attempt| it.verdict.was_unlucky() && !it.was_crowded;
        let is_worth_it =
            can_be_seen && attempts.iter().filter(on_a_calm_machine).count() <= MOST_RETRIED;
        let (command, gaps) = (target.command_line(), target.gaps());
        let advisor = Advisor { kind: named.kind, command, gaps, expected: &rig.expected };
        for ((entry, place), mut last) in sharing.into_iter().chain(apart).zip(attempts) {
            for _ in 0..RETRIES {
                if is_worth_it && last.verdict.was_unlucky() {
                    last = attempt(entry).await.after(last);
                }
            }
            let record = place.insert(entry.record_of(&last.verdict, rig, advisor));
            record.started_ms = last.started.as_millis() as u64;
            record.duration_ms = last.took.as_millis() as u64;
        }
        records.into_iter().flatten().collect()
    }

    /// The records of a run that could not begin: each proof that was due has this doubt.
    pub fn untested(&self, terms: &Terms, target: &run::Target, why: &str) -> Vec<run::Proof> {
        let doubted = |entry: &Entry<'_>| {
            let mut record = entry.record(Outcome::Inconclusive, why.into());
            record.doubts = vec![run::Doubt::new(why, None)];
            record
        };
        self.entries()
            .iter()
            .map(|it| self.excuse(it, terms, target).unwrap_or_else(|| doubted(it)))
            .collect()
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        CATALOGUE.iter().map(Entry::BuiltIn).chain(self.custom.iter().map(Entry::Custom)).collect()
    }

    /// The record of a proof that does not run. Only the gate's own tables excuse one.
    fn excuse(&self, entry: &Entry<'_>, terms: &Terms, target: &run::Target) -> Option<run::Proof> {
        match terms.excuse(entry.id(), target) {
            Some(excuse) if excuse.is_firm || !self.selection.names(entry.id()) => {
                Some(entry.record(Outcome::NotApplicable, excuse.why))
            }
            _ if self.selection.has(entry.id(), entry.suite()) => None,
            _ => Some(entry.record(Outcome::Skipped, "not selected".into())),
        }
    }
}
