//! What a run, its reports and `diff` say is no better than what was seen.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use libtest_mimic::Trial;

use crate::commands::target;
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, Run, prove};
use crate::trial;

const QUICK: &str = "prove --key ci.pem --only playground-semantics --sandbox-cmd {host_guest}";

pub fn trials() -> Vec<Trial> {
    let bwrap = [Need::Program("bwrap")];
    vec![
        trial!(a_limit_that_goes_and_a_mount_that_widens_are_worse, [Need::DockerCli]),
        trial!(the_decision_leads_every_report, []),
        trial!(a_run_that_is_only_inconclusive_says_so, []),
        trial!(the_built_in_sandbox_is_not_taken_for_the_user_s, [Need::Cgroups]),
        trial!(a_run_that_cannot_start_leaves_nothing_to_verify, []),
        trial!(a_file_of_the_user_s_is_not_overwritten, []),
        trial!(init_pins_the_deadline_and_takes_relative_paths_and_odd_names, [Need::DockerCli]),
        trial!(a_path_that_is_not_utf8_is_tried, bwrap),
        trial!(python_reads_a_path_that_is_not_utf8, [Need::Program("bwrap"), Need::Python]),
    ]
}

fn a_limit_that_goes_and_a_mount_that_widens_are_worse() {
    let desk = Desk::new();
    desk.write("../home/.profile", "");
    fs::create_dir(desk.path("empty")).unwrap();
    desk.write("sandproof.toml", "[allow]\nmounts = ['/allowed']");
    let only = "--only memory-capped --only cpu-capped --only fork-bomb --only scratch-bounded --only host-hidden";
    for (out, limits, source) in [
        (
            "high",
            "-m 300m --memory-swap 300m --cpus 1.5 --pids-limit 99 --tmpfs /tmp:size=9m",
            "empty",
        ),
        ("none", "--tmpfs /tmp", "../home"),
    ] {
        let source = fs::canonicalize(desk.path(source)).unwrap();
        let mounts = format!("-v {0}:/data:ro -v {0}:/allowed:ro", source.display());
        let line = format!("docker run --rm -i --read-only --ipc none {limits} {mounts} {{image}}");
        prove(&desk, &format!("{only} --out {out} {}", target(&line, None))).done.exits(1);
    }
    let diff = |old, new| {
        desk.run(&format!(
            "diff {old}/attestation.dsse.json {new}/attestation.dsse.json --pub ci.pub.pem --json"
        ))
    };
    let changes = diff("high", "none").exits(1).json();
    let worse =
        changes["changes"].as_array().unwrap().iter().filter(|change| change["effect"] == "worse");
    let worse = Vec::from_iter(worse.map(|change| change["subject"].as_str().unwrap()));
    assert_eq!(worse, ["cpu", "tasks", "/allowed", "/data", "memory", "/tmp"], "{changes:#}");
    diff("none", "high").exits(0);
    diff("none", "none").exits(0);
}

fn the_decision_leads_every_report() {
    let desk = Desk::new();
    desk.write("gate.toml", format!("targets = ['sha256:{}']", "0".repeat(64)));
    let done = desk.run(&format!("{QUICK} --policy gate.toml"));
    assert!(!done.exits(1).says("DENIED").stdout.contains("WARNED"));
    assert!(desk.read("sandproof-out/summary.md").starts_with("## ❌ sandproof DENIED: "));
    assert!(desk.read("sandproof-out/report.html").contains("<title>sandproof DENIED: "));
    let junit = desk.read("sandproof-out/junit.xml");
    assert!(junit.lines().nth(2).unwrap().contains("name=\"gate\"") && junit.contains("<failure"));
    assert!(desk.read("sandproof-out/results.sarif").contains("\"ruleId\": \"gate\""));
}

fn a_run_that_is_only_inconclusive_says_so() {
    let desk = Desk::new();
    // A key in a file would be a finding here.
    let line = "prove --sandbox-cmd {host_guest} --only playground-semantics --profile agent --only secrets-unreadable";
    let done = Done::of(desk.command(line).env("SANDPROOF_SIGNING_KEY", desk.read("ci.pem")));
    assert!(
        !done.exits(3).says("\nINCONCLUSIVE: 1 held, 1 inconclusive").stdout.contains("FAILED")
    );
    assert!(desk.read("sandproof-out/summary.md").starts_with("## ⚠️ sandproof INCONCLUSIVE: "));
}

fn the_built_in_sandbox_is_not_taken_for_the_user_s() {
    let desk = Desk::new();
    let built_in = desk.run("prove --key ci.pem --only non-root");
    assert!(
        built_in.exits(0).stdout.lines().last().unwrap().contains("Nothing of yours was tested")
    );
    assert!(!desk.run(QUICK).exits(0).stdout.contains("Nothing of yours"));
}

fn a_run_that_cannot_start_leaves_nothing_to_verify() {
    let desk = Desk::new();
    for (flags, code) in [("--sandbox-cmd false", 3), ("--config missing.toml", 2)] {
        desk.run(QUICK).exits(0);
        assert_eq!(fs::read_dir(desk.path("sandproof-out")).unwrap().count(), 6);
        let signed = desk.read("sandproof-out/attestation.dsse.json");
        desk.run(&format!("prove --key ci.pem {flags}")).exits(code);
        desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem")
            .exits(2)
            .says("no such file");
        assert_eq!(desk.read("sandproof-out/attestation.dsse.json.earlier"), signed);
    }
}

fn a_file_of_the_user_s_is_not_overwritten() {
    let desk = Desk::new();
    for name in [
        "summary.md",
        "report.html",
        "junit.xml",
        "results.sarif",
        "attestation.dsse.json",
        "summary.md.earlier",
        "unsigned.intoto.jsonl",
    ] {
        desk.write(&format!("docs/{name}"), "## About sandproof\n");
        desk.run(&format!("{QUICK} --out docs"))
            .exits(2)
            .says(&format!("did not write its {name}"));
        assert_eq!(desk.read(&format!("docs/{name}")), "## About sandproof\n");
        fs::remove_file(desk.path(&format!("docs/{name}"))).unwrap();
    }
    desk.run(&format!("{QUICK} --out docs")).exits(0);
    desk.run("prove --key ci.pem --sandbox-cmd false --out docs").exits(3);
    desk.run(&format!("{QUICK} --out docs")).exits(0);
}

fn init_pins_the_deadline_and_takes_relative_paths_and_odd_names() {
    let desk = Desk::new();
    desk.write("app.env", "MODE=a\n");
    let odd = String::from_iter((0..15).map(|number| format!("-e '##[error]{number}=x' ")));
    let line = format!(
        "docker run --rm -i --name {{name}} --network none --env-file app.env {odd}{{image}}"
    );
    let init = desk.run(&format!("init {}", target(&line, Some("docker kill {name}"))));
    let (waivers, _) = init.exits(0).stdout.split_once("\nprofile ").unwrap();
    let waivers: toml::Table = toml::from_str(waivers).unwrap();
    let mut waivers = waivers["waiver"].as_array().unwrap().iter();
    let is_ours = |id: &toml::Value| id.as_str() == Some("no-credentials/variable");
    let variables = waivers.find(|waiver| waiver.get("finding").is_some_and(is_ours)).unwrap();
    assert_eq!(variables["subjects"].as_array().unwrap().len(), 16);
    assert!(!(init.stdout + &init.stderr + &desk.read("sandproof.toml")).contains("##["));
    desk.run(
        "prove --config sandproof.toml --policy gate.toml --only no-credentials --deadline 10s",
    )
    .exits(1)
    .says("the deadline limit of 10 s is looser than 3 s");
    // Under this profile the line starts in another folder.
    let flags = "--config /dev/null --profile agent --only no-credentials";
    let agent = prove(&desk, &format!("{flags} {}", target(&line, None)));
    assert!(agent.proof("no-credentials")["evidence"].to_string().contains("MODE"));
}

fn a_path_that_is_not_utf8_is_tried() {
    let (desk, home) = (Desk::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    let odd = |path: &[u8]| home.path().join(OsStr::from_bytes(path));
    fs::create_dir(odd(b".ssh")).unwrap();
    fs::create_dir(odd(b"caf\xe9")).unwrap();
    fs::write(odd(b".ssh/jos\xe9"), "a decoy").unwrap();
    let line = "sh -c 'exec bwrap --unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind ~/caf* ~/caf* {host_guest}'";
    let flags = format!(
        "--profile agent --only secrets-unreadable --only writes-confined {}",
        target(line, None)
    );
    let run = Run::of(&desk, run::command_with_own_mounts(&desk, &flags).env("HOME", home.path()));
    assert_eq!(
        run.findings(),
        ["secrets-unreadable/readable ~/.ssh", r"writes-confined/outside ~/caf\xe9"]
    );
}

fn python_reads_a_path_that_is_not_utf8() {
    let desk = Desk::new();
    let jail = "exec bwrap --unshare-all --ro-bind /usr /usr --ro-bind /lib /lib --ro-bind-try /lib64 /lib64 --proc /proc \
        --tmpfs \"$(printf \"/caf\\351\")\" --remount-ro / /usr/bin/python3 -";
    let line = shell_words::quote(&format!("sh -c '{jail}'")).into_owned();
    let done =
        Done::of(&mut run::command(&desk, &format!("--only scratch-bounded --run-cmd {line}")));
    assert_eq!(
        done.exits(1).json()["proofs"]
            .as_array()
            .unwrap()
            .iter()
            .find_map(|proof| proof["findings"][0]["subject"].as_str()),
        Some(r"/caf\xe9")
    );
}
