//! Each input is read twice: as a stranger's file, and as a payload that a trusted key signed.
//!
//! As a file it is authentic only if it carries the one statement that the key really signed. As a
//! payload it is allowed only if every proof is there and none failed, and it renders as text.

#![no_main]

mod memory;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use sandproof_attestations::catalogue;
use sandproof_attestations::envelope::{Document, PAYLOAD_TYPE};
use sandproof_attestations::gate::{Gate, Verification};
use sandproof_attestations::report::{Format, render};
use sandproof_attestations::run::Outcome;
use sandproof_attestations::{Envelope, Policy, PrivateKey, Statement, date, sha256};

/// The key that signed `seeds/attestation/envelope` and `bundle`.
static KEY: LazyLock<PrivateKey> = LazyLock::new(|| PrivateKey::from_seed(&[1; 32]));
const SIGNED: &[u8] = include_bytes!("../seeds/attestation/passing");

fn verify(document: Document) -> Verification {
    let at = date::parse("2026-06-02").unwrap();
    let gate = Gate { policy: &Policy::default(), subjects: &[], at };
    let verification = gate.verify(&[document], &[KEY.public()]);
    let decision = &verification.decision;
    assert_eq!(decision.allowed, decision.reasons.is_empty());
    assert!(decision.reasons.iter().all(|reason| !reason.contains(char::is_control)));
    verification
}

fn read_as_file(bytes: &[u8]) {
    let Ok(document) = Document::parse(bytes) else { return };
    for envelope in document.envelopes.iter().flatten() {
        let again = Document::parse(envelope.to_json().as_bytes()).unwrap();
        assert_eq!(again.envelopes, Ok(vec![envelope.clone()]));
    }
    let Verification { decision, attestations } = verify(document);
    assert!(attestations.iter().all(|attestation| attestation.digest() == sha256(SIGNED)));
    assert!(!decision.allowed || attestations.len() == 1);
}

fn read_as_payload(bytes: &[u8]) {
    // Signing is slow, and adds nothing to a payload that is refused.
    let Ok(statement) = Statement::from_payload(bytes) else { return };
    let file = Envelope::seal(PAYLOAD_TYPE, bytes.to_vec(), &KEY).to_json();
    let Verification { decision, attestations } = verify(Document::parse(file.as_bytes()).unwrap());
    assert_eq!(*attestations[0].statement(), statement);
    if decision.allowed {
        let run = statement.run();
        assert!(run.weakening.is_none() && !run.proofs.iter().any(|it| it.outcome.is_failure()));
        for (id, _) in catalogue::proofs(1).unwrap() {
            let proof = run.proofs.iter().find(|proof| proof.id == *id).expect("a missing proof");
            assert!(matches!(proof.outcome, Outcome::Held | Outcome::NotApplicable));
        }
    }
    for format in [Format::Html, Format::Markdown, Format::Junit, Format::Sarif, Format::Json] {
        let report = render(format, &attestations[0], Some(&decision));
        assert!(!report.contains('\u{1b}'), "a terminal control in {format:?}");
        match format {
            Format::Html | Format::Junit => assert!(!report.contains("<script")),
            Format::Sarif | Format::Json => {
                serde_json::from_str::<serde::de::IgnoredAny>(&report).unwrap();
            }
            Format::Markdown => {}
        }
    }
}

fuzz_target!(|bytes: &[u8]| {
    memory::within((256 << 10) + 64 * bytes.len(), || read_as_file(bytes));
    memory::within((1 << 20) + 256 * bytes.len(), || read_as_payload(bytes));
});
