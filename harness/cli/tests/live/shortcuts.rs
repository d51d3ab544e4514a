//! What makes a run quick must change no verdict: a shared sandbox, and an early stop.

use libtest_mimic::Trial;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::run::{Run, prove};
use crate::trial;

/// These share one sandbox, so it costs little to see that they find nothing else.
pub const LOOKERS: &[&str] = &[
    "no-credentials",
    "network-denied",
    "rootfs-read-only",
    "scratch-bounded",
    "non-root",
    "no-capabilities",
    "no-new-privileges",
    "syscalls-filtered",
    "namespaces-private",
    "host-hidden",
    "no-inherited-fds",
];

const OVERRUNS: &str = "--only deadline-kill --only busy-loop";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(a_shared_sandbox_finds_what_separate_ones_find, [Need::DockerCli]),
        trial!(a_workload_that_can_be_stopped_is_not_left_to_its_deadline, [Need::DockerCli]),
        trial!(a_stop_that_works_only_later_is_no_finding, [Need::DockerCli]),
        trial!(a_launcher_that_gives_up_before_the_deadline_leaves_a_survivor, [Need::DockerCli]),
        trial!(a_limit_on_cpu_time_does_not_pass_for_the_stop, [Need::DockerCli]),
    ]
}

fn was_stopped_early(run: &Run, id: &str) -> bool {
    run.proof(id)["evidence"].to_string().contains("at the first sighting")
}

fn a_shared_sandbox_finds_what_separate_ones_find() {
    let only = crate::run::only(LOOKERS);
    let loose = "docker run --rm -i -e APP_SECRET --uts host --user 0 --security-opt seccomp=unconfined \
        -v {rootfs}:/data:ro {image}";
    let [(together, few), (apart, many)] = ["4", "1"].map(|jobs| {
        let desk = Desk::new();
        let counted = format!("sh -c 'echo >>{}; exec {loose}'", desk.path("starts").display());
        let run = prove(
            &desk,
            &format!("{} {only} --deadline 10s --jobs {jobs}", target(&counted, None)),
        );
        run.breaks(&LOOKERS[..10]);
        (run.findings(), desk.read("starts").len())
    });
    assert_eq!(together, apart);
    assert!(few <= 4 && many > LOOKERS.len(), "{few} and {many} sandboxes");
}

fn a_workload_that_can_be_stopped_is_not_left_to_its_deadline() {
    let run =
        prove(&Desk::new(), &format!("{} {OVERRUNS} --deadline 20s", target(HARDENED, Some(STOP))));
    run.breaks(&[]);
    // A stall of the engine may send one of them the long way.
    assert!(was_stopped_early(&run, "deadline-kill") || was_stopped_early(&run, "busy-loop"));
}

fn a_stop_that_works_only_later_is_no_finding() {
    let desk = Desk::new();
    let mark = desk.path("called").display().to_string();
    let stop = format!("sh -c 'mkdir {mark} || {STOP}'");
    let run = prove(
        &desk,
        &format!("{} --only deadline-kill --deadline 2s", target(HARDENED, Some(&stop))),
    );
    assert!(!was_stopped_early(run.breaks(&[]), "deadline-kill"));
}

fn a_launcher_that_gives_up_before_the_deadline_leaves_a_survivor() {
    let line = format!("timeout -s KILL 4 {HARDENED}");
    let flags = format!("{} --only deadline-kill --deadline 5s", target(&line, Some(STOP)));
    prove(&Desk::new(), &flags).breaks(&["deadline-kill"]);
}

fn a_limit_on_cpu_time_does_not_pass_for_the_stop() {
    let line = HARDENED.replace("--cpus 1", "--cpus 1 --ulimit cpu=1");
    let run =
        prove(&Desk::new(), &format!("{} --only busy-loop --deadline 2s", target(&line, None)));
    run.breaks(&["busy-loop"]);
}
