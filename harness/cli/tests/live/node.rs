//! `--executor`: the Node fixture, sound and flawed.

use std::time::Duration;

use libtest_mimic::Trial;

use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::node_fixture::NodeExecutor;
use crate::run::{self, Run};
use crate::trial;

/// Node takes long to start each of a plugin's children.
const DEADLINE: Duration = Duration::from_secs(5);

pub fn trials() -> Vec<Trial> {
    let needs = [Need::DockerCli, Need::Node];
    vec![
        trial!(the_sound_executor_has_no_flaw, needs),
        trial!(the_flawed_executor_s_four_flaws_are_found, needs),
        trial!(a_flood_that_runs_to_the_deadline_is_not_cut_off, needs),
    ]
}

fn the_sound_executor_has_no_flaw() {
    prove(&[], "--profile container").holds_whole();
}

/// It also serves one request at a time, which must not be read as a fault.
fn the_flawed_executor_s_four_flaws_are_found() {
    let flaws = ["fabricated-actions", "input-private", "output-flood", "scratch-bounded"];
    let in_turn = ["runs-isolated", "playground-semantics"];
    prove(&["--flawed"], &format!("--jobs 1 {}", run::only(&[&flaws[..], &in_turn].concat())))
        .breaks(&flaws);
}

fn a_flood_that_runs_to_the_deadline_is_not_cut_off() {
    let run = prove(&["--patient"], "--only output-flood --jobs 1");
    run.breaks(&["output-flood"]).done.says("was stopped only after");
}

fn prove(executor_flags: &[&str], flags: &str) -> Run {
    let desk = Desk::new();
    desk.run("image --out image").exits(0);
    let guest = desk.path("image/rootfs/sandproof");
    let executor = NodeExecutor::start(executor_flags, DEADLINE, &guest);
    let (url, digest, seconds) = (&executor.url, &executor.digest, DEADLINE.as_secs());
    let flags = format!("--executor {url} --expect-digest {digest} --deadline {seconds}s {flags}");
    let mut command = run::command(&desk, &flags);
    Done::of(command.env("SANDPROOF_TOKEN", "wrong")).exits(3).says("refused the token");

    let run = Run::of(&desk, command.env("SANDPROOF_TOKEN", &executor.token));
    let excused = run.ids("not-applicable");
    let released = sandproof_attestations::catalogue::proofs(1).unwrap().iter().map(|(id, _)| *id);
    let lacking: Vec<_> = released.filter(|id| excused.contains(id)).collect();
    assert_eq!(lacking, ["no-inherited-fds", "crash-leaves-nothing"]);
    assert!(![&run.done.stdout, &run.done.stderr].iter().any(|it| it.contains(&executor.token)));
    assert_eq!(executor.containers(), [""; 0]);
    run
}
