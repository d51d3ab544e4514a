//! What two runs promised, and of what.

use std::collections::BTreeSet;

use super::change::Effect::{Better, Neutral, Unmeasured, Worse};
use super::change::{Change, Effect};
use super::files;
use crate::run::{Limits, Network, Run, Target, Terms, TrialOutcome};

pub(super) fn compare(old: &Run, new: &Run, changes: &mut Vec<Change>) {
    limits(&old.terms.limits, &new.terms.limits, changes);
    allowances(&old.terms, &new.terms, changes);
    protections(old, new, changes);
    commands(&old.target, &new.target, changes);
    files::compare(&old.target, &new.target, changes);
    let mut setting = |id, effect, read: fn(&Run) -> Option<String>| {
        if read(old) != read(new) {
            changes.push(Change::new(effect, "run", id, read(old), read(new)));
        }
    };
    // Another profile drops checks even of the proofs that it keeps.
    let keeps_all = new.terms.extends(&old.terms.profile);
    setting("profile", if keeps_all { Better } else { Unmeasured }, |run| {
        Some(run.terms.profile.clone())
    });
    let is_older = new.catalogue_version < old.catalogue_version;
    setting("catalogue", if is_older { Unmeasured } else { Neutral }, |run| {
        Some(run.catalogue_version.to_string())
    });
    let opened = of_network(old.terms.network.as_ref(), new.terms.network.as_ref());
    setting("network", opened, |run| run.terms.network.as_ref().map(Network::describe));
    setting("weakening", if new.weakening.is_some() { Worse } else { Better }, |run| {
        run.weakening.clone()
    });
    setting("image", Neutral, |run| run.target.image.clone());
    setting("agent", Neutral, |run| run.target.agent.as_ref()?.version.clone());
    setting("settings", Neutral, |run| {
        let files = run
            .target
            .agent
            .as_ref()?
            .settings
            .iter()
            .map(|(file, digest)| format!("{file} {digest}"));
        Some(Vec::from_iter(files).join(", "))
    });
    if let (Some(_), Some(pod)) = (&old.target.pod, &new.target.pod) {
        setting("pod", Neutral, |run| Some(run.target.digest.clone()));
        setting("witness", Neutral, |run| run.target.pod.as_ref()?.witness_namespace.clone());
        // Only with a guest image is the network tried from the pod's first instant.
        let effect = if pod.guest_image.is_none() { Unmeasured } else { Neutral };
        setting("guest_image", effect, |run| run.target.pod.as_ref()?.guest_image.clone());
    }
    for name in missed(new).difference(&missed(old)) {
        changes
            .push(Change::new(Worse, "run", "calibration", None, Some("missed".into())).at(name));
    }
}

fn commands(old: &Target, new: &Target, changes: &mut Vec<Change>) {
    let (was, is) = (old.describe(), new.describe());
    if was != is {
        let change = Change::new(Neutral, "run", "target", Some(was), Some(is));
        let are_lines = old.kind == new.kind && old.command.is_some();
        changes.push(if are_lines { change.word_by_word() } else { change });
    }
    let pairs = old.further_commands().into_iter().zip(new.further_commands());
    for ((_, was), (word, is)) in pairs.filter(|((_, was), (_, is))| was != is) {
        let [was, is] = [was, is].map(|line| line.map(String::from));
        changes.push(Change::new(Neutral, "run", &format!("{word}_cmd"), was, is).word_by_word());
    }
}

fn of_network(old: Option<&Network>, new: Option<&Network>) -> Effect {
    match (old, new) {
        (None, _) => Worse,
        (_, None) => Better,
        (Some(old), Some(new)) if !new.beyond(old).is_empty() => Worse,
        (Some(old), Some(new)) if !old.beyond(new).is_empty() => Better,
        _ => Neutral,
    }
}

fn missed(run: &Run) -> BTreeSet<&String> {
    let trials = run.calibration.iter().flat_map(|calibration| &calibration.weakenings);
    trials.filter(|it| it.outcome == TrialOutcome::Missed).map(|it| &it.name).collect()
}

fn limits(old: &Limits, new: &Limits, changes: &mut Vec<Change>) {
    let all = |limits: &Limits| {
        let named = limits.named().map(|(name, value, unit)| (name, value, Some(unit)));
        named.into_iter().chain([
            ("open_files", limits.open_files.map(f64::from), None),
            ("monitor_pids", Some(limits.most_monitor_pids().into()), None),
        ])
    };
    for ((name, was, unit), (_, is, _)) in all(old).zip(all(new)).filter(|(old, new)| old != new) {
        // To most engines a limit of 0 means none.
        let reach = |value: Option<f64>| value.filter(|it| *it > 0.0).unwrap_or(f64::INFINITY);
        let effect = if reach(is) < reach(was) { Better } else { Worse };
        let rounded = |value: f64| unit.map_or(value.to_string(), |unit| unit.show(value));
        let rounds_alike = was.map(rounded) == is.map(rounded);
        let show = |value: f64| match unit {
            Some(unit) if rounds_alike => unit.show_exactly(value),
            _ => rounded(value),
        };
        changes.push(Change::new(effect, "limit", name, was.map(show), is.map(show)));
    }
}

fn allowances(old: &Terms, new: &Terms, changes: &mut Vec<Change>) {
    for (name, entries) in new.allowed_beyond(old) {
        changes.extend(
            entries.into_iter().map(|it| Change::new(Worse, "allowance", name, None, Some(it))),
        );
    }
    for (name, entries) in old.allowed_beyond(new) {
        changes.extend(
            entries.into_iter().map(|it| Change::new(Better, "allowance", name, Some(it), None)),
        );
    }
}

fn protections(old: &Run, new: &Run, changes: &mut Vec<Change>) {
    for ((name, was), (_, is)) in old.protected().into_iter().zip(new.protected()) {
        let [was, is] = [was, is].map(BTreeSet::from_iter);
        let (gone, added) = (was.difference(&is).cloned(), is.difference(&was).cloned());
        changes.extend(gone.map(|it| Change::new(Worse, "protection", name, Some(it), None)));
        changes.extend(added.map(|it| Change::new(Better, "protection", name, None, Some(it))));
    }
}
