//! `verify`, `report`, `diff` and `sign`, on the file of a made-up fleet.

use sandproof_attestations::PrivateKey;
use sandproof_attestations::run::Run;
use serde_json::json;

use crate::desk::Desk;
use crate::fleet::{find, fleet, lines};

const POLICY: &str = "profiles = ['pod']\nnodes = 'all'\n";

impl Desk {
    fn with_fleet(runs: &[Run]) -> Self {
        let desk = Self::new();
        desk.attest("fleet.jsonl", runs, "ci.pem");
        desk.write("gate.toml", POLICY);
        desk
    }

    fn attest(&self, name: &str, runs: &[Run], key: &str) {
        self.write(name, lines(runs, &PrivateKey::read(&self.path(key)).unwrap()));
    }
}

fn one_broken() -> Vec<Run> {
    let mut runs = fleet(3);
    find(&mut runs[1], "fork-bomb/unbounded", "pids");
    runs
}

#[test]
fn verify_says_once_what_was_tested_and_names_the_node_that_failed() {
    let desk = Desk::with_fleet(&one_broken());
    let verify = "verify fleet.jsonl --pub ci.pub.pem --policy gate.toml";
    let done = desk.run(verify);
    done.exits(1).says("2 PASSED, 1 FAILED").says("- on node-2: fork-bomb is broken");
    assert_eq!(["tested", "signed"].map(|label| done.stdout.matches(label).count()), [1, 1]);
    desk.attest("fleet.jsonl", &fleet(3), "ci.pem");
    let answer = desk.run(&format!("{verify} --json")).exits(0).json();
    assert_eq!(answer["fleet"]["nodes"], json!(["node-1", "node-2", "node-3"]));
    assert_eq!(answer["attestations"][2]["target"]["pod"]["node"], "node-3");
}

#[test]
fn report_renders_a_fleet_unless_one_node_is_forged() {
    let desk = Desk::with_fleet(&one_broken());
    let report = |flags| desk.run(&format!("report fleet.jsonl --pub ci.pub.pem {flags}"));
    report("").exits(0).says("| node-2 | ❌ broken | broken: `fork-bomb`; 17 held |");
    report("--policy gate.toml").exits(0).says("Gate: DENIED");

    desk.run("keygen other").exits(0);
    desk.attest("first.jsonl", &one_broken()[..2], "ci.pem");
    desk.attest("last.jsonl", &one_broken()[2..], "other.pem");
    desk.write("fleet.jsonl", desk.read("first.jsonl") + &desk.read("last.jsonl"));
    for flags in ["", "--policy gate.toml"] {
        assert_eq!(
            report(flags).exits(1).says("not authentic: fleet.jsonl, envelope 3").stdout,
            ""
        );
    }
}

#[test]
fn diff_names_the_node_that_got_worse() {
    let desk = Desk::with_fleet(&fleet(3));
    desk.attest("new.jsonl", &one_broken(), "ci.pem");
    let diff = |files| desk.run(&format!("diff {files} --pub ci.pub.pem"));
    diff("fleet.jsonl new.jsonl").exits(1).says("fork-bomb/unbounded at pids on node-2");
    diff("new.jsonl fleet.jsonl").exits(0).says("NO WORSE");
    desk.write("both.jsonl", desk.read("fleet.jsonl") + &desk.read("new.jsonl"));
    diff("fleet.jsonl both.jsonl").exits(2).says("is not one fleet: node-2: it is doubled");
}

#[test]
fn a_reviewer_signs_every_node() {
    let desk = Desk::with_fleet(&fleet(3));
    desk.run("keygen reviewer").exits(0);
    desk.write("gate.toml", format!("{POLICY}threshold = 2"));
    let verify = "verify fleet.jsonl --pub ci.pub.pem --pub reviewer.pub.pem --policy gate.toml";
    desk.run(verify).exits(1).says("3 envelopes (1, 2, 3): the threshold is 2");
    desk.run("sign fleet.jsonl --key reviewer.pem --pub ci.pub.pem").exits(0).says("2 signatures");
    desk.run(verify).exits(0);
    desk.run("sign fleet.jsonl --key reviewer.pem").exits(0).says("already signed");
}

#[test]
fn a_single_run_removes_the_file_of_an_earlier_fleet() {
    let desk = Desk::new();
    desk.attest("out/fleet.intoto.jsonl", &fleet(2), "ci.pem");
    let prove = "prove --sandbox-cmd {host_guest} --only playground-semantics";
    desk.run(&format!("{prove} --key ci.pem --out out")).exits(0);
    assert!(!desk.path("out/fleet.intoto.jsonl").exists());
}
