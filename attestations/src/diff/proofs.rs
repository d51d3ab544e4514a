//! What two runs saw: outcomes, findings and doubts.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use super::change::Change;
use super::change::Effect::{Better, Neutral, Unmeasured, Worse};
use super::mounts;
use crate::run::Outcome::{Broken, Held, Inconclusive};
use crate::run::{EvidenceLevel, Extent, Finding, Proof, Run};

pub(super) fn compare(old: &Run, new: &Run, changes: &mut Vec<Change>) {
    let mut pairs = BTreeMap::<&str, [Option<&Proof>; 2]>::new();
    for (side, run) in [old, new].into_iter().enumerate() {
        for proof in &run.proofs {
            pairs.entry(&proof.id).or_default()[side] = Some(proof);
        }
    }
    for (id, [old, new]) in pairs {
        changes.extend(outcome(id, old, new));
        if let Some((old, new)) = old.zip(new) {
            mounts::compare(old, new, changes);
        }
        // Where the new run did not look, a finding is not gone.
        let Some(new) = new.filter(|it| matches!(it.outcome, Held | Broken)) else { continue };
        findings(old, new, changes);
        let Some(old) = old.filter(|it| matches!(it.outcome, Held | Broken)) else { continue };
        doubts(old, new, changes);
        changes.extend(evidence_level(old, new));
        if old.digest != new.digest {
            changes.push(Change::new(
                Unmeasured,
                "proof",
                id,
                old.digest.clone(),
                new.digest.clone(),
            ));
        }
    }
}

fn outcome(id: &str, old: Option<&Proof>, new: Option<&Proof>) -> Option<Change> {
    let effect = match (old.map(|it| it.outcome), new.map(|it| it.outcome)) {
        (old, new) if old == new => return None,
        (Some(Held), Some(Broken)) => Worse,
        (_, Some(Held)) => Better,
        (Some(Held | Broken), _) => Unmeasured,
        (_, Some(Broken | Inconclusive)) => Worse,
        (Some(Inconclusive), _) => Unmeasured,
        // It ran in neither.
        _ => return None,
    };
    let old = old.map(|proof| proof.outcome.to_string());
    let new = new.map(|proof| match proof.summary.as_str() {
        "" => proof.outcome.to_string(),
        summary => format!("{}: {summary}", proof.outcome),
    });
    Some(Change::new(effect, "proof", id, old, new))
}

/// What now rests on the probe's word alone is no longer measured from outside.
fn evidence_level(old: &Proof, new: &Proof) -> Option<Change> {
    let (was, is) = old.evidence_level.zip(new.evidence_level).filter(|(was, is)| was != is)?;
    let effect = if is == EvidenceLevel::Witnessed { Better } else { Unmeasured };
    let [was, is] = [was, is].map(|level| Some(format!("held, {level}")));
    Some(Change::new(effect, "proof", &new.id, was, is))
}

/// A proof of catalogue 1 is broken without saying where.
fn is_unlisted(proof: &Proof) -> bool {
    proof.outcome == Broken && proof.findings.is_empty()
}

fn findings(old: Option<&Proof>, new: &Proof, changes: &mut Vec<Change>) {
    let [before, after] = [old, Some(new)].map(|proof| {
        let mut findings = Vec::from_iter(proof.into_iter().flat_map(|it| &it.findings));
        // Of two with one name, the map keeps the last.
        findings.sort_by_key(|it| Reverse(it.severity));
        BTreeMap::from_iter(findings.into_iter().map(|it| ((&it.id, &it.subject), it)))
    });
    for key @ (id, subject) in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let (was, is) = (before.get(key), after.get(key));
        // What was seen holds figures that vary from run to run, so it is not compared.
        let effect = match (was, is) {
            (Some(was), Some(is)) if is.severity == was.severity => {
                changes.extend(extent(was, is).map(|change| change.at(subject)));
                continue;
            }
            (Some(was), Some(is)) if is.severity > was.severity => Better,
            (None, _) if old.is_some_and(is_unlisted) => Neutral,
            (_, Some(_)) => Worse,
            (_, None) if is_unlisted(new) => Unmeasured,
            // It may lie in what the proof could not see.
            (_, None) if !new.doubts.is_empty() => Neutral,
            (_, None) => Better,
        };
        let show = |it: &&Finding| format!("{}: {}", it.severity, it.seen);
        changes.push(Change::new(effect, "finding", id, was.map(show), is.map(show)).at(subject));
    }
}

/// A limit that was too high already may now be higher still, or gone.
fn extent(old: &Finding, new: &Finding) -> Option<Change> {
    // Half of the memory, which a tmpfs gets by default, differs a little between like hosts.
    const MARGIN: f64 = 1.01;
    let reach = |extent| if let Extent::UpTo(most) = extent { most as f64 } else { f64::INFINITY };
    let effect = match (reach(old.extent?), new.extent.map(reach)) {
        (was, None) if was.is_finite() => Unmeasured,
        (was, Some(is)) if is > was * MARGIN => Worse,
        (was, Some(is)) if was > is * MARGIN => Better,
        _ => return None,
    };
    let show = |finding: &Finding| match finding.extent {
        Some(Extent::UpTo(most)) => format!("{}, up to {most}: {}", finding.severity, finding.seen),
        Some(Extent::Unlimited) => format!("{}, unlimited: {}", finding.severity, finding.seen),
        None => format!("{}: {}", finding.severity, finding.seen),
    };
    Some(Change::new(effect, "finding", &new.id, Some(show(old)), Some(show(new))))
}

/// A doubt has no name that lasts from run to run, so only their number is compared.
fn doubts(old: &Proof, new: &Proof, changes: &mut Vec<Change>) {
    let effect = match new.doubts.len().cmp(&old.doubts.len()) {
        Ordering::Equal => return,
        _ if is_unlisted(old) || is_unlisted(new) => Neutral,
        Ordering::Greater => Unmeasured,
        Ordering::Less => Better,
    };
    let show = |proof: &Proof| {
        let seen: Vec<_> = proof.doubts.iter().map(|doubt| doubt.seen.as_str()).collect();
        (!seen.is_empty()).then(|| seen.join("; "))
    };
    changes.push(Change::new(effect, "doubt", &new.id, show(old), show(new)));
}
