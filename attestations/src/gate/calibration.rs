//! The rules on calibration: none may have missed, and a policy may ask that each proof can fail.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::case::{Gate, Remarks, Shard};
use crate::catalogue::{self, CUSTOM_PREFIX};
use crate::run::{Outcome, TargetKind, Trial, TrialOutcome};
use crate::text::excerpt;

pub(super) fn check(gate: &Gate<'_>, shards: &[Shard<'_>], remarks: &mut Remarks) {
    let mut trials = Vec::new();
    for shard in shards {
        let Some(calibration) = &shard.run().calibration else { continue };
        for trial in &calibration.weakenings {
            check_trial(shard, trial, remarks);
        }
        if matches!(calibration.runtime, TargetKind::Embedded | TargetKind::Docker) {
            trials.extend(&calibration.weakenings);
        }
    }
    if !gate.policy.require_calibration || shards.is_empty() {
        return;
    }
    if trials.is_empty() {
        return remarks.deny(
            "the policy requires calibration, and none is attested; use `prove --calibrate`".into(),
        );
    }
    // One shard's calibration speaks for the others, which must have its catalogue and plugins.
    // A custom proof has a control of its own, and no weakening.
    let proofs = shards.iter().flat_map(|shard| &shard.run().proofs);
    let held = proofs.filter(|it| it.outcome == Outcome::Held && !it.id.starts_with(CUSTOM_PREFIX));
    check_each_can_fail(gate, held.map(|proof| proof.id.as_str()).collect(), &trials, remarks);
}

fn check_trial(shard: &Shard<'_>, trial: &Trial, remarks: &mut Remarks) {
    let (name, version) = (excerpt(&trial.name), shard.run().catalogue_version);
    match trial.outcome {
        TrialOutcome::Missed => remarks.void(format!(
            "calibration missed its weakening `{name}`, which must break {}",
            excerpt(&trial.expected.join(", "))
        )),
        TrialOutcome::Inconclusive => remarks.note(format!(
            "calibration was inconclusive for the weakening `{name}`: {}",
            excerpt(&trial.detail)
        )),
        TrialOutcome::Caught | TrialOutcome::Unsupported => {}
    }
    let Some(catalogue) = catalogue::proofs(version) else { return };
    let mut named = trial.expected.iter().chain(&trial.broke);
    let is_known =
        |id: &str| id.starts_with(CUSTOM_PREFIX) || catalogue.iter().any(|(known, _)| *known == id);
    if let Some(id) = named.find(|id| !is_known(id)) {
        remarks.deny(format!(
            "{}: its calibration names {}, which its catalogue {version} lacks",
            shard.name,
            excerpt(id)
        ));
    }
}

fn check_each_can_fail(
    gate: &Gate<'_>,
    held: BTreeSet<&str>,
    trials: &[&Trial],
    remarks: &mut Remarks,
) {
    let (mut settled, mut unsettled, mut untried) =
        (HashSet::new(), HashMap::new(), HashMap::new());
    for trial in trials {
        let broke: HashSet<_> = trial.broke.iter().map(String::as_str).collect();
        let expected = trial.expected.iter().map(String::as_str);
        match trial.outcome {
            TrialOutcome::Caught => settled.extend(expected.filter(|id| broke.contains(id))),
            // It has denied already.
            TrialOutcome::Missed => settled.extend(expected),
            TrialOutcome::Inconclusive => unsettled.extend(expected.map(|id| (id, trial))),
            TrialOutcome::Unsupported => untried.extend(expected.map(|id| (id, trial))),
        }
    }
    for id in held {
        let lack = match (unsettled.get(id), untried.get(id)) {
            // Another weakening that was caught does not show that this one would be.
            (Some(trial), _) => format!(
                "the trial of its weakening `{}` was inconclusive; calibrate again",
                excerpt(&trial.name)
            ),
            _ if settled.contains(id) => continue,
            (None, Some(_)) if gate.policy.may_be_uncalibrated.contains(id) => {
                remarks.note(format!("{id} is uncalibrated, as may_be_uncalibrated permits"));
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
        remarks.deny(format!("{} held, but {lack}", excerpt(id)));
    }
}
