//! `--executor`: the Node fixture, once sound and once flawed.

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
        trial!(the_flawed_executor_has_exactly_its_four, needs),
    ]
}

fn the_sound_executor_has_no_flaw() {
    assert_broken(false, &[]);
}

/// It also serves one request at a time, which must not be read as a fault.
fn the_flawed_executor_has_exactly_its_four() {
    assert_broken(
        true,
        &["fabricated-actions", "input-private", "output-flood", "scratch-bounded"],
    );
}

fn assert_broken(flawed: bool, broken: &[&str]) {
    let desk = Desk::new();
    desk.run("image --out image").exits(0);
    let executor = NodeExecutor::start(flawed, DEADLINE, &desk.path("image/rootfs/sandproof"));
    let (url, digest, seconds) = (&executor.url, &executor.digest, DEADLINE.as_secs());
    let flags = format!("--executor {url} --expect-digest {digest} --deadline {seconds}s");
    let mut command = run::command(&desk, &flags);
    Done::of(command.env("SANDPROOF_TOKEN", "wrong")).exits(3).says("refused the token");

    let run = Run::of(&desk, command.env("SANDPROOF_TOKEN", &executor.token));
    assert_eq!(run.breaks(broken).ids("held").len(), 27 - broken.len());
    assert_eq!(run.ids("not-applicable"), ["crash-leaves-nothing", "no-inherited-fds"].into());
    assert!(![run.done.stdout, run.done.stderr].concat().contains(&executor.token));
    assert_eq!(executor.containers(), [""; 0]);
}
