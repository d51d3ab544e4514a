//! The rules on each proof, across shards: outcomes, pins, waivers and calibration.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Findings, Gate, Shard};
use crate::catalogue::{self, CUSTOM_PREFIX};
use crate::date;
use crate::record::{Outcome, Proof, Target, TargetKind, TrialOutcome};
use crate::text::excerpt;

/// Every result of each proof, with the target that it was seen on.
type Results<'a> = BTreeMap<&'a str, Vec<(&'a Proof, &'a Target)>>;

/// Returns a line for each waiver of the policy.
pub(super) fn check(gate: &Gate<'_>, shards: &[Shard<'_>], findings: &mut Findings) -> Vec<String> {
    let mut results = Results::new();
    for shard in shards {
        check_complete(gate, shard, findings);
        let run = shard.statement.run();
        for proof in &run.proofs {
            results.entry(&proof.id).or_default().push((proof, &run.target));
        }
    }
    let mut waivers = Waivers::new(gate);
    for (id, seen) in &results {
        let ran = seen.iter().any(|(proof, _)| proof.outcome != Outcome::Skipped);
        // A shard skips what another one ran.
        for (proof, target) in
            seen.iter().filter(|(proof, _)| !ran || proof.outcome != Outcome::Skipped)
        {
            if let Some(fault) = fault(gate, proof, target)
                && let Err(lapse) = waivers.excuse(proof, target)
            {
                findings.deny(format!("{} {fault}{lapse}", excerpt(id)));
            }
        }
        if !ran && gate.policy.may_skip.contains(*id) {
            findings.note(format!("{} was skipped, as may_skip permits", excerpt(id)));
        }
    }
    check_calibration(gate, shards, &results, findings);
    waivers.describe()
}

/// Each shard lists every proof of its catalogue and every pinned one, once, and invents none.
fn check_complete(gate: &Gate<'_>, shard: &Shard<'_>, findings: &mut Findings) {
    let (name, run) = (shard.name, shard.statement.run());
    let Some(catalogue) = catalogue::proofs(run.catalogue_version) else {
        return findings.deny(format!(
            "{name}: catalogue version {} is unknown to this release, which has version {}",
            run.catalogue_version,
            catalogue::VERSION
        ));
    };
    let mut listed = HashSet::new();
    for proof in &run.proofs {
        let id = excerpt(&proof.id);
        if !listed.insert(proof.id.as_str()) {
            findings.deny(format!("{id} is listed twice"));
        }
        match gate.policy.custom.get(&proof.id) {
            Some(pin) if proof.digest.as_ref() != Some(pin) => findings.deny(format!(
                "{id} is not the pinned proof: its digest is {}, and the policy pins {pin}",
                excerpt(proof.digest.as_deref().unwrap_or("missing"))
            )),
            Some(_) => {}
            None if proof.id.starts_with(CUSTOM_PREFIX) => findings.note(format!(
                "{id} is not pinned by a policy, so it shows only what its author chose ({})",
                excerpt(proof.digest.as_deref().unwrap_or("no digest"))
            )),
            None if catalogue.iter().any(|(known, _)| *known == proof.id) => {}
            None => findings.deny(format!("{id} is no proof of the attested catalogue")),
        }
    }
    let needed =
        catalogue.iter().map(|(id, _)| *id).chain(gate.policy.custom.keys().map(String::as_str));
    for id in needed.filter(|id| !listed.contains(id)) {
        findings.deny(format!("{id} is missing from the attestation"));
    }
}

/// What is wrong with a result, waivers aside.
fn fault(gate: &Gate<'_>, proof: &Proof, target: &Target) -> Option<String> {
    let (policy, id) = (gate.policy, &proof.id);
    let optional = id.starts_with(CUSTOM_PREFIX) && !policy.custom.contains_key(id);
    match proof.outcome {
        Outcome::Held => None,
        Outcome::Broken | Outcome::Inconclusive => {
            Some(format!("is {}: {}", proof.outcome, excerpt(&proof.summary)))
        }
        Outcome::NotApplicable if !catalogue::may_not_apply(id, target.kind) => Some(format!(
            "is marked not-applicable, but it applies to every `{}` target",
            target.kind
        )),
        Outcome::NotApplicable if policy.require.contains(id) => {
            Some("is not-applicable, and the policy requires it to be held".into())
        }
        Outcome::NotApplicable => None,
        Outcome::Skipped if optional || policy.may_skip.contains(id) => None,
        Outcome::Skipped => Some("was skipped".into()),
    }
}

struct Waivers<'a> {
    gate: &'a Gate<'a>,
    /// The places in the policy of each proof's waivers.
    places: HashMap<&'a str, Vec<usize>>,
    used: HashSet<usize>,
}

impl<'a> Waivers<'a> {
    fn new(gate: &'a Gate<'a>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, waiver) in gate.policy.waivers.iter().enumerate() {
            places.entry(waiver.proof.as_str()).or_default().push(place);
        }
        Self { gate, places, used: HashSet::new() }
    }

    /// Uses a waiver for this result. The error is the end of a sentence, about one that lapsed.
    fn excuse(&mut self, proof: &Proof, target: &Target) -> Result<(), String> {
        let mut lapse = String::new();
        for &place in self.places.get(proof.id.as_str()).into_iter().flatten() {
            let waiver = &self.gate.policy.waivers[place];
            if waiver.outcome != proof.outcome
                || waiver.target.as_ref().is_some_and(|pin| !pin.matches(target))
            {
                continue;
            }
            if self.gate.at <= waiver.expires.0 {
                self.used.insert(place);
                return Ok(());
            }
            lapse = format!(" (its waiver expired at {})", date::show(waiver.expires.0));
        }
        Err(lapse)
    }

    fn describe(&self) -> Vec<String> {
        let waivers = self.gate.policy.waivers.iter().enumerate();
        let lines = waivers.map(|(place, waiver)| {
            let state = match self.used.contains(&place) {
                true => "used",
                false if self.gate.at > waiver.expires.0 => "expired",
                false => "not used",
            };
            let until = date::show(waiver.expires.0);
            format!(
                "{} may be {} until {until} ({state}): {}",
                waiver.proof, waiver.outcome, waiver.reason
            )
        });
        lines.collect()
    }
}

fn check_calibration(
    gate: &Gate<'_>,
    shards: &[Shard<'_>],
    results: &Results<'_>,
    findings: &mut Findings,
) {
    let calibrations = shards.iter().filter_map(|shard| shard.statement.run().calibration.as_ref());
    let trials: Vec<_> = calibrations
        .filter(|calibration| {
            matches!(calibration.runtime, TargetKind::Embedded | TargetKind::Docker)
        })
        .flat_map(|calibration| &calibration.weakenings)
        .collect();
    let (mut caught, mut missed, mut untried) = (HashSet::new(), HashMap::new(), HashMap::new());
    for trial in &trials {
        let broke: HashSet<_> = trial.broke.iter().collect();
        let expected = trial.expected.iter();
        match trial.outcome {
            TrialOutcome::Caught => {
                caught.extend(expected.filter(|id| broke.contains(id)).map(String::as_str))
            }
            TrialOutcome::Missed => {
                findings
                    .note(format!("calibration missed the weakening `{}`", excerpt(&trial.name)));
                missed.extend(expected.map(|id| (id.as_str(), &trial.name)));
            }
            TrialOutcome::Unsupported => untried.extend(expected.map(|id| (id.as_str(), trial))),
        }
    }
    if !gate.policy.require_calibration || shards.is_empty() {
        return;
    }
    if trials.is_empty() {
        return findings.deny(
            "the policy requires calibration, and none is attested; use `prove --calibrate`".into(),
        );
    }
    // A custom proof has a control of its own, and no weakening.
    let held = results.iter().filter(|(id, seen)| {
        !id.starts_with(CUSTOM_PREFIX)
            && seen.iter().any(|(proof, _)| proof.outcome == Outcome::Held)
    });
    for (id, _) in held {
        let lack = match (missed.get(id), untried.get(id)) {
            (Some(weakening), _) => {
                format!("calibration missed its weakening `{}`", excerpt(weakening))
            }
            _ if caught.contains(id) => continue,
            (None, Some(_)) if gate.policy.may_be_uncalibrated.contains(*id) => {
                findings.note(format!("{id} is uncalibrated, as may_be_uncalibrated permits"));
                continue;
            }
            (None, Some(trial)) => format!(
                "its weakening `{}` could not be tried ({}); \
                 only a policy's may_be_uncalibrated can accept that",
                excerpt(&trial.name),
                excerpt(&trial.detail)
            ),
            (None, None) => "calibration did not show that it can fail".into(),
        };
        findings.deny(format!("{} held, but {lack}", excerpt(id)));
    }
}
