//! `accept`, on made-up runs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use sandproof_attestations::run::{
    Calibration, Finding, Outcome, Run, Severity, TargetKind, Trial, TrialOutcome,
};

use crate::commands::attested;
use crate::desk::{Desk, Done};

const POLICY: &str = "# Ours.\n\n[[key]]\nfile = 'ci.pub.pem'\n";
const ACCEPT: &str = "accept run.json --policy gate.toml";

/// A desk with a policy, and a run that has a mount and whatever `edit` adds.
fn mounting(edit: impl FnOnce(&mut Run)) -> Desk {
    let desk = attested(|run| {
        let proof = run.proofs.iter_mut().find(|proof| proof.id == "host-hidden").unwrap();
        proof.outcome = Outcome::Broken;
        proof.findings.push(Finding::new("host-hidden/mount", "/data", Severity::High, "", ""));
        edit(run);
    });
    desk.write("gate.toml", POLICY);
    desk
}

#[track_caller]
fn changes_nothing(desk: &Desk, line: &str, code: i32, message: &str) {
    let state = || (desk.read("gate.toml"), fs::read_dir(desk.path("")).unwrap().count());
    let before = state();
    desk.run(line).exits(code).says(message);
    assert_eq!(state(), before);
}

#[test]
fn a_denial_names_the_command_that_mends_it() {
    let desk = mounting(|_| ());
    let verify = "verify run.json --policy gate.toml";
    desk.run(verify).exits(1).says(&format!("`sandproof {ACCEPT}`"));
    changes_nothing(&desk, ACCEPT, 2, "say why with --reason");
    changes_nothing(&desk, &format!("{ACCEPT} --reason a --dry-run"), 0, "found at `/data`");
    changes_nothing(&desk, &format!("{ACCEPT} --reason a --expires 2001-01-01"), 2, "has passed");
    let answer = desk.run(&format!("{ACCEPT} --reason a --expires 2999-01-01 --json"));
    assert_eq!(answer.exits(0).json()["written"], true);
    desk.run(verify).exits(0).says("until 2999-01-01");
    changes_nothing(&desk, ACCEPT, 0, "up to date already");

    fs::remove_file(desk.path("gate.toml")).unwrap();
    desk.run(ACCEPT).exits(2).says("no such file");
    let denial = desk.run("verify run.json --pub ci.pub.pem --json").exits(1).json();
    let command = denial["accept_command"].as_str().unwrap().strip_prefix("sandproof ").unwrap();
    desk.run(&format!("{command} --reason a")).exits(0);
    desk.run(&format!("{verify} --pub ci.pub.pem")).exits(0);
}

#[test]
fn a_run_may_come_from_stdin() {
    let desk = mounting(|_| ());
    let piped =
        |line| Done::of(desk.command(line).stdin(File::open(desk.path("run.json")).unwrap()));
    piped("verify - --policy gate.toml").exits(1).says("`sandproof accept - --policy gate.toml`");
    piped("accept - --policy gate.toml --reason a").exits(0);
    piped("verify - --policy gate.toml").exits(0);
}

#[test]
fn a_stranger_s_run_a_weakened_one_and_a_missed_weakening_are_refused() {
    let line = &format!("{ACCEPT} --reason a");
    let desk = mounting(|_| ());
    desk.run("keygen other").exits(0);
    desk.write("gate.toml", POLICY.replace("ci.", "other."));
    changes_nothing(&desk, line, 1, "not authentic");
    changes_nothing(&mounting(|run| run.weakening = Some("env-leak".into())), line, 1, "weakened");
    let missed = Trial::new("root", TrialOutcome::Missed, vec!["non-root".into()], Vec::new(), "");
    let calibration = Calibration::new(TargetKind::Embedded, vec![missed]);
    changes_nothing(&mounting(|run| run.calibration = Some(calibration)), line, 1, "missed");
}

#[test]
fn a_policy_that_cannot_be_read_or_written_is_left_whole() {
    let (desk, line) = (mounting(|_| ()), &format!("{ACCEPT} --reason a"));
    desk.write("gate.toml", format!("{POLICY}[limits"));
    changes_nothing(&desk, line, 2, "cannot read gate.toml: line 5");
    desk.write("gate.toml", format!("{POLICY}# {}\n", "a".repeat((256 << 10) - 100)));
    changes_nothing(&desk, line, 2, "larger than the limit");

    // A limit on the size of files stands for a full disk.
    let long = format!("{POLICY}# {}\n", "a".repeat(4096));
    desk.write("gate.toml", &long);
    let full = r#"sh -c 'trap "" XFSZ; ulimit -f 1; exec "$0" "$@"'"#;
    Done::of(&mut desk.command_under(full, line)).exits(2).says("cannot write");
    assert_eq!(desk.read("gate.toml"), long);
}

#[test]
fn the_file_keeps_its_mode_its_link_its_mark_and_its_line_ends() {
    let (desk, line) = (mounting(|_| ()), &format!("{ACCEPT} --reason a --expires 2999-01-01"));
    desk.run(line).exits(0);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let expected = windows(&desk.read("gate.toml"));
    fs::remove_file(desk.path("gate.toml")).unwrap();
    desk.write("kept/real.toml", windows(POLICY));
    fs::set_permissions(desk.path("kept/real.toml"), Permissions::from_mode(0o660)).unwrap();
    symlink("kept/real.toml", desk.path("gate.toml")).unwrap();
    desk.run(line).exits(0);
    assert_eq!(desk.read("kept/real.toml"), expected);
    assert!(desk.path("gate.toml").is_symlink());
    assert_eq!(fs::metadata(desk.path("gate.toml")).unwrap().permissions().mode() & 0o777, 0o660);
}
