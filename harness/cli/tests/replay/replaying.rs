//! What `replay` compares, and what it refuses to run.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use sandproof_attestations::envelope::Document;
use sandproof_attestations::run::{Run, Target, TargetKind};
use sandproof_attestations::{Attestation, PrivateKey, Statement};
use serde_json::json;

use crate::desk::{Desk, Done};
use crate::{BARE, ENVELOPE};

/// Has the trusted key sign an edited copy of the last run.
fn sign_again(desk: &Desk, edit: impl FnOnce(&mut Run)) {
    let key = PrivateKey::read(&desk.path("ci.pem")).unwrap();
    let envelopes = Document::read(&desk.path(ENVELOPE)).unwrap().envelopes.unwrap();
    let attestation = Attestation::open(&envelopes[0], &[key.public()]).unwrap();
    let mut run = attestation.statement().run().clone();
    edit(&mut run);
    let statement = Statement::of(run, attestation.statement().subjects().to_vec());
    desk.write(ENVELOPE, statement.seal(&key).to_json());
}

/// Attests a command that leaves the file `ran` whenever it starts, and returns that command.
fn attest_a_telltale(desk: &Desk) -> String {
    desk.write("telltale.sh", format!("touch '{}'\nexec \"$@\"\n", desk.path("ran").display()));
    let command = format!("sh {} {{host_guest}}", desk.path("telltale.sh").display());
    desk.prove(&format!("--only playground-semantics --sandbox-cmd '{command}'")).exits(0);
    fs::remove_file(desk.path("ran")).unwrap();
    command
}

pub fn replay_agrees_on_an_unchanged_host_at_the_recorded_limits(desk: &Desk) {
    desk.write("sandproof.toml", "[limits]\npids = 24");
    desk.prove("--runtime embedded --only fork-bomb --only network-denied --only auth-required")
        .exits(0);
    desk.write("sandproof.toml", "[limits]\npids = 48");
    desk.replay("").exits(0).says("nothing: the same tool").says("AGREES: 3 of 3");

    let one = desk.replay("--only fork-bomb --json").exits(0).json();
    assert_eq!((&one["result"], &one["changes"]), (&json!("agrees"), &json!([])));
    let [pair] = &one["proofs"].as_array().unwrap()[..] else { panic!("{one}") };
    assert_eq!(pair["fresh"]["figures"][0]["limit"], 24.0);
    desk.replay("--only network-denied")
        .exits(0)
        .says("network-denied, recorded")
        .says("network-denied, fresh")
        .says("control:");
}

pub fn replay_names_the_proof_that_a_loosened_sandbox_changed(desk: &Desk) {
    let target = |flags| {
        format!(
            "--sandbox-cmd 'docker run --rm -i --name {{name}} --network none {flags} {{image}}' \
             --stop-cmd 'docker kill {{name}}'"
        )
    };
    let proofs = "--only network-denied --only rootfs-read-only";
    desk.prove(&format!("{proofs} {}", target("--read-only"))).exits(0);
    desk.replay(&target("--read-only")).exits(0).says("AGREES: 2 of 2");
    desk.replay(&target(""))
        .exits(1)
        .says("--read-only {image}\n          now the command docker run")
        .says("Add `--read-only`")
        .says("\nDIFFERS: rootfs-read-only\n");
}

pub fn replay_of_a_failed_run_agrees_and_says_that_it_is_no_pass(desk: &Desk) {
    desk.prove(&format!("{BARE} --only network-denied")).exits(1);
    desk.replay(BARE).exits(0).says("FAILED").says("AGREES").says("still a failure");
}

pub fn replay_runs_no_command_from_a_file(desk: &Desk) {
    let command = attest_a_telltale(desk);
    desk.write("sandproof.toml", format!("[target]\nsandbox_cmd = '{command}'"));
    desk.replay("").exits(2).says("give it again").says(&command);
    desk.replay(BARE).exits(0);
    assert!(!desk.path("ran").exists());
    desk.replay("--config sandproof.toml").exits(0).says("nothing: the same tool");
    assert!(desk.path("ran").exists());
}

pub fn replay_calls_no_url_from_a_file(desk: &Desk) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    desk.prove(&format!("{BARE} --only playground-semantics")).exits(0);
    sign_again(desk, |run| {
        run.target = Target::new(TargetKind::Executor, None, None, Some(url.clone()));
    });
    let mut replay = desk.command(&format!("replay {ENVELOPE} --pub ci.pub.pem"));
    Done::of(replay.env("SANDPROOF_TOKEN", "the-reviewers-token")).exits(2).says(&url);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

pub fn replay_runs_no_plugin_from_a_file(desk: &Desk) {
    desk.write_custom_proof("42");
    desk.prove(&format!("{BARE} --plugins mine --only custom/answer")).exits(0);
    desk.replay(BARE).exits(3).says("not run").says("CANNOT BE COMPARED: custom/answer");
    desk.replay(&format!("{BARE} --plugins mine")).exits(0);
    desk.write_custom_proof("40 + 2");
    desk.replay(&format!("{BARE} --plugins mine"))
        .exits(3)
        .says("changed or missing: custom/answer.js");
}

pub fn replay_runs_nothing_under_a_bad_signature(desk: &Desk) {
    let target = format!("--sandbox-cmd '{}'", attest_a_telltale(desk));
    desk.run("keygen other").exits(0);
    desk.run(&format!("replay {ENVELOPE} --pub other.pub.pem {target}"))
        .exits(1)
        .says("not authentic");
    desk.tamper();
    assert_eq!(desk.replay(&format!("{target} --json")).exits(1).json()["result"], "not-authentic");
    assert!(!desk.path("ran").exists());
}

pub fn replay_refuses_what_it_cannot_compare(desk: &Desk) {
    desk.prove(&format!("{BARE} --only playground-semantics")).exits(0);
    desk.replay(&format!("{BARE} --only fork-bomb")).exits(2).says("did not run");
    desk.replay(&format!("{BARE} --only fork-bom")).exits(2).says("fork-bomb");
    sign_again(desk, |run| {
        run.terms.allow.writable = vec![sandproof_attestations::run::Writable::new("/tmp/..")]
    });
    desk.replay(BARE).exits(3).says("absolute paths");
    sign_again(desk, |run| run.terms.limits.pids = Some(0));
    desk.replay(BARE).exits(3).says("`pids` is a whole number");
    sign_again(desk, |run| run.catalogue_version += 1);
    desk.replay(BARE).exits(3).says("replay it with sandproof");
}

pub fn replay_takes_no_path_proxy_or_collector_from_a_file(desk: &Desk) {
    let tables = "[protect]\nunreadable = [\"~/.acme\"]\n[network]\nproxy = \"env\"";
    let allow = "[allow]\nwritable = [{ path = '/work', size = '1GiB', exec = true }]";
    desk.write("given.toml", format!("{tables}\n{allow}"));
    let flags = "--config given.toml --collect-cmd 'touch ran' --only playground-semantics";
    desk.prove(&format!("{BARE} {flags}")).exits(0);
    desk.verify("").exits(1).says("touch ran").says("also ~/.acme").says("/work (1 GiB, exec)");
    let refused = desk.replay(BARE);
    tables.lines().fold(refused.exits(2), Done::says);
    desk.replay("--config given.toml").exits(2).says("--collect-cmd 'touch ran'");
    desk.replay(&format!("{BARE} --config given.toml")).exits(0);
    assert!(!desk.path("ran").exists());
}

pub fn a_changed_launcher_shows_in_replay_and_diff_and_parts_shards(desk: &Desk) {
    let flags = "--only playground-semantics --sandbox-cmd 'sh box {host_guest}'";
    desk.write("box", "exec \"$@\"\n");
    desk.prove(flags).exits(0);
    desk.write("old.json", desk.read(ENVELOPE));

    desk.write("box", "umask 0; exec \"$@\"\n");
    let digest = sandproof_attestations::sha256(desk.read("box").as_bytes());
    desk.replay(flags).exits(0).says("./box was sha256:").says(&format!("now {digest}"));
    desk.prove(flags).exits(0);
    desk.run(&format!("diff old.json {ENVELOPE} --pub ci.pub.pem"))
        .exits(0)
        .says("changed file ./box")
        .says("NO WORSE: 1 other");
    desk.verify("old.json").exits(1).says("they differ in the files that the target names");
}
