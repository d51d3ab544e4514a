//! One call of the gate, with a folder of keys for its policy to name.

use std::fs;

use jiff::Timestamp;
use sandproof_attestations::envelope::{Document, PAYLOAD_TYPE};
use sandproof_attestations::gate::{Decision, Gate};
use sandproof_attestations::policy::PolicyError;
use sandproof_attestations::run::Run;
use sandproof_attestations::{Envelope, Policy, PublicKey, Subject, date};
use serde_json::{Value, json};

use crate::fixture::{key, started, statement};

pub struct Case {
    pub policy: Policy,
    pub keys: Vec<PublicKey>,
    pub subjects: Vec<Subject>,
    pub at: Timestamp,
}

/// Parses a policy beside the files `1.pem`, `2.pem` and `3.pem`, which hold those public keys.
pub fn parse_policy(text: &str) -> Result<Policy, PolicyError> {
    let folder = tempfile::tempdir().unwrap();
    for number in 1..=3 {
        fs::write(folder.path().join(format!("{number}.pem")), key(number).public().to_pem())
            .unwrap();
    }
    Policy::parse(text, folder.path())
}

/// The gate with this policy and `--pub` of key 1, at the start of the fixtures' run.
pub fn gate(policy: &str) -> Case {
    Case {
        policy: parse_policy(policy).unwrap(),
        keys: vec![key(1).public()],
        subjects: Vec::new(),
        at: started(),
    }
}

impl Case {
    pub fn at(self, text: &str) -> Self {
        Self { at: date::parse(text).unwrap(), ..self }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self { subjects: vec![subject], ..self }
    }

    pub fn trusting(self, numbers: &[u8]) -> Self {
        Self { keys: numbers.iter().map(|number| key(*number).public()).collect(), ..self }
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate { policy: &self.policy, subjects: &self.subjects, at: self.at }
    }

    pub fn files(&self, texts: &[String]) -> Decision {
        let documents: Vec<_> =
            texts.iter().map(|text| Document::parse(text.as_bytes()).unwrap()).collect();
        self.gate().verify(&documents, &self.keys).decision
    }

    pub fn run(&self, run: Run) -> Decision {
        self.files(&[signed(run, &[1])])
    }
}

pub fn signed(run: Run, signers: &[u8]) -> String {
    let mut envelope = statement(run).seal(&key(signers[0]));
    for number in &signers[1..] {
        envelope.sign(&key(*number)).unwrap();
    }
    envelope.to_json()
}

/// A statement that key 1 signed after it was edited.
pub fn edited(run: Run, edit: impl FnOnce(&mut Value)) -> String {
    let mut value = json!(statement(run));
    edit(&mut value);
    Envelope::seal(PAYLOAD_TYPE, value.to_string().into_bytes(), &key(1)).to_json()
}

#[track_caller]
pub fn assert_allowed(decision: &Decision) {
    assert!(decision.allowed && decision.reasons.is_empty(), "{decision:#?}");
}

/// Denied for exactly these reasons, each given by a part of its text.
#[track_caller]
pub fn assert_denied(decision: &Decision, reasons: &[&str]) {
    let all_match = decision.reasons.iter().zip(reasons).all(|(found, part)| found.contains(part));
    assert!(
        !decision.allowed && decision.reasons.len() == reasons.len() && all_match,
        "expected {reasons:?}: {decision:#?}"
    );
}
