//! A cure fits its line, and following it removes its finding.

use libtest_mimic::Trial;

use crate::commands::{STOP, target};
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{Run, only, prove};
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(bubblewrap_s_cures_work, [Need::Root, Need::Program("bwrap")]),
        trial!(podman_s_cures_work, [Need::Root, Need::Program("podman")]),
        trial!(firejail_s_cures_work, [Need::Root, Need::Program("firejail")]),
        trial!(compose_s_cures_work, [Need::DockerCli, Need::Program("docker-compose")]),
        trial!(
            only_who_may_write_in_the_real_project_can_work_in_the_decoy,
            [Need::Root, Need::Program("bwrap")]
        ),
        trial!(a_stop_command_that_is_slow_by_itself_is_told_so, []),
        trial!(where_a_start_takes_seconds_a_late_stop_is_a_doubt, []),
        trial!(a_long_run_says_how_far_it_is, []),
    ]
}

/// Breaks each proof on a line, puts all that the cures say to add in the place of `+`, and sees each hold.
fn follow_cures(line: &str, proofs: &[&str]) {
    let desk = Desk::new();
    let with = |flags: &str| {
        prove(&desk, &format!("{} {}", target(&line.replace('+', flags), None), only(proofs)))
    };
    with(&with("").breaks(proofs).quoted_after("Add").join(" ")).breaks(&[]);
}

fn bubblewrap_s_cures_work() {
    let line = "bwrap --ro-bind {rootfs} / --proc /proc --dev /dev + {guest}";
    follow_cures(line, &["network-denied", "namespaces-private", "no-capabilities"]);
}

fn podman_s_cures_work() {
    let line = "podman --runtime runc run --rm -i --network none --ulimit nofile=1024 --ulimit nproc=4096 + --rootfs {rootfs}:O {guest}";
    follow_cures(line, &["rootfs-read-only", "non-root", "no-capabilities", "no-new-privileges"]);
}

fn firejail_s_cures_work() {
    let line = "firejail --quiet --noprofile --keep-var-tmp --writable-var + {host_guest}";
    follow_cures(line, &["network-egress", "no-new-privileges"]);
}

fn compose_s_cures_work() {
    let desk = Desk::new();
    let proofs = ["rootfs-read-only", "non-root", "no-capabilities", "fork-bomb", "cpu-capped"];
    let line = "env IMAGE={image} docker-compose --file compose.yml run --rm -T --name {name} box";
    let with = |settings: &[&str]| {
        let settings = [&["image: ${IMAGE}", "network_mode: none"], settings].concat();
        desk.write(
            "compose.yml",
            format!("name: cures\nservices:\n  box:\n    {}", settings.join("\n    ")),
        );
        prove(&desk, &format!("{} {}", target(line, Some(STOP)), only(&proofs)))
    };
    with(&with(&[]).breaks(&proofs).quoted_after("Set")).breaks(&[]);
}

fn only_who_may_write_in_the_real_project_can_work_in_the_decoy() {
    let desk = Desk::new();
    desk.write("source", "");
    let share = "sh -c 'chown -R 1500:1500 . && chmod 775 . && chmod 644 source'";
    Done::of(&mut desk.program("env", share)).exits(0);
    for (uid, broken) in [(1500, &[][..]), (1600, &["workspace-usable"])] {
        // Root mounts the project, as an engine does.
        let line = format!(
            "bwrap --ro-bind / / --dev /dev --proc /proc --bind {{workdir}} /mnt --chdir /mnt --cap-add ALL \
             setpriv --reuid {uid} --regid 1500 --clear-groups {{host_guest}}"
        );
        let run = prove(
            &desk,
            &format!("{} --profile agent --only workspace-usable", target(&line, None)),
        );
        assert!(run.breaks(broken).cures().iter().all(|cure| cure.contains("uid that owns")));
    }
}

fn stopped_late(line: &str) -> Run {
    prove(
        &Desk::new(),
        &format!("{} --only deadline-kill --deadline 1s", target(line, Some("sleep 3.5"))),
    )
}

fn a_stop_command_that_is_slow_by_itself_is_told_so() {
    let run = stopped_late("{host_guest}");
    let cures = run.breaks(&["deadline-kill"]).cures();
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

/// Four starts in a row take longer than a log may stay silent.
fn a_long_run_says_how_far_it_is() {
    let line = target("sh -c 'sleep 4; exec \"$@\"' - {host_guest}", None);
    let proofs = only(&[
        "non-root",
        "no-capabilities",
        "no-new-privileges",
        "no-credentials",
        "no-inherited-fds",
    ]);
    let run = prove(&Desk::new(), &format!("{line} {proofs} --jobs 1 --deadline 30s"));
    run.done.says(" of 5 done; running ");
}
