//! The policy's waivers: each is cut down to what the run needs, and what is left gets new ones.

use std::collections::HashSet;

use jiff::Timestamp;
use toml_edit::{Item, Key};

use super::change::{Change, Effect, Grounds};
use super::layout::{self, Layout};
use crate::date;
use crate::findings;
use crate::policy::{Places, Policy, Waiver};
use crate::run::{Finding, Outcome, Proof, Run, Target};
use crate::text::{grouped, toml_string};

const TABLE: &str = "waiver";

/// Something of one proof that a waiver could excuse.
#[derive(Clone, Copy)]
struct Fault<'a> {
    proof: &'a Proof,
    finding: Option<&'a Finding>,
    /// `Broken` for a finding, `Inconclusive` for doubts, and else the proof's own.
    outcome: Outcome,
}

impl<'a> Fault<'a> {
    fn all(proof: &'a Proof) -> Vec<Self> {
        let fault = |finding, outcome| Self { proof, finding, outcome };
        if proof.findings.is_empty() {
            return vec![fault(None, proof.outcome)];
        }
        let findings = proof.findings.iter().map(|finding| fault(Some(finding), Outcome::Broken));
        let doubts = (!proof.doubts.is_empty()).then(|| fault(None, Outcome::Inconclusive));
        findings.chain(doubts).collect()
    }

    fn is_excused_by(&self, waiver: &Waiver) -> bool {
        waiver.proof == self.proof.id
            && (self.finding.is_some_and(|finding| waiver.names_finding(finding))
                || waiver.names_outcome(self.outcome)
                || waiver.names_outcome(self.proof.outcome))
    }

    /// Whether it is what is left of a graver finding that the waiver names, and that is gone.
    fn is_milder_than(&self, waiver: &Waiver) -> bool {
        let Some(finding) = self.finding else { return false };
        findings::graver_than(&finding.id).any(|milder| {
            let (id, subject) = (&milder.graver, milder.at.as_ref().unwrap_or(&finding.subject));
            let is_graver = |other: &Finding| other.id == *id && other.subject == *subject;
            let graver = Finding { id: id.clone(), subject: subject.clone(), ..finding.clone() };
            waiver.names_finding(&graver) && !self.proof.findings.iter().any(is_graver)
        })
    }
}

/// `runs` are shards or nodes, one at least. New waivers have `grounds`.
pub(super) fn update(
    layout: &mut Layout,
    policy: &Policy,
    runs: &[&Run],
    grounds: &Grounds<'_>,
    at: Timestamp,
) -> Vec<Change> {
    let target = &runs[0].target;
    let proofs = || runs.iter().flat_map(|run| &run.proofs);
    let ran = proofs().filter(|proof| proof.outcome != Outcome::Skipped);
    let ran: HashSet<_> = ran.map(|proof| &proof.id).collect();
    let is_live = |waiver: &Waiver| waiver.covers(target) && !waiver.has_expired(at);
    let mut open = Vec::from_iter(proofs().flat_map(Fault::all));

    // As at the gate, a waiver of all that is broken is the last to be used.
    let mut order = Vec::from_iter(policy.waivers.iter().enumerate());
    order.sort_by_key(|(_, waiver)| waiver.names_outcome(Outcome::Broken));
    let mut changes = Vec::new();
    let mut unused = Vec::new();
    let mut carried = Vec::new();
    for (place, waiver) in order {
        let excused = open.extract_if(.., |fault| is_live(waiver) && fault.is_excused_by(waiver));
        let excused = Vec::from_iter(excused);
        // A proof that did not run shows nothing about its waivers.
        if !is_ours(policy, waiver, target) || is_live(waiver) && !ran.contains(&waiver.proof) {
            continue;
        }
        let has_only_doubts =
            !waiver.findings.is_empty() && excused.iter().all(|fault| fault.finding.is_none());
        if excused.is_empty() || has_only_doubts {
            let state = if waiver.has_expired(at) { "expired" } else { "unused" };
            changes
                .push(Change::new(Effect::Tighter, &format!("{state} waiver dropped: {waiver}")));
            unused.push(place);
            carried.extend(excused.into_iter().map(|fault| (waiver, fault)));
        } else {
            changes.extend(narrow(layout, place, waiver, &excused));
        }
    }
    unused.sort_unstable();
    unused.iter().rev().for_each(|place| layout.remove_entry(TABLE, *place));

    // Where targets share a policy, nothing that is added may excuse another.
    let pin = policy.is_shared().then_some(target.digest.as_str());
    for waiver in policy.waivers.iter().filter(|waiver| is_live(waiver)) {
        let kept = carried.iter().filter(|(old, _)| std::ptr::eq(*old, waiver));
        let mut faults = Vec::from_iter(kept.map(|(_, fault)| *fault));
        faults.extend(open.extract_if(.., |fault| fault.is_milder_than(waiver)));
        let grounds = Grounds { reason: &waiver.reason, expires: waiver.expires };
        let old_pin = waiver.target.as_ref().map(ToString::to_string);
        for new in excusing(&faults, &grounds) {
            layout.add_entry(TABLE, &body(&new, pin.or(old_pin.as_deref())));
            let text = format!("waiver kept for what is left, on the same grounds: {new}");
            changes.push(Change::new(Effect::Changed, &text));
        }
    }

    open.retain(|fault| fault.outcome.is_failure());
    for new in excusing(&open, grounds) {
        layout.add_entry(TABLE, &body(&new, pin));
        let until = date::toml_date(new.expires);
        changes.push(Change::with_reason(&format!("new waiver, until {until}: {new}")));
    }
    changes
}

/// Whether no other target of the policy can need it.
fn is_ours(policy: &Policy, waiver: &Waiver, target: &Target) -> bool {
    match (policy.targets.as_deref(), &waiver.target) {
        (Some([_, _, ..]), pin) => pin.as_ref().is_some_and(|pin| pin.is_digest_of(target)),
        (Some([kind]), _) if kind.matches(target) && !kind.is_digest_of(target) => {
            waiver.covers(target)
        }
        _ => true,
    }
}

/// Takes from a waiver each subject, and the doubts, that it has not `excused`.
fn narrow(
    layout: &mut Layout,
    place: usize,
    waiver: &Waiver,
    excused: &[Fault<'_>],
) -> Option<Change> {
    let table = layout.entry(TABLE, place)?;
    let mut dropped = Vec::new();
    for places in &waiver.findings {
        let subjects = places.subjects.as_deref().unwrap_or_default();
        let is_used = |subject: &str| {
            let mut found = excused.iter().filter_map(|fault| fault.finding);
            found.any(|found| found.id == places.id && Places::is_same(subject, found))
        };
        let gone = Vec::from_iter((0..subjects.len()).filter(|place| !is_used(&subjects[*place])));
        if gone.is_empty() {
            continue;
        }
        match table.get_mut("subjects").and_then(Item::as_table_like_mut) {
            Some(kinds) if gone.len() == subjects.len() => drop(kinds.remove(places.kind())),
            Some(kinds) => layout::edit_list(kinds, places.kind(), &gone, Vec::new()),
            None => layout::edit_list(table, "subjects", &gone, Vec::new()),
        }
        let gone = Vec::from_iter(gone.iter().map(|place| subjects[*place].as_str()));
        dropped.push(format!("{} at `{}`", places.id, gone.join("`, `")));
    }
    let has_doubts = excused.iter().any(|fault| fault.finding.is_none());
    if !waiver.findings.is_empty() && waiver.outcome.is_some() && !has_doubts {
        table.remove("doubts");
        dropped.push(format!("the doubts of {}", waiver.proof));
    }
    let text = format!("no longer waived: {}", dropped.join(", and "));
    (!dropped.is_empty()).then(|| Change::new(Effect::Tighter, &text))
}

/// The `[[waiver]]` of a proof that failed.
pub(super) fn of_proof(proof: &Proof, grounds: &Grounds<'_>) -> String {
    let waivers = excusing(&Fault::all(proof), grounds);
    waivers.iter().map(|waiver| format!("[[{TABLE}]]\n{}", body(waiver, None))).collect()
}

/// One waiver for each proof. Only a proof that is broken with no finding, as in catalogue 1, can need a second.
fn excusing(faults: &[Fault<'_>], grounds: &Grounds<'_>) -> Vec<Waiver> {
    let mut waivers = Vec::new();
    for (proof, faults) in grouped(faults, |fault| &fault.proof.id) {
        let waiver = |findings, outcome| Waiver {
            proof: proof.into(),
            findings,
            outcome,
            target: None,
            reason: grounds.reason.into(),
            expires: grounds.expires,
        };
        let kinds = grouped(faults.iter().filter_map(|fault| fault.finding), |finding| &finding.id);
        let findings = Vec::from_iter(kinds.into_iter().map(|(id, findings)| {
            let subjects = Vec::from_iter(findings.into_iter().map(Finding::waiver_subject));
            let subjects = grouped(&subjects, String::as_str);
            let subjects = subjects.into_iter().map(|(subject, _)| subject.into());
            Places { id: id.into(), subjects: Some(subjects.collect()) }
        }));
        let bare = |outcome| {
            let is_bare = |fault: &&Fault<'_>| fault.finding.is_none() && fault.outcome == outcome;
            faults.iter().any(is_bare).then_some(outcome)
        };
        let doubts = bare(Outcome::Inconclusive);
        if !findings.is_empty() || doubts.is_some() {
            waivers.push(waiver(findings, doubts));
        }
        waivers.extend(bare(Outcome::Broken).map(|broken| waiver(Vec::new(), Some(broken))));
    }
    waivers
}

/// The lines of a `[[waiver]]`, in the shortest form that says it.
fn body(waiver: &Waiver, target: Option<&str>) -> String {
    let subjects = |places: &Places| {
        Vec::from_iter(places.subjects.iter().flatten().map(|subject| toml_string(subject)))
    };
    let mut lines = Vec::new();
    if let [only] = &waiver.findings[..] {
        lines.push(format!("finding = {}", toml_string(&only.id)));
        lines.push(match subjects(only) {
            one if one.len() == 1 => format!("subject = {}", one[0]),
            several => format!("subjects = {}", layout::list(several)),
        });
    } else {
        lines.push(format!("proof = {}", toml_string(&waiver.proof)));
        for places in &waiver.findings {
            let kind = Key::new(places.kind());
            lines.push(format!("subjects.{kind} = {}", layout::list(subjects(places))));
        }
    }
    lines.extend(waiver.outcome.map(|outcome| match waiver.findings[..] {
        [] => format!("outcome = \"{outcome}\""),
        _ => "doubts = true".into(),
    }));
    lines.extend(target.map(|pin| format!("target = {}", toml_string(pin))));
    lines.push(format!("reason = {}", toml_string(&waiver.reason)));
    lines.push(format!("expires = {}\n", date::toml_date(waiver.expires)));
    lines.join("\n")
}
