//! The rules on what a run chose for itself: its catalogue, profile, limits, allowances,
//! protected paths and network.

use super::case::{Gate, Remarks, Shard};
use crate::catalogue::VERSION;
use crate::run::{Run, Terms};
use crate::text::excerpt;

pub(super) fn check(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let run = shard.run();
    check_catalogue(gate, shard, remarks);
    check_profile(gate, shard, remarks);
    check_limits(gate, run, remarks);
    check_open_files(gate, run, remarks);
    check_monitor_pids(gate, run, remarks);
    check_allowances(gate, run, remarks);
    check_protections(gate, run, remarks);
    check_network(gate, run, remarks);
}

/// `accept` leaves alone the terms that several targets share.
fn deny_looser(gate: &Gate<'_>, remarks: &mut Remarks, reason: String) {
    remarks.deny_unless_accepted(!gate.policy.is_shared(), reason);
}

fn check_catalogue(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (name, run) = (shard.name, shard.run());
    let version = run.catalogue_version;
    match gate.policy.min_catalogue {
        Some(least) if version < least => remarks.deny(format!(
            "{name}: it is of catalogue {version}, and the policy's min_catalogue is {least}"
        )),
        _ if (1..VERSION).contains(&version) => remarks.note(format!(
            "the run is of catalogue {version}, older than this release's catalogue {VERSION}, \
             whose proofs see more; `min_catalogue = {VERSION}` in a policy denies such runs"
        )),
        _ => {}
    }
    let terms = &run.terms;
    let has_later_terms = !run.features().is_empty()
        || !terms.promise.is_empty()
        || terms.limits.open_files.is_some();
    if version == 1 && has_later_terms {
        remarks.deny(format!(
            "{name}: it claims catalogue 1, but has a profile, a promise, a limit or another term that came later"
        ));
    }
}

fn check_profile(gate: &Gate<'_>, shard: &Shard<'_>, remarks: &mut Remarks) {
    let (terms, accepted) = (&shard.run().terms, &gate.policy.profiles);
    if !accepted.contains(&terms.profile) {
        let accepted: Vec<_> = accepted.iter().map(String::as_str).collect();
        deny_looser(
            gate,
            remarks,
            format!(
                "the run chose the profile `{}`, not {}; only a policy's `profiles` can accept that",
                excerpt(&terms.profile),
                accepted.join(" or ")
            ),
        );
    } else if let Err(error) = terms.check_for(&shard.run().target) {
        remarks.deny(format!("{}: {error}", shard.name));
    }
}

fn check_limits(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    for ((name, value, unit), (_, most, _)) in
        run.terms.limits.named().into_iter().zip(gate.policy.limits.named())
    {
        let Some(most) = most else { continue };
        let Some(value) = value else {
            deny_looser(
                gate,
                remarks,
                format!(
                    "the run withdrew the {name} limit; only `{name} = \"none\"` in a policy's [limits] \
                 can accept that"
                ),
            );
            continue;
        };
        // To most engines a limit of 0 means none.
        if value <= 0.0 || value.is_nan() {
            remarks.deny(format!("the {name} limit of {value} is no limit"));
        } else if value > most {
            let rounds_alike = unit.show(value) == unit.show(most);
            let show = |figure: f64| {
                if rounds_alike { unit.show_exactly(figure) } else { unit.show(figure) }
            };
            deny_looser(
                gate,
                remarks,
                format!(
                    "the {name} limit of {} is looser than {}; only a policy's [limits] can accept that",
                    show(value),
                    show(most)
                ),
            );
        }
    }
}

fn check_open_files(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let Some(most) = gate.policy.limits.open_files else { return };
    match run.terms.limits.open_files {
        None | Some(0) => deny_looser(
            gate,
            remarks,
            format!(
                "the run has no open_files limit, and the policy's [limits] asks for {most} at most"
            ),
        ),
        Some(files) if files > most => deny_looser(
            gate,
            remarks,
            format!("the open_files limit of {files} is looser than the policy's {most}"),
        ),
        Some(_) => {}
    }
}

fn check_monitor_pids(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let [tasks, most] = [run.terms.limits, gate.policy.limits].map(|it| it.most_monitor_pids());
    if tasks > most && (run.terms.limits.monitor_pids.is_some() || run.terms.has_check("monitor")) {
        deny_looser(
            gate,
            remarks,
            format!(
                "the monitor_pids limit of {tasks} is looser than {most}; only a policy's [limits] can accept that"
            ),
        );
    }
}

fn check_allowances(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let mut granted = Terms::of_profile(&run.terms.profile);
    (granted.allow, granted.limits) = (gate.policy.allow.over(granted.allow), gate.policy.limits);
    for (name, extra) in run.terms.allowed_beyond(&granted) {
        for entry in extra {
            deny_looser(
                gate,
                remarks,
                format!(
                    "the run allowed itself `{}` under {name}; only a policy's [allow] can accept that",
                    excerpt(&entry)
                ),
            );
        }
    }
}

fn check_protections(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let (terms, least) = (&run.terms, &gate.policy.protect);
    for path in terms.protect.except.iter().filter(|path| !least.except.contains(path)) {
        deny_looser(
            gate,
            remarks,
            format!(
                "the run took `{}` from the protected paths; only `except` in a policy's [protect] \
             can accept that",
                excerpt(path)
            ),
        );
    }
    let proofs = ["secrets-unreadable", "writes-confined", "secrets-unreadable"];
    for (((name, in_force), (_, wanted)), proof) in
        run.protected().into_iter().zip(least.named()).zip(proofs)
    {
        for path in wanted.iter().filter(|path| !in_force.contains(path)) {
            remarks.deny(format!(
                "the policy's [protect] has `{}` under {name}, and the run does not",
                excerpt(path)
            ));
        }
        // A list that no proof reads protects nothing.
        let is_tested = run.promises(proof) && run.excuse(proof).is_none();
        if !wanted.is_empty() && !is_tested {
            remarks.deny(format!(
                "the policy's [protect] has paths under {name}, but the run does not promise \
                 {proof}, which tests them"
            ));
        }
    }
}

/// A run with no `[network]` promises more than one with it, so any policy accepts that.
fn check_network(gate: &Gate<'_>, run: &Run, remarks: &mut Remarks) {
    let Some(network) = &run.terms.network else { return };
    let chosen = excerpt(&network.describe());
    match &gate.policy.network {
        None => deny_looser(
            gate,
            remarks,
            format!(
                "the run allowed itself a network ({chosen}); only a policy's [network] can accept that"
            ),
        ),
        Some(named) => {
            for way in network.beyond(named) {
                deny_looser(
                    gate,
                    remarks,
                    format!(
                        "the run's [network] ({chosen}) is not the policy's ({}): {}",
                        excerpt(&named.describe()),
                        excerpt(&way)
                    ),
                );
            }
        }
    }
}
