//! The rules on each proof, across shards: outcomes, findings, pins and waivers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::case::{Gate, Remarks, Shard};
use super::waivers::Waivers;
use crate::catalogue::{self, CUSTOM_PREFIX, proof_of};
use crate::findings;
use crate::run::{Cause, EvidenceLevel, Outcome, Proof, Run, Target};
use crate::text::{excerpt, first_few, grouped};

/// The most subjects that one reason names.
const MOST_NAMED: usize = 20;

/// What is wrong with a proof, as the rest of a sentence, and which findings those are, if any.
type Fault = (String, Option<String>);

pub(super) fn check(
    gate: &Gate<'_>,
    shards: &[Shard<'_>],
    waivers: &mut Waivers<'_>,
    remarks: &mut Remarks,
) {
    let mut results = BTreeMap::<&str, Vec<_>>::new();
    for shard in shards {
        check_complete(gate, shard, remarks);
        for proof in &shard.run().proofs {
            if let Some(contradiction) = contradiction(proof) {
                remarks.deny(format!("{} {contradiction}", excerpt(&proof.id)));
            }
            results.entry(&proof.id).or_default().push((proof, shard.run()));
        }
    }
    for (id, mut seen) in results {
        // A shard leaves out what another one ran.
        if seen.iter().any(|(proof, run)| !is_left_out(proof, run)) {
            seen.retain(|(proof, run)| !is_left_out(proof, run));
        }
        for (proof, run) in seen {
            for (fault, finding) in unwaived(gate, proof, run, waivers) {
                let reason = format!("{} {fault}", excerpt(id));
                remarks.topics.extend(finding.map(|finding| (reason.clone(), finding)));
                remarks.deny_unless_accepted(can_be_waived(gate, proof), reason);
            }
            check_evidence(gate, proof, remarks);
            if proof.outcome == Outcome::Skipped && gate.policy.may_skip.contains(id) {
                remarks.note(format!("{} was skipped, as may_skip permits", excerpt(id)));
            }
        }
    }
}

/// Whether it failed, in a way that a waiver in this policy could name.
fn can_be_waived(gate: &Gate<'_>, proof: &Proof) -> bool {
    proof.outcome.is_failure()
        && (!proof.id.starts_with(CUSTOM_PREFIX) || gate.policy.custom.contains_key(&proof.id))
        && proof.findings.iter().all(|finding| findings::check(&finding.id).is_ok())
}

/// No waiver speaks of evidence: only `may_be_probed` does.
fn check_evidence(gate: &Gate<'_>, proof: &Proof, remarks: &mut Remarks) {
    let Some(excepted) = &gate.policy.witnessed_but else { return };
    let how = match proof.evidence_level {
        _ if proof.outcome != Outcome::Held || excepted.contains(&proof.id) => return,
        Some(EvidenceLevel::Witnessed) => return,
        Some(EvidenceLevel::Probed) => "on the probe's word",
        None => "with no evidence_level",
    };
    remarks.deny(format!(
        "{} held {how}, and the policy asks for witnessed; only its may_be_probed can accept that",
        excerpt(&proof.id)
    ));
}

/// Each shard lists every promised, required and pinned proof, once, and invents none.
fn check_complete(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (name, run) = (shard.name, shard.run());
    let Some(catalogue) = catalogue::proofs(run.catalogue_version) else {
        return remarks.deny(format!(
            "{name}: catalogue version {} is unknown to this release, which has version {}",
            run.catalogue_version,
            catalogue::VERSION
        ));
    };
    let has = |id: &str| catalogue.iter().any(|(known, _)| *known == id);
    let mut listed = HashSet::new();
    for proof in &run.proofs {
        let id = excerpt(&proof.id);
        if !listed.insert(proof.id.as_str()) {
            remarks.deny(format!("{id} is listed twice"));
        }
        match gate.policy.custom.get(&proof.id) {
            Some(pin) if proof.digest.as_ref() != Some(pin) => remarks.deny(format!(
                "{id} is not the pinned proof: its digest is {}, and the policy pins {pin}",
                excerpt(proof.digest.as_deref().unwrap_or("missing"))
            )),
            Some(_) => {}
            None if proof.id.starts_with(CUSTOM_PREFIX) => remarks.note(format!(
                "{id} is not pinned by a policy, so it shows only what its author chose ({})",
                excerpt(proof.digest.as_deref().unwrap_or("no digest"))
            )),
            None if has(&proof.id) => {}
            None => remarks.deny(format!("{id} is no proof of the attested catalogue")),
        }
    }
    let policy = gate.policy;
    for id in policy.require.iter().filter(|id| !has(id) && !policy.custom.contains_key(*id)) {
        remarks.deny(format!(
            "the policy requires {id}, which the run's catalogue {} lacks",
            run.catalogue_version
        ));
    }
    let ids = catalogue.iter().map(|(id, _)| *id);
    let needed = ids.filter(|id| run.promises(id) || policy.require.contains(*id));
    for id in needed.chain(policy.custom.keys().map(String::as_str)) {
        if !listed.contains(id) {
            remarks.deny(format!("{id} is missing from the attestation"));
        }
    }
}

/// How an outcome disagrees with its findings or doubts. No waiver excuses that. A broken proof
/// may have no finding, as one of catalogue 1 has none.
fn contradiction(proof: &Proof) -> Option<String> {
    let outcome = proof.outcome;
    if let Some(stray) = proof.findings.iter().find(|it| proof_of(&it.id) != Some(&proof.id)) {
        return Some(format!("has the finding `{}`, which is not its own", excerpt(&stray.id)));
    }
    match (proof.findings.first(), proof.doubts.first()) {
        (Some(finding), _) if outcome != Outcome::Broken => {
            Some(format!("is marked {outcome}, but has the finding {}", excerpt(&finding.id)))
        }
        (_, Some(doubt)) if !outcome.is_failure() => {
            Some(format!("is marked {outcome}, but has a doubt: {}", excerpt(&doubt.seen)))
        }
        _ => None,
    }
}

/// Whether a proof could have run, but was not selected or not promised.
fn is_left_out(proof: &Proof, run: &Run) -> bool {
    match proof.outcome {
        Outcome::Skipped => true,
        Outcome::NotApplicable => run.excuse(&proof.id).is_some_and(|excuse| !excuse.is_firm),
        _ => false,
    }
}

/// What is wrong with a result and is not waived.
fn unwaived(gate: &Gate<'_>, proof: &Proof, run: &Run, waivers: &mut Waivers<'_>) -> Vec<Fault> {
    let faults = match proof.outcome {
        Outcome::Broken if !proof.findings.is_empty() => {
            findings_and_doubts(proof, &run.target, waivers)
        }
        _ => fault(gate, proof, run).into_iter().map(|fault| (fault, None)).collect(),
    };
    if faults.is_empty() {
        return faults;
    }
    match waivers.excuse(&proof.id, &run.target, |waiver| waiver.names_outcome(proof.outcome)) {
        Ok(()) => Vec::new(),
        Err(lapse) => {
            faults.into_iter().map(|(fault, finding)| (fault + &lapse, finding)).collect()
        }
    }
}

/// With its findings waived, a proof that has a doubt is left as good as inconclusive.
fn findings_and_doubts(proof: &Proof, target: &Target, waivers: &mut Waivers<'_>) -> Vec<Fault> {
    let unwaived = Vec::from_iter(proof.findings.iter().filter_map(|finding| {
        let excuse = waivers.excuse(&proof.id, target, |waiver| waiver.names_finding(finding));
        excuse.err().map(|lapse| (lapse, finding))
    }));
    let mut faults = Vec::new();
    for (lapse, alike) in grouped(&unwaived, |(lapse, _)| lapse) {
        for cause in Cause::all(alike.iter().map(|(_, finding)| *finding)) {
            let which = format!("{:?}", (cause.id, BTreeSet::from_iter(cause.subjects())));
            faults.push((format!("is broken: {}{lapse}", describe(&cause)), Some(which)));
        }
    }
    if !proof.doubts.is_empty()
        && let Err(lapse) =
            waivers.excuse(&proof.id, target, |waiver| waiver.names_outcome(Outcome::Inconclusive))
    {
        let doubts = proof.doubts.iter().map(|doubt| excerpt(&doubt.seen));
        faults.extend(doubts.map(|seen| (format!("has a doubt: {seen}{lapse}"), None)));
    }
    faults
}

/// The findings of one cause, with what was seen of the first.
fn describe(cause: &Cause<'_>) -> String {
    let subjects = cause.subjects().map(|subject| format!("`{}`", excerpt(&subject)));
    let (id, seen) = (excerpt(cause.id), excerpt(&cause.findings[0].seen));
    match cause.findings[..] {
        [only] if only.subject.is_empty() => format!("{id}: {seen}"),
        [_] => format!("{id} at {}: {seen}", first_few(subjects, 1)),
        _ => format!("{id} at {}. Of the first: {seen}", first_few(subjects, MOST_NAMED)),
    }
}

/// What is wrong with an outcome, waivers aside.
fn fault(gate: &Gate<'_>, proof: &Proof, run: &Run) -> Option<String> {
    let (policy, id, kind) = (gate.policy, &proof.id, run.target.kind);
    let is_required = policy.require.contains(id) || policy.custom.contains_key(id);
    match proof.outcome {
        Outcome::Held => None,
        Outcome::Broken | Outcome::Inconclusive => {
            Some(format!("is {}: {}", proof.outcome, excerpt(&proof.summary)))
        }
        Outcome::NotApplicable => match run.excuse(id) {
            None => Some(format!(
                "is marked not-applicable, but it is promised, and applies to a `{kind}` target"
            )),
            Some(excuse) => is_required.then(|| {
                format!("is not-applicable, and the policy requires it to be held ({})", excuse.why)
            }),
        },
        Outcome::Skipped => {
            let is_needed = is_required || run.promises(id);
            (is_needed && !policy.may_skip.contains(id)).then(|| "was skipped".into())
        }
    }
}
