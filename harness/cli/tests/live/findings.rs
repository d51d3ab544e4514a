//! Findings from a real run to the gate.

use std::fs;

use libtest_mimic::Trial;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::run::prove;
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![trial!(two_mounts_are_two_findings_and_each_needs_its_waiver, [Need::DockerCli])]
}

fn two_mounts_are_two_findings_and_each_needs_its_waiver() {
    let desk = Desk::new();
    let waive = |points: &[&str]| {
        let waiver = |point| {
            format!(
                "[[waiver]]\nfinding = 'host-hidden/mount'\nsubject = '{point}'\n\
                 reason = 'public data'\nexpires = 2999-01-01\n"
            )
        };
        let others = sandproof_proofs::CATALOGUE
            .iter()
            .map(|proof| proof.id)
            .filter(|id| *id != "host-hidden");
        let waivers = String::from_iter(points.iter().map(waiver));
        desk.write("gate.toml", format!("may_skip = {:?}\n{waivers}", Vec::from_iter(others)));
    };
    // Each run mounts fresh folders, whose names on the host must not show in a finding's subject.
    let run = |points: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        let mount = |point: &&str| {
            let source = folder.path().join(&point[1..]);
            fs::create_dir(&source).unwrap();
            format!("-v {}:{point}:ro ", source.display())
        };
        let mounts: String = points.iter().map(mount).collect();
        let line = HARDENED.replace("{image}", &format!("{mounts}{{image}}"));
        prove(
            &desk,
            &format!("--only host-hidden {} --policy gate.toml", target(&line, Some(STOP))),
        )
    };
    let verify = "verify sandproof-out/attestation.dsse.json --pub ci.pub.pem --policy gate.toml";

    waive(&["/data", "/models"]);
    let two = run(&["/data", "/models"]);
    assert_eq!(two.findings(), ["host-hidden/mount /data", "host-hidden/mount /models"]);
    assert_eq!(two.done.exits(0).json()["verify_command"], format!("sandproof {verify}"));
    assert!(!desk.read("sandproof-out/junit.xml").contains("<failure"));
    desk.run(verify).exits(0);
    waive(&["/data"]);
    desk.run(verify).exits(1).says("/models");

    waive(&["/data", "/models"]);
    let three = run(&["/data", "/models", "/secrets"]);
    assert_eq!(three.findings()[..2], two.findings());
    three.done.exits(1);
    desk.run(verify).exits(1).says("/secrets");
}
