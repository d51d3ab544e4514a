//! `--sign-cmd`, with OpenSSL in the place of a key store.

use std::fs;

use crate::desk::{Desk, Done};
use crate::fleet::{fleet, lines};

const PROVE: &str = "prove --sandbox-cmd {host_guest} --only playground-semantics";
const ENVELOPE: &str = "sandproof-out/attestation.dsse.json";

/// OpenSSL signs a file with Ed25519, and not a stream.
const SIGN: &str = "cat >signed && openssl pkeyutl -sign -rawin -inkey ci.pem -in signed";

fn by(command: &str) -> String {
    format!("--sign-cmd {} --sign-pub ci.pub.pem", shell_words::quote(command))
}

fn prove(desk: &Desk, flags: &str) -> Done {
    desk.run(&format!("{PROVE} {flags}"))
}

#[test]
fn a_command_signs_as_its_key_would_in_any_usual_form() {
    let desk = Desk::new();
    prove(&desk, &by(SIGN)).exits(0).says("--pub ci.pub.pem");
    assert!(!desk.path("../home").exists(), "no local key is made");
    let signed = desk.read(ENVELOPE);
    let mut unsigned: serde_json::Value = serde_json::from_str(&signed).unwrap();
    unsigned["signatures"] = serde_json::json!([]);
    desk.write("unsigned.json", unsigned.to_string());
    let forms = ["| base64", "| od -An -v -tx1", "| base64 -w0 | sed 's/^/vault:v12:/'"];
    for flags in
        forms.map(|it| by(&format!("{SIGN} {it}"))).into_iter().chain(["--key ci.pem".into()])
    {
        desk.run(&format!("sign unsigned.json --out again.json {flags}")).exits(0);
        assert!(desk.read("again.json") == signed, "{flags}");
    }
}

#[test]
fn a_command_that_cannot_sign_stops_the_run_before_it_starts() {
    let desk = Desk::new();
    desk.run("keygen other").exits(0);
    desk.write(ENVELOPE, "earlier");
    for (command, cause) in [
        (&*SIGN.replace("ci.pem", "other.pem"), "it is not the signature of the key SHA256:"),
        (&SIGN.replace("cat", "echo other bytes"), "it is not the signature of the key"),
        (&format!("{SIGN}; exit 7"), "failed (exit status: 7)"),
        ("echo permission denied >&2; false", "permission denied"),
        ("true", "is no Ed25519 signature"),
        ("echo s3cret", "is no Ed25519 signature"),
        ("yes", "far more than a signature"),
        (" ", "--sign-cmd is empty"),
    ] {
        let done = prove(&desk, &by(command));
        let said = &done.exits(2).says(cause).stderr;
        assert!(!said.contains("testing") && !said.contains("s3cret"), "{said}");
    }
    assert_eq!(desk.earlier_attestation(), "earlier");
}

#[test]
fn a_store_that_takes_short_messages_fails_the_trial_and_can_sign_a_digest() {
    let desk = Desk::new();
    desk.run("keygen p256 --algorithm p256").exits(0);
    let store = "head -c 4096 >short && wc -c >rest && test $(cat rest) = 0 && openssl";
    let through = |command: String| prove(&desk, &by(&command).replace("ci.pub", "p256.pub"));
    let refused = through(format!("{store} dgst -sha256 -sign p256.pem short"));
    refused.exits(2).says("128 KiB").says("nothing was run");
    through(SIGN.into()).exits(2).says("what --sign-cmd printed is refused");

    let signs_digest = format!("{store} pkeyutl -sign -inkey p256.pem -in short");
    through(format!("openssl dgst -sha256 -binary | ({signs_digest})")).exits(0);
    desk.run(&format!("report {ENVELOPE} --pub p256.pub.pem")).exits(0);
}

#[test]
fn a_command_that_hangs_is_stopped_with_all_that_it_started() {
    let desk = Desk::new();
    // The sleeper holds our stderr, so the output would not end while it lived.
    let flags = by("(sleep 100; touch survived) | cat") + " --sign-timeout 200ms";
    prove(&desk, &flags).exits(2).says("did not finish in 200 ms");
    assert!(!desk.path("survived").exists());
}

#[test]
fn a_run_that_cannot_be_signed_at_its_end_is_kept_and_can_be_signed_later() {
    let desk = Desk::new();
    desk.write(ENVELOPE, "earlier");
    let kept = "sandproof-out/unsigned.intoto.jsonl";
    prove(&desk, &by(&format!("test ! -e signed && {SIGN}"))).exits(2).says(kept);
    assert_eq!(desk.earlier_attestation(), "earlier");
    desk.run(&format!("verify {kept} --pub ci.pub.pem")).exits(1).says("it is not signed");

    let before = desk.read(kept);
    desk.run(&format!("sign {kept} {}", by("false"))).exits(2);
    assert!(desk.read(kept) == before);
    desk.run(&format!("sign {kept} {} --out late.json", by(SIGN))).exits(0);
    desk.run("report late.json --pub ci.pub.pem").exits(0).says("playground-semantics");
    prove(&desk, &by(SIGN)).exits(0);
    assert!(!desk.path(kept).exists());
}

#[test]
fn a_command_signs_a_fleet_and_a_summary_but_no_other_kind_of_document() {
    let desk = Desk::new();
    let stranger = sandproof_attestations::PrivateKey::from_seed(&[9; 32]);
    desk.write("fleet.jsonl", lines(&fleet(2), &stranger));
    desk.write("gate.toml", "profiles = ['pod']");
    desk.run(&format!("sign fleet.jsonl {}", by(SIGN))).exits(0);
    let verify = "verify fleet.jsonl --pub ci.pub.pem --policy gate.toml";
    desk.run(&format!("{verify} --vsa vsa.json {}", by(SIGN))).exits(0);
    assert!(desk.read("signed").contains("SANDPROOF_GATE_ALLOWED"));

    fs::remove_file(desk.path("signed")).unwrap();
    desk.run(&format!("sign vsa.json {}", by(SIGN))).exits(2).says("predicate type");
    assert!(!desk.path("signed").exists());
    desk.run(&format!("{verify} --vsa other.json {}", by("false"))).exits(2).says("ALLOWED");
    assert!(!desk.path("other.json").exists());
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let desk = Desk::new();
    prove(&desk, "--sign-cmd true").exits(2).says("--sign-pub");
    prove(&desk, "--sign-pub ci.pub.pem").exits(2).says("--sign-cmd");
    prove(&desk, "--sign-pub ci.pub.pem --key ci.pem").exits(2).says("cannot be used with");
    prove(&desk, "--sign-cmd true --sign-pub ci.pem").exits(2).says("it is a private key");
    for flags in [&*by("true"), "--key ci.pem"] {
        desk.run(&format!("verify a.json --pub ci.pub.pem {flags}")).exits(2).says("--vsa");
    }
}
