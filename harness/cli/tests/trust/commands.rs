//! `keygen`, `verify`, `sign` and `report`, on made-up runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use sandproof_attestations::catalogue;
use sandproof_attestations::envelope::Document;
use sandproof_attestations::run::{Allowances, Limits, Outcome, Run, Target, TargetKind};
use sandproof_attestations::run::{Finding, Severity};
use sandproof_attestations::{Attestation, PrivateKey, PublicKey, Statement, Subject, sha256};
use serde_json::json;

use crate::desk::{Desk, Done};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A desk with `run.json` and `bundle.json`, signed by `ci`, of a run in which all held but for
/// `edit`. It is about the file `app.tar`.
pub fn attested(edit: impl FnOnce(&mut Run)) -> Desk {
    let proofs = catalogue::proofs(1).unwrap().iter().map(|(id, layer)| json!({
        "id": id, "suite": "core", "layer": layer, "claim": "", "risk": "", "cis": [], "plugins": [],
        "outcome": "held", "summary": "", "evidence": [], "figures": [], "started_ms": 0, "duration_ms": 1,
    }));
    let mut run = serde_json::from_value(json!({
        "tool_version": "0.1.0", "catalogue_version": 1, "nonce": "00",
        "started_at": "2025-06-01T12:00:00Z", "finished_at": "2025-06-01T12:00:10Z",
        "target": Target::new(TargetKind::Embedded, None, None, None),
        "limits": Limits::default(), "allow": Allowances::default(),
        "host": {"kernel": "6.1.0", "architecture": "x86_64"}, "plugins": {}, "proofs": Vec::from_iter(proofs),
    }))
    .unwrap();
    edit(&mut run);

    let desk = Desk::new();
    desk.write("app.tar", "app");
    let file = Subject::file(&desk.path("app.tar")).unwrap();
    let subjects = vec![Subject::image(&sha256(b"image")), file, Subject::commit(COMMIT, false)];
    let envelope =
        Statement::of(run, subjects).seal(&PrivateKey::read(&desk.path("ci.pem")).unwrap());
    desk.write("run.json", envelope.to_json());
    desk.write("bundle.json", envelope.to_bundle());
    desk
}

fn break_one(run: &mut Run) {
    run.proofs[4].outcome = Outcome::Broken;
    run.proofs[4].summary = "eth0 is up".into();
}

#[test]
fn keygen_keeps_the_private_key_private_and_overwrites_nothing() {
    let desk = Desk::new();
    assert_eq!(fs::metadata(desk.path("ci.pem")).unwrap().permissions().mode() & 0o777, 0o600);
    let before = desk.read("ci.pem");
    desk.run("keygen ci.pem").exits(2).says("ci.pem exists");
    assert_eq!(desk.read("ci.pem"), before);

    desk.write("half.pub.pem", "mine");
    desk.run("keygen half").exits(2).says("half.pub.pem exists");
    assert!(!desk.path("half.pem").exists());

    let made = desk.run("keygen keys/v1.2 --json").exits(0).json();
    assert_eq!(made["keyid"], PublicKey::read(&desk.path("keys/v1.2.pub.pem")).unwrap().id());
}

#[test]
fn verify_shows_what_was_tested_and_every_reason_to_deny() {
    let desk = attested(break_one);
    desk.write("gate.toml", "max_age = '7d'\n[[key]]\nfile = 'ci.pub.pem'\nowner = 'ci'");
    let id = PublicKey::read(&desk.path("ci.pub.pem")).unwrap().id();
    let done = desk.run("verify run.json --policy gate.toml --at 2025-07-01");
    insta::assert_snapshot!(done.exits(1).stdout.replace(&id, "KEY"));
}

#[test]
fn verify_allows_an_envelope_or_a_bundle_and_only_under_its_key() {
    let desk = attested(|_| {});
    desk.run("keygen other").exits(0);
    for file in ["run.json", "bundle.json"] {
        desk.run(&format!("verify {file} --pub other.pub.pem --pub ci.pub.pem"))
            .exits(0)
            .says("ALLOWED");
        desk.run(&format!("verify {file} --pub other.pub.pem"))
            .exits(1)
            .says("DENIED: not authentic");
    }
    let answer = desk.run("verify run.json --pub ci.pub.pem --json").exits(0).json();
    assert_eq!((&answer["allowed"], &answer["reasons"]), (&json!(true), &json!([])));
}

#[test]
fn verify_binds_to_a_commit_an_image_and_a_file() {
    let desk = attested(|_| {});
    let verify = |flags: &str| desk.run(&format!("verify run.json --pub ci.pub.pem {flags}"));
    verify(&format!("--commit {COMMIT} --image app@{} --subject app.tar", sha256(b"image")))
        .exits(0);
    verify(&format!("--commit {}", "f".repeat(40))).exits(1);
    verify(&format!("--image {}", sha256(b"app"))).exits(1);
    verify("--subject ci.pub.pem").exits(1).says("ci.pub.pem");
    verify("--commit 0123456").exits(2).says("whole hash");
    verify("--commit ''").exits(2);
    verify("--image app:latest").exits(2).says("a tag can move");
}

#[test]
fn unreadable_input_is_told_apart_from_a_denial() {
    let desk = attested(|_| {});
    desk.write("empty.intoto.jsonl", "");
    desk.write("gate.toml", "treshold = 1");
    desk.run("verify empty.intoto.jsonl --pub ci.pub.pem").exits(1).says("holds no attestation");
    desk.run("verify --pub ci.pub.pem").exits(2);
    desk.run("verify run.json").exits(2).says("no key is trusted");
    desk.run("verify gone.json --pub ci.pub.pem").exits(2).says("gone.json: there is no such file");
    desk.run("verify app.tar --pub ci.pub.pem").exits(2).says("not valid JSON");
    desk.run("verify run.json --pub ci.pem").exits(2).says("it is a private key");
    desk.run("verify run.json --pub ci.pub.pem --policy gate.toml")
        .exits(2)
        .says("did you mean `threshold`?");
    desk.run("verify run.json --pub ci.pub.pem --at 01/02/2027").exits(2).says("is not a date");
}

#[test]
fn text_from_a_run_cannot_command_the_terminal_or_the_runner() {
    let desk = attested(|run| {
        let text = "\u{1b}[2J\u{9b}\n::error::owned ##[group]";
        break_one(run);
        run.proofs[4].summary = text.into();
        run.tool_version = text.into();
        run.target = Target::new(TargetKind::Command, Some(text.into()), Some(text.into()), None);
    });
    for line in ["verify run.json", "verify run.json --json", "sign run.json --key ci.pem"] {
        let done = desk.run(&format!("{line} --pub ci.pub.pem"));
        let printed = &done.says("owned").stdout;
        assert!(
            ["\u{1b}", "\u{9b}", "::error", "##["].iter().all(|danger| !printed.contains(danger)),
            "{printed}"
        );
    }
}

#[test]
fn a_reviewers_signature_meets_a_threshold_of_two() {
    let desk = attested(|_| {});
    desk.run("keygen reviewer").exits(0);
    desk.write("gate.toml", "threshold = 2\nkey = [{file = 'ci.pub.pem', owner = 'ci'}, {file = 'reviewer.pub.pem', owner = 'review'}]");
    desk.run("sign run.json --key ci.pem").exits(0).says("already signed");
    desk.run("verify run.json --policy gate.toml").exits(1).says("threshold");
    desk.run("sign run.json --key reviewer.pem --pub ci.pub.pem").exits(0).says("2 signatures");
    desk.run("verify run.json --policy gate.toml").exits(0);
}

#[test]
fn sign_leaves_alone_what_it_should_not_sign() {
    let desk = attested(|_| {});
    desk.run("keygen reviewer").exits(0);
    desk.run("verify run.json --pub ci.pub.pem --vsa vsa.json --key ci.pem").exits(0);
    let files = || ["run.json", "bundle.json", "vsa.json"].map(|name| desk.read(name));
    let before = files();
    desk.run("sign run.json --key reviewer.pem --pub reviewer.pub.pem")
        .exits(1)
        .says("not authentic");
    desk.run("sign bundle.json --key reviewer.pem").exits(2).says("one signature only");
    desk.run("sign vsa.json --key reviewer.pem").exits(2).says("predicate type");
    desk.run("sign run.json --key reviewer.pub.pem").exits(2).says("it is a public key");
    assert_eq!(files(), before);
}

#[test]
fn a_denial_is_summarised_and_signed_too() {
    let desk = attested(break_one);
    desk.run("verify run.json --pub ci.pub.pem --vsa vsa.json --key ci.pem").exits(1);
    let summary = &Document::read(&desk.path("vsa.json")).unwrap().envelopes.unwrap()[0];
    assert_eq!(summary.signers(&[PublicKey::read(&desk.path("ci.pub.pem")).unwrap()]).len(), 1);
    let signed = String::from_utf8(summary.signed_bytes()).unwrap();
    assert!(signed.contains(r#""verificationResult":"FAILED""#));
    assert!(signed.contains(&sha256(desk.read("run.json").as_bytes())));
}

#[test]
fn report_renders_a_failed_run_but_never_a_forged_one() {
    let desk = attested(break_one);
    desk.write("gate.toml", "");
    desk.run("keygen other").exits(0);
    desk.run("report run.json --pub ci.pub.pem --policy gate.toml")
        .exits(0)
        .says("sandproof DENIED: 28 held, 1 broken")
        .says("the policy file sets nothing")
        .says("Gate: DENIED");
    desk.run("report run.json --pub ci.pub.pem --out site/index.html").exits(0);
    assert!(desk.read("site/index.html").starts_with("<!doctype html>"));
    assert_eq!(
        desk.run("report run.json --pub other.pub.pem").exits(1).says("not authentic").stdout,
        ""
    );
}

#[test]
fn no_output_replaces_an_input() {
    let desk = attested(|_| {});
    desk.run("report run.json --pub ci.pub.pem --out ./run.json").exits(2).says("also an input");
    desk.run("verify run.json --pub ci.pub.pem --key ci.pem --vsa ci.pem")
        .exits(2)
        .says("also an input");
    desk.run("sign run.json --key ci.pem --pub ci.pub.pem").exits(0);
}

#[test]
fn verify_report_and_diff_read_stdin_as_they_read_a_file() {
    let desk = attested(break_one);
    desk.write("windows.json", format!("\u{feff}{}", desk.read("run.json").replace('\n', "\r\n")));
    let from = |file: &str, line: &str| {
        let mut command = desk.command(&format!("{line} --pub ci.pub.pem"));
        Done::of(command.stdin(fs::File::open(desk.path(file)).unwrap()))
    };
    for (line, code) in
        [("verify -", 1), ("report -", 0), ("diff - run.json", 0), ("diff run.json -", 0)]
    {
        let named = from("run.json", &line.replace('-', "bundle.json"));
        let named = named.stdout.replace("accept bundle.json", "accept -");
        assert_eq!(from("windows.json", line).exits(code).stdout, named, "{line}");
        from("/dev/null", line).exits(1).says("stdin: it holds no attestation");
        from("app.tar", line).exits(2).says("stdin");
    }
    from("/dev/zero", "verify -").exits(2).says("larger than the limit of 16 MiB");
    from("run.json", "verify - -").exits(2).says("only once");
    from("run.json", "diff - -").exits(2).says("only once");
    from("run.json", "report - --out run.json").exits(2).says("also an input");
    from("run.json", "verify - --vsa run.json --key ci.pem").exits(2).says("also an input");
}

#[test]
fn no_output_replaces_a_key() {
    let desk = attested(|_| {});
    desk.run("keygen spare").exits(0);
    for key in ["spare.pem", "spare.pub.pem"] {
        desk.run(&format!("report run.json --pub ci.pub.pem --out {key}"))
            .exits(2)
            .says("is a key");
    }
    desk.run("keygen secret.pub.pem").exits(2).says("leave out `.pub`");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let desk = Desk::new();
    desk.write("completions", &desk.run("completions bash").exits(0).stdout);
    desk.write(
        "tab.sh",
        r#". ./completions; COMP_WORDS=(sandproof "$@") COMP_CWORD=$#
           _sandproof sandproof "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#,
    );
    for (typed, offered) in
        [("rep", "replay report"), ("verify --po", "--policy"), ("report --format j", "junit json")]
    {
        let done = Done::of(&mut desk.program("bash", &format!("tab.sh {typed}")));
        assert_eq!(done.exits(0).stdout.trim(), offered);
    }
}

#[test]
fn report_shows_a_finding_as_waived_until_its_waiver_expires() {
    let desk = attested(|_| ());
    let key = PrivateKey::read(&desk.path("ci.pem")).unwrap();
    let envelope = Document::read(&desk.path("run.json")).unwrap().envelopes.unwrap().remove(0);
    let mut run = Attestation::open(&envelope, &[key.public()]).unwrap().statement().run().clone();
    let proof = run.proofs.iter_mut().find(|proof| proof.id == "host-hidden").unwrap();
    proof.outcome = Outcome::Broken;
    proof.findings =
        vec![Finding::new("host-hidden/mount", "/data", Severity::High, "seen", "cure")];
    desk.write(
        "run.json",
        Statement::of(run, vec![Subject::commit(COMMIT, false)]).seal(&key).to_json(),
    );
    let waiver = "finding = 'host-hidden/mount'\nreason = 'models'\nexpires = 2025-07-01";
    desk.write("gate.toml", format!("[[waiver]]\n{waiver}"));
    let report =
        |at| desk.run(&format!("report run.json --pub ci.pub.pem --policy gate.toml --at {at}"));
    report("2025-06-02").says("`host-hidden` is waived").says("Gate: ALLOWED");
    report("2025-08-01").says("`host-hidden` is broken").says("Gate: DENIED");
}
