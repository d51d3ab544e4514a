//! SARIF 2.1.0: a rule for each proof, and a result for each that failed.
//!
//! Proofs that held give no result, because code scanning turns every result into an alert.

use serde_json::{Value, json};

use super::Report;
use crate::record::{Outcome, Proof};
use crate::sha256;
use crate::text::printable;

/// Code scanning drops a result with no file. This is the one that describes the sandbox.
const LOCATION: &str = "sandproof.toml";

pub(super) fn log(report: &Report<'_>) -> Value {
    let run = report.run;
    let mut rules: Vec<_> = run.proofs.iter().map(rule).collect();
    let mut results = Vec::new();
    for (index, proof) in
        run.proofs.iter().enumerate().filter(|(_, proof)| proof.outcome.is_failure())
    {
        let cure = proof.cure.as_ref().map(|cure| format!(" Cure: {cure}")).unwrap_or_default();
        let text = format!(
            "The proof {} is {}: {}.{cure}",
            proof.id,
            proof.outcome,
            proof.summary.trim_end_matches('.')
        );
        let level = if proof.outcome == Outcome::Broken { "error" } else { "warning" };
        let mut result = result(report, &proof.id, index, level, &text);
        result["properties"] =
            json!({"outcome": proof.outcome, "evidence": proof.evidence, "figures": proof.figures});
        results.push(result);
    }
    if let Some(decision) = report.decision {
        if !decision.allowed {
            let text = format!("{}. {}", decision.headline(), decision.reasons.join("; "));
            results.push(result(report, "gate", rules.len(), "error", &text));
        }
        rules.push(json!({"id": "gate", "shortDescription": message("The gate allows this run.")}));
    }
    let remarks = [("warning", report.warnings()), ("note", report.untested())];
    let notifications: Vec<_> = remarks
        .iter()
        .flat_map(|(level, texts)| {
            texts.iter().map(move |text| json!({"level": level, "message": message(text)}))
        })
        .collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "sandproof", "version": printable(&run.tool_version), "rules": rules}},
            "invocations": [{
                "executionSuccessful": true,
                "startTimeUtc": format!("{:.3}", run.started_at),
                "endTimeUtc": format!("{:.3}", run.finished_at),
                "toolConfigurationNotifications": notifications,
            }],
            "results": results,
            "properties": {
                "result": run.result(),
                "target": run.target.digest,
                "statement": report.attestation.digest(),
                "gate": report.decision,
            },
        }],
    })
}

fn rule(proof: &Proof) -> Value {
    let mut tags = vec!["security".to_owned(), printable(&format!("suite-{}", proof.suite))];
    tags.extend(proof.cis.iter().map(|item| printable(&format!("cis-docker-{item}"))));
    let risk = if proof.risk.is_empty() { &proof.claim } else { &proof.risk };
    json!({
        "id": printable(&proof.id),
        "shortDescription": message(&proof.claim),
        "fullDescription": message(risk),
        "help": message(proof.cure.as_ref().unwrap_or(risk)),
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": tags},
    })
}

fn result(report: &Report<'_>, id: &str, index: usize, level: &str, text: &str) -> Value {
    // The same fault on the same target stays one alert from run to run.
    let fingerprint = sha256(format!("{} {id}", report.run.target.digest).as_bytes());
    json!({
        "ruleId": printable(id),
        "ruleIndex": index,
        "level": level,
        "message": message(text),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": LOCATION}, "region": {"startLine": 1}}}],
        "partialFingerprints": {"sandproof/v1": fingerprint},
    })
}

/// Even in SARIF's plain text, `[a](b)` is a link and `{0}` a placeholder.
fn message(text: &str) -> Value {
    json!({"text": printable(text).replace("](", "] (").replace('{', "{{").replace('}', "}}")})
}
