//! The gate and the reports, on what `prove` really writes.

use std::fs;

use sandproof_attestations::catalogue;
use serde_json::json;

use crate::desk::Desk;
use crate::{BARE, ENVELOPE};

pub fn verify_allows_a_real_run_only_unchanged_and_under_its_key(desk: &Desk) {
    let run = desk.prove("--runtime embedded --json").exits(0).json();
    let image = run["target"]["image"].as_str().unwrap();
    let binary = env!("CARGO_BIN_EXE_sandproof");
    desk.verify(&format!("--image {image} --subject '{binary}'")).exits(0).says("ALLOWED");

    desk.run("keygen other").exits(0);
    desk.run(&format!("verify {ENVELOPE} --pub other.pub.pem")).exits(1).says("not authentic");
    desk.tamper();
    desk.verify("").exits(1).says("DENIED: not authentic");
}

pub fn verify_denies_a_correctly_signed_failing_run(desk: &Desk) {
    desk.prove(&format!("{BARE} --only network-denied")).exits(1);
    desk.verify("")
        .exits(1)
        .says("authentic, but not good enough")
        .says("network-denied is broken");
}

pub fn real_shards_merge_only_when_whole_and_alike(desk: &Desk) {
    let shard = |out: &str, flags: &str, code| {
        desk.prove(&format!("--runtime embedded --out {out} {flags}")).exits(code);
        format!("{out}/attestation.dsse.json")
    };
    let verify = |files: String| desk.run(&format!("verify {files} --pub ci.pub.pem"));
    let first = shard("first", "--suite core --suite adversarial", 0);
    let second = shard("second", "--suite hardening", 0);
    verify(format!("{first} {second}")).exits(0);
    desk.write("run.intoto.jsonl", desk.read(&first) + &desk.read(&second));
    verify("run.intoto.jsonl".into()).exits(0);
    verify(first).exits(1).says("non-root was skipped");

    desk.write("tight.toml", "[limits]\npids = 32");
    let other = shard("other", "--only non-root --config tight.toml", 0);
    verify(format!("run.intoto.jsonl {other}")).exits(1).says("differ in limits");
    let weak = shard("weak", "--only no-new-privileges --weaken new-privileges", 1);
    verify(format!("run.intoto.jsonl {weak}")).exits(1).says("weakened on purpose");
}

pub fn prove_exits_with_the_decision_of_its_policy(desk: &Desk) {
    let others = catalogue::proofs(1)
        .unwrap()
        .iter()
        .map(|(id, _)| *id)
        .filter(|id| *id != "network-denied");
    let policy = |more: &str| {
        let others: Vec<_> = others.clone().collect();
        desk.write("gate.toml", format!("may_skip = {others:?}\n{more}"));
    };
    let waiver = |expires| {
        format!(
            "waiver = [{{proof = 'network-denied', outcome = 'broken', reason = 'no sandbox yet', \
             expires = {expires}}}]"
        )
    };
    let prove = || {
        desk.run(&format!(
            "prove {BARE} --profile container --only network-denied --policy gate.toml --json"
        ))
    };

    policy(&waiver("2001-01-01"));
    prove().exits(1).says("its waiver expired");
    policy(&waiver("2999-01-01"));
    let waived = prove().exits(0).says("no sandbox yet").json();
    assert_eq!((&waived["result"], &waived["allowed"]), (&json!("FAILED"), &json!(true)));
    desk.write("sandproof.toml", "[allow]\nmounts = ['/home/']");
    prove().exits(1).says("allowed itself `/home`");
    policy(&format!("{}\n[allow]\nmounts = ['/home/']", waiver("2999-01-01")));
    prove().exits(0);
}

pub fn what_a_real_plugin_prints_stays_text(desk: &Desk) {
    desk.write_custom_proof(
        r#""<img src=x> \x1b[2J\x9b\u202e\n::error::owned\n##[group] ]]> [a](b)""#,
    );
    let target = format!("{BARE} --plugins mine --only custom/answer");
    let runs = [desk.prove(&target), desk.verify(""), desk.replay(&target)];
    let printed = runs.iter().map(|done| format!("{}{}", done.says("owned").stdout, done.stderr));
    let reports = ["report.html", "summary.md", "junit.xml"]
        .map(|name| fs::read_to_string(desk.path("sandproof-out").join(name)).unwrap());
    for report in &reports {
        assert!(report.contains("owned") && !report.contains("<img"), "{report}");
    }
    for text in printed.chain(reports).chain([desk.read("sandproof-out/results.sarif")]) {
        for danger in ["\u{1b}", "\u{9b}", "\u{202e}", "::error", "##["] {
            assert!(!text.contains(danger), "{danger:?} in {text}");
        }
    }
}

pub fn a_found_file_names_no_proxy_or_collector_and_excepts_by_the_flags_profile(desk: &Desk) {
    let quick = format!("{BARE} --only playground-semantics");
    for (file, cause) in [
        ("[target]\ncollect_cmd = 'true'", "--config"),
        ("[network]\nproxy = 'http://127.0.0.1:1'", "--config"),
        ("[network]\nproxy = 'env'\nallowed = 'localhost:1'", "--config"),
        ("\u{feff}[protect]\r\nexcept = [' ~/.kube ']\r\n", "takes nothing away"),
    ] {
        desk.write("sandproof.toml", file);
        desk.prove(&quick).exits(2).says(cause);
    }
    desk.prove(&format!("{quick} --profile agent")).exits(0);
    desk.verify("").exits(1).says("not protected: ~/.kube");
}

pub fn diff_compares_real_runs_of_two_lines_if_they_are_authentic(desk: &Desk) {
    let attest = |name, leaks| {
        let script = format!("{name}.sh");
        desk.write(&script, format!("exec \"$@\" {leaks}\n"));
        let line = format!("--sandbox-cmd 'sh {} {{host_guest}}'", desk.path(&script).display());
        desk.prove(&format!("{line} --only no-inherited-fds")).exits(1);
        desk.write(name, desk.read(crate::ENVELOPE));
    };
    attest("old", "");
    attest("new", "8</dev/zero");
    let diff = |rest: &str| desk.run(&format!("diff {rest} --pub ci.pub.pem"));
    diff("old old").exits(0).says("nothing changed");
    diff("old new").exits(1).says("new finding no-inherited-fds/").says("WORSE: 1 worse");
    diff("new old --format markdown").exits(0).says("### Better");
    let change = &diff("old new --json").exits(1).json()["changes"][0];
    assert_eq!([&change["effect"], &change["kind"]], ["worse", "finding"]);
    desk.tamper();
    let refused = diff(&format!("old {} --markdown", crate::ENVELOPE));
    assert_eq!(refused.exits(1).says("not authentic").stdout, "");
    diff("old absent").exits(2).says("absent");
}
