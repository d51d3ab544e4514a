//! A fleet as people read it: like nodes folded together, and each fault once.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::fold::{counted, fold, gist, on};
use crate::run::{Doubt, Finding, Outcome, Proof, Run};
use crate::text::grouped;

/// The runs of a fleet, folded.
#[derive(Debug)]
pub struct Overview<'a> {
    /// All the nodes as one run, to be shown and never signed. Each proof is its worst record, with
    /// the findings and doubts of every node. Their texts start with the nodes that have them.
    pub whole: Run,
    /// The sets of like nodes, the worst first.
    pub groups: Vec<Group<'a>>,
}

/// Nodes with the same outcomes, findings and doubts.
#[derive(Debug)]
pub struct Group<'a> {
    /// The run of the first of them.
    pub run: &'a Run,
    /// Their names, sorted.
    pub nodes: Vec<&'a str>,
}

impl Group<'_> {
    /// Its nodes in a few printable words: `900 nodes (a, b, c and 897 more)`.
    pub fn describe(&self) -> String {
        counted(&self.nodes, "nodes")
    }

    /// The ids of its proofs that came out this way.
    pub fn ids(&self, outcome: Outcome) -> Vec<&str> {
        let proofs = self.run.proofs.iter().filter(|proof| proof.outcome == outcome);
        proofs.map(|proof| proof.id.as_str()).collect()
    }
}

impl<'a> Overview<'a> {
    /// Folds runs, in whatever order they come, if there is any.
    pub fn of(runs: impl IntoIterator<Item = &'a Run>) -> Option<Self> {
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|run| (run.node(), &run.nonce));
        let groups = fold(runs.iter().map(|run| (run.node_or_none(), [(likeness(run), *run)])));
        let mut groups: Vec<_> =
            groups.into_iter().map(|(run, nodes)| Group { run, nodes }).collect();
        groups.sort_by_cached_key(|group| {
            (group.run.proofs.iter().map(Proof::severity).min(), Reverse(group.nodes.len()))
        });

        // A node that was down has no image and no admitted spec.
        let fullest = runs.iter().min_by_key(|run| run.target.image.is_none())?;
        let mut whole = Run { proofs: merged(&runs), ..(*fullest).clone() };
        whole.target.pod.iter_mut().for_each(|pod| pod.node = None);
        whole.nonce = whole.fleet.as_ref().map_or(&whole.nonce, |fleet| &fleet.nonce).clone();
        for run in runs {
            whole.started_at = whole.started_at.min(run.started_at);
            whole.finished_at = whole.finished_at.max(run.finished_at);
            whole.weakening = whole.weakening.or_else(|| run.weakening.clone());
            whole.calibration = whole.calibration.or_else(|| run.calibration.clone());
            for (name, source) in &run.plugins {
                whole.plugins.entry(name.clone()).or_insert_with(|| source.clone());
            }
        }
        Some(Self { whole, groups })
    }

    /// The nodes, counted by their result: `998 PASSED, 2 FAILED`.
    pub fn tally(&self) -> String {
        let mut results: Vec<_> = self.groups.iter().rev().map(|it| it.run.result()).collect();
        results.dedup();
        let counts = results.into_iter().map(|result| {
            let groups = self.groups.iter().filter(|group| group.run.result() == result);
            format!("{} {result}", groups.map(|group| group.nodes.len()).sum::<usize>())
        });
        Vec::from_iter(counts).join(", ")
    }
}

/// What like nodes have in common. What was seen of a finding holds figures, and is left out.
fn likeness(run: &Run) -> String {
    let proofs = run.proofs.iter().map(|proof| {
        let findings = proof.findings.iter().map(|it| (&it.id, it.waiver_subject(), it.severity));
        let doubts = proof.doubts.iter().map(|doubt| gist(&doubt.seen, run.node_or_none()));
        (&proof.id, proof.outcome, BTreeSet::from_iter(findings), BTreeSet::from_iter(doubts))
    });
    format!("{:?}", Vec::from_iter(proofs))
}

fn merged(runs: &[&Run]) -> Vec<Proof> {
    let all = runs.iter().flat_map(|run| run.proofs.iter().map(move |it| (run.node_or_none(), it)));
    let all = Vec::from_iter(all);
    let proofs = grouped(&all, |(_, proof)| &proof.id);
    proofs.iter().filter_map(|(_, records)| merge(records, runs.len())).collect()
}

/// One proof, from its record on each of `all` nodes.
fn merge(records: &[&(&str, &Proof)], all: usize) -> Option<Proof> {
    let (node, worst) = records.iter().min_by_key(|(_, proof)| proof.rank())?;
    let mut whole = (*worst).clone();
    let findings = records.iter().map(|(node, proof)| {
        (*node, proof.findings.iter().map(|it| ((&it.id, it.waiver_subject(), it.severity), it)))
    });
    let place = |(finding, nodes): (&Finding, Vec<_>)| Finding {
        seen: on(&nodes, all, &finding.seen),
        ..finding.clone()
    };
    whole.findings = fold(findings).into_iter().map(place).collect();
    let doubts = records.iter().map(|(node, proof)| {
        // A failure that names no fault must not hide behind another node's waived finding.
        let is_bare = proof.outcome.is_failure()
            && proof.findings.is_empty()
            && proof.doubts.is_empty()
            && !worst.findings.is_empty();
        let bare = is_bare.then(|| Doubt::new(&proof.summary, proof.cure.clone()));
        (*node, proof.doubts.iter().cloned().chain(bare).map(|it| (gist(&it.seen, node), it)))
    });
    let place =
        |(doubt, nodes): (Doubt, Vec<_>)| Doubt { seen: on(&nodes, all, &doubt.seen), ..doubt };
    whole.doubts = fold(doubts).into_iter().map(place).collect();
    if worst.outcome.is_failure() || worst.outcome == Outcome::Held {
        whole.summary = on(&[node], all, &worst.summary);
    }
    Some(whole)
}
