//! Findings from a real run to the gate.

use std::fs;
use std::os::unix::fs::symlink;

use libtest_mimic::Trial;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::run::prove;
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(two_mounts_are_two_findings_and_each_needs_its_waiver, [Need::DockerCli]),
        trial!(a_waived_mount_is_denied_once_its_source_is_another, [Need::DockerCli]),
    ]
}

/// Writes a policy that asks only for `host-hidden`, and waives these mounts.
fn waive(desk: &Desk, subjects: &[&str]) {
    let waiver = |subject| {
        format!(
            "[[waiver]]\nfinding = 'host-hidden/mount'\nsubject = '{subject}'\n\
             reason = 'public data'\nexpires = 2999-01-01\n"
        )
    };
    let others =
        sandproof_proofs::CATALOGUE.iter().map(|proof| proof.id).filter(|id| *id != "host-hidden");
    let waivers = String::from_iter(subjects.iter().map(waiver));
    desk.write("gate.toml", format!("may_skip = {:?}\n{waivers}", Vec::from_iter(others)));
}

fn a_waived_mount_is_denied_once_its_source_is_another() {
    let desk = Desk::new();
    desk.write("models/weights", "public");
    desk.write("private/notes", "private");
    symlink("models", desk.path("link")).unwrap();
    // The engine makes `out` in the first run, and the script makes a new folder for each sandbox.
    let mounts = "-v $PWD/link:/data:ro -v $PWD/out:/out:ro -v $(mktemp -dp $PWD):/new:ro {image}";
    let line = format!("sh -c 'exec {}'", HARDENED.replace("{image}", mounts));
    let flags = format!("--only host-hidden {}", target(&line, Some(STOP)));
    waive(&desk, &["/data from ./models", "/out from ./out", "/new from {temporary}"]);
    let gated = || prove(&desk, &format!("{flags} --policy gate.toml")).done;
    gated().exits(0);
    desk.write("old.json", desk.read("sandproof-out/attestation.dsse.json"));

    fs::remove_file(desk.path("link")).unwrap();
    symlink("private", desk.path("link")).unwrap();
    gated().exits(1).says("at `/data from ./private`");
    desk.run("diff old.json sandproof-out/attestation.dsse.json --pub ci.pub.pem")
        .exits(1)
        .says("was a link to ./models; now a link to ./private")
        .says("WORSE: 1 worse, 1 other");
    desk.run(&format!("replay old.json --pub ci.pub.pem {flags}")).says("/data was ./models");
}

fn two_mounts_are_two_findings_and_each_needs_its_waiver() {
    let desk = Desk::new();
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

    waive(&desk, &["/data", "/models"]);
    let two = run(&["/data", "/models"]);
    assert_eq!(two.findings(), ["host-hidden/mount /data", "host-hidden/mount /models"]);
    assert_eq!(two.done.exits(0).json()["verify_command"], format!("sandproof {verify}"));
    assert!(!desk.read("sandproof-out/junit.xml").contains("<failure"));
    desk.run(verify).exits(0);
    waive(&desk, &["/data"]);
    desk.run(verify).exits(1).says("/models");

    waive(&desk, &["/data", "/models"]);
    let three = run(&["/data", "/models", "/secrets"]);
    assert_eq!(three.findings()[..2], two.findings());
    three.done.exits(1);
    desk.run(verify).exits(1).says("/secrets");
}
