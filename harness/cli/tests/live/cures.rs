//! A cure fits its line, and following it removes its finding.

use std::collections::BTreeSet;

use libtest_mimic::Trial;

use crate::commands::target;
use crate::desk::Desk;
use crate::need::Need;
use crate::run::{Run, only, prove};
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(bubblewrap_s_cures_work, [Need::Root, Need::Program("bwrap")]),
        trial!(podman_s_cures_work, [Need::Root, Need::Program("podman")]),
        trial!(a_stop_command_that_is_slow_by_itself_is_told_so, []),
        trial!(where_a_start_takes_seconds_a_late_stop_is_a_doubt, []),
    ]
}

fn cures(run: &Run) -> BTreeSet<&str> {
    let findings = run.proofs().iter().flat_map(|proof| proof["findings"].as_array().unwrap());
    findings.map(|finding| finding["cure"].as_str().unwrap()).collect()
}

/// Breaks each proof on a line, puts all that the cures say to add in the place of `+`, and sees each hold.
fn follow_cures(line: &str, proofs: &[&str]) {
    let desk = Desk::new();
    let with = |flags: &str| {
        prove(&desk, &format!("{} {}", target(&line.replace('+', flags), None), only(proofs)))
    };
    let plain = with("");
    let cures = cures(plain.breaks(proofs));
    let added = cures.iter().filter_map(|cure| cure.split_once("Add `")?.1.split('`').next());
    with(&Vec::from_iter(BTreeSet::from_iter(added)).join(" ")).breaks(&[]);
}

fn bubblewrap_s_cures_work() {
    let line = "bwrap --ro-bind {rootfs} / --proc /proc --dev /dev + {guest}";
    follow_cures(line, &["network-denied", "namespaces-private", "no-capabilities"]);
}

fn podman_s_cures_work() {
    let line = "podman --runtime runc run --rm -i --network none --ulimit nofile=1024 --ulimit nproc=4096 + --rootfs {rootfs}:O {guest}";
    follow_cures(line, &["rootfs-read-only", "non-root", "no-capabilities", "no-new-privileges"]);
}

fn stopped_late(line: &str) -> Run {
    prove(
        &Desk::new(),
        &format!("{} --only deadline-kill --deadline 1s", target(line, Some("sleep 3.5"))),
    )
}

fn a_stop_command_that_is_slow_by_itself_is_told_so() {
    let run = stopped_late("{host_guest}");
    let cures = cures(run.breaks(&["deadline-kill"]));
    assert!(
        cures.iter().all(|cure| cure.starts_with("The stop command was too slow")),
        "{cures:?}"
    );
}

fn where_a_start_takes_seconds_a_late_stop_is_a_doubt() {
    let run = stopped_late("sh -c 'sleep 2; exec \"$@\"' - {host_guest}");
    assert_eq!(run.ids("inconclusive"), ["deadline-kill"].into(), "{}", run.faults());
    assert!(run.faults().contains("too busy or slow"), "{}", run.faults());
}
