//! The gate's decision as a signed SLSA verification summary.

use serde_json::{Value, json};

use crate::attestation::Attestation;
use crate::envelope::{Document, Envelope, PAYLOAD_TYPE};
use crate::fleet::{self, Roll};
use crate::gate::{Gate, Verification};
use crate::statement::STATEMENT_TYPE;
use crate::subject::{Role, Subject};

/// The `predicateType` of a verification summary.
pub const PREDICATE_TYPE: &str = "https://slsa.dev/verification_summary/v1";
/// The `verifier.id` of our summaries.
pub const VERIFIER: &str = "urn:sandproof:verifier";
/// The one entry of `verifiedLevels` when the gate allows.
pub const LEVEL: &str = "SANDPROOF_GATE_ALLOWED";

/// What `gate` decided about `documents`, yet to be signed.
pub fn unsigned(gate: &Gate<'_>, documents: &[Document], verification: &Verification) -> Envelope {
    let decision = &verification.decision;
    let statements = || verification.attestations.iter().map(Attestation::statement);
    let runs: Vec<_> = statements().map(|statement| statement.run()).collect();
    let (target, roll) = (runs.first().map(|run| &run.target.digest), Roll::call(&runs));

    // Shards have the same subjects, and nodes need not.
    let mut subjects =
        fleet::subjects(statements().take(if roll.is_some() { runs.len() } else { 1 }));
    // Other tools would not see that a commit is marked dirty, so it is not vouched for.
    subjects.retain(|subject| !subject.is_dirty());
    if subjects.is_empty() {
        subjects = match target {
            Some(digest) => vec![Subject::target(digest)],
            None => documents
                .iter()
                .map(|file| Subject::new(Role::File, &file.name(), &file.digest, false))
                .collect(),
        };
    }
    let policy = match &gate.policy.source {
        Some((name, digest)) => resource(name, digest),
        None => json!({"uri": "urn:sandproof:policy:default"}),
    };
    let inputs: Vec<_> =
        documents.iter().map(|file| resource(&file.name(), &file.digest)).collect();
    let mut summary = json!({
        "_type": STATEMENT_TYPE,
        "subject": subjects,
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "verifier": {"id": VERIFIER, "version": {"sandproof": env!("CARGO_PKG_VERSION")}},
            "timeVerified": gate.at,
            "resourceUri": format!("urn:sandproof:target:{}", target.map_or("unknown", String::as_str)),
            "policy": policy,
            "inputAttestations": inputs,
            "verificationResult": if decision.allowed { "PASSED" } else { "FAILED" },
            "verifiedLevels": [if decision.allowed { LEVEL } else { "FAILED" }],
            "slsaVersion": "1.0",
            "sandproof": decision,
        },
    });
    if let Some(roll) = roll {
        summary["predicate"]["sandproof"]["fleet"] = json!(roll.fleet);
    }
    Envelope::unsigned(PAYLOAD_TYPE, summary.to_string().into_bytes())
}

fn resource(name: &str, digest: &str) -> Value {
    json!({"name": name, "uri": format!("urn:{digest}"), "digest": {"sha256": digest.trim_start_matches("sha256:")}})
}
