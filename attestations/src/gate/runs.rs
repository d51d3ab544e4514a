//! The rules on a run as a whole: what it tested, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;

use super::case::{Gate, Remarks, Shard};
use crate::date;
use crate::run::{Run, TargetKind, Terms};
use crate::subject::{Role, Subject};
use crate::text::excerpt;

/// How far a signer's clock may be ahead of the verifier's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn check(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (name, run) = (shard.name, shard.run());
    for contradiction in shard.statement.contradictions() {
        remarks.deny(format!("{name}: {contradiction}"));
    }
    if let Some(weakening) = &run.weakening {
        remarks.void(format!("{name}: it was weakened on purpose with `{}`", excerpt(weakening)));
    }
    check_age(gate, shard, remarks);
    check_subjects(gate, shard, remarks);
    check_target(gate, run, remarks);
}

fn check_age(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (name, run) = (shard.name, shard.run());
    let (first, last) = (run.started_at.min(run.finished_at), run.started_at.max(run.finished_at));
    if last.duration_since(gate.at) > CLOCK_SKEW {
        remarks.deny(format!(
            "{name}: it is dated {}, in the future as of {}",
            date::show(last),
            date::show(gate.at)
        ));
    }
    let age = Duration::try_from(gate.at.duration_since(first)).unwrap_or_default();
    if let Some(most) = gate.policy.max_age.filter(|most| age > *most) {
        remarks.deny(format!(
            "{name}: it is stale: the run of {} is older than the max_age of {}",
            date::show(first),
            humantime::format_duration(most)
        ));
    }
}

fn check_subjects(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (name, subjects) = (shard.name, shard.statement.subjects());
    if subjects.is_empty() {
        remarks.deny(format!("{name}: it has no subject"));
    }
    if !subjects.iter().all(Subject::is_well_formed) {
        remarks.deny(format!("{name}: the digest of one of its subjects is malformed"));
    }
    if subjects.iter().any(Subject::is_dirty)
        && gate.subjects.iter().all(|wanted| wanted.role() != Role::Commit)
    {
        remarks.note(
            "the working tree was dirty, so the run says nothing certain of its commit".into(),
        );
    }
    for wanted in gate.subjects {
        let (role, digest) = (wanted.role(), wanted.digest());
        // A named file never stands for an image, though a manifest has the digest of one.
        let of_role = || {
            subjects.iter().filter(|subject| {
                subject.role() == role || (role, subject.role()) == (Role::File, Role::Executor)
            })
        };
        match of_role().find(|subject| subject.digest() == digest) {
            Some(subject) if subject.is_dirty() => {
                remarks.deny(format!(
                    "the working tree was dirty, so commit {digest} is not what was tested"
                ));
            }
            Some(_) => {}
            None if role == Role::File => {
                remarks.deny(format!(
                    "the file {} ({digest}) is not among the subjects",
                    wanted.name()
                ));
            }
            None => {
                let attested =
                    of_role().next().map_or("none".into(), |other| excerpt(&other.digest()));
                remarks.deny(format!(
                    "the {role} {digest} is not among the subjects, which name {attested}"
                ));
            }
        }
    }
}

fn check_target(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let Some(pins) = &gate.policy.targets else {
        if run.target.kind == TargetKind::Here {
            remarks.deny(
                "sandproof ran inside the sandbox, where a workload could have altered the run; only `targets = [\"here\"]` in a policy can accept that".into(),
            );
        }
        return;
    };
    if !pins.iter().any(|pin| pin.matches(&run.target)) {
        let pins: Vec<_> = pins.iter().map(ToString::to_string).collect();
        // Neither is what its user meant to gate, if the policy names another.
        let is_mendable = !run.target.kind.is_built_in() && run.target.kind != TargetKind::Here;
        remarks.deny_unless_accepted(
            is_mendable,
            format!(
                "another target was tested: {} ({}), where the policy's targets are {}",
                run.target.kind,
                excerpt(&run.target.digest),
                pins.join(", ")
            ),
        );
    }
}

/// Shards merge only if they tested the same thing in the same way.
pub(super) fn check_alike(shards: &[Shard<'_>], remarks: &mut Remarks) {
    let [first, _, ..] = shards else { return };
    // A shard that lists no files agrees with any, so the others cannot be measured by it.
    let first = shards.iter().find(|shard| shard.run().target.files.is_some()).unwrap_or(first);
    let (run, subjects) = (first.run(), BTreeSet::from_iter(first.statement.subjects()));
    let mut plugins: BTreeMap<&String, &String> = run.plugins.iter().collect();
    for other in shards {
        let other_run = other.run();
        let mut differences = Vec::new();
        if subjects != BTreeSet::from_iter(other.statement.subjects()) {
            differences.push("subjects");
        }
        if run.target.digest != other_run.target.digest {
            differences.push("target");
        }
        if run.target.image != other_run.target.image {
            differences.push("image");
        }
        let files = run.target.files.as_ref().zip(other_run.target.files.as_ref());
        if files.is_some_and(|(ours, theirs)| ours != theirs) {
            differences.push("the files that the target names");
        }
        let (ours, theirs) = (&run.terms, &other_run.terms);
        if ours.profile != theirs.profile {
            differences.push("profile");
        }
        if BTreeSet::from_iter(&ours.promise) != BTreeSet::from_iter(&theirs.promise) {
            differences.push("promise");
        }
        if (ours.limits, &ours.allow) != (theirs.limits, &theirs.allow) {
            differences.push("limits");
        }
        let lists = |terms: &Terms| {
            terms.protect.named().map(|(_, list)| BTreeSet::from_iter(list.to_vec()))
        };
        if lists(ours) != lists(theirs) {
            differences.push("protect");
        }
        if ours.network != theirs.network {
            differences.push("network");
        }
        if run.catalogue() != other_run.catalogue() {
            differences.push("catalogue");
        }
        // Each holds the plugins of what is promised, and of what it alone was asked to run.
        let mut has_other_plugin = false;
        for (name, text) in &other_run.plugins {
            has_other_plugin |= *plugins.entry(name).or_insert(text) != text;
        }
        if has_other_plugin {
            differences.push("plugins");
        }
        if run.host != other_run.host {
            remarks.note(
                "the shards ran on different kinds of host, and each proof speaks for its own"
                    .into(),
            );
        }
        if !differences.is_empty() {
            remarks.deny(format!(
                "{} and {} are not shards of one run: they differ in {}",
                first.name,
                other.name,
                differences.join(", ")
            ));
        }
    }
}
