//! SARIF 2.1.0: a result for each finding, and one for each proof with doubts or a bare failure.
//!
//! Proofs that held give no result, because code scanning turns every result into an alert. It
//! takes an alert's severity from its rule, so each kind of finding has a rule, as each proof does.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::markdown::prose;
use super::row::{Fault, Row};
use super::view::Report;
use crate::digest::sha256;
use crate::run::{Finding, Outcome, Severity};
use crate::standards::Standards;
use crate::text::{grouped, printable};

/// Code scanning drops a result with no file. This is the one that describes the sandbox.
const LOCATION: &str = "sandproof.toml";

/// What code scanning takes of a rule's description, less room for escapes.
const DESCRIPTION_CHARACTERS: usize = 1000;

struct Log<'a> {
    report: &'a Report<'a>,
    rules: Vec<Value>,
    results: Vec<Value>,
}

impl Log<'_> {
    /// Adds a result of the rule at `index`. Results with the same `identity` are one alert.
    fn add(&mut self, index: usize, level: &str, text: &str, identity: &str) -> &mut Value {
        let fingerprint = sha256(identity.as_bytes());
        let digits = &fingerprint.trim_start_matches("sha256:")[..16];
        let uri = uri(self.report.location.unwrap_or(LOCATION));
        self.results.push_mut(json!({
            "ruleId": self.rules[index]["id"],
            "ruleIndex": index,
            "level": level,
            "message": message(text),
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}],
            // GitHub reads only the second.
            "partialFingerprints": {"sandproof/v1": fingerprint, "primaryLocationLineHash": format!("{digits}:1")},
        }))
    }

    fn add_findings(&mut self, row: &Row<'_>) {
        for (id, faults) in grouped(&row.faults, |fault| &fault.finding.id) {
            let findings = faults.iter().map(|fault| fault.finding);
            let worst = findings.min_by_key(|it| it.severity).expect("a group is never empty");
            self.rules.push(rule(id, row, worst.severity, Some(&worst.cure)));
            for Fault { finding, waiver } in faults {
                let Finding { subject, severity, seen, cure, .. } = finding;
                let place =
                    if subject.is_empty() { String::new() } else { format!(" at {subject}") };
                let (level, state) = waiver.map_or(("error", ""), |_| ("note", " (waived)"));
                let text = with_cure(&format!("Found {id}{place}{state}: {seen}"), Some(cure));
                let identity = json!([id, subject]).to_string();
                let result = self.add(self.rules.len() - 1, level, &text, &identity);
                result["properties"] =
                    json!({"proof": row.id, "subject": subject, "severity": severity});
                if let Some(reason) = waiver {
                    result["suppressions"] = json!([
                        {"kind": "external", "status": "accepted", "justification": printable(reason)}
                    ]);
                }
            }
        }
    }

    /// Adds what no finding says about a proof that failed.
    fn add_rest(&mut self, row: &Row<'_>) {
        let failure = format!("The proof {} is {}: {}", row.id, row.outcome, row.summary);
        let doubts = row.doubts.iter().map(|doubt| with_cure(&doubt.seen, doubt.cure.as_deref()));
        let doubts: String = doubts.map(|doubt| format!(" Doubt: {doubt}")).collect();
        let (level, text) = match (row.faults.is_empty(), row.outcome) {
            (false, _) if doubts.is_empty() => return,
            (false, _) => ("warning", format!("The proof {} could not see everything.", row.id)),
            (true, Outcome::Broken) => ("error", with_cure(&failure, row.general_cure())),
            (true, _) => ("warning", with_cure(&failure, row.general_cure())),
        };
        let identity = format!("{} {}", self.report.run.target.digest, row.id);
        self.add(row.place, level, &(text + &doubts), &identity)["properties"] =
            json!({"outcome": row.outcome, "evidence": row.evidence, "figures": row.figures});
    }
}

pub(super) fn log(report: &Report<'_>) -> Value {
    let run = report.run;
    let rules = report.rows.iter().map(|row| {
        // Where there are findings, a proof's own rule carries only its doubts.
        let is_bare = row.outcome == Outcome::Broken && row.faults.is_empty();
        let severity = if is_bare { Severity::High } else { Severity::Medium };
        rule(&row.id, row, severity, row.cure.as_deref())
    });
    let mut log = Log { report, rules: rules.collect(), results: Vec::new() };
    if let Some(decision) = report.decision {
        let help = "The message gives each reason. Cure it, or waive it in the policy.";
        log.rules.push(json!({
            "id": "gate",
            "shortDescription": message("The gate allows this run."),
            "fullDescription": message("The run does not meet the policy."),
            "help": {"text": help, "markdown": help},
            "properties": {"tags": ["security"], "precision": "very-high", "security-severity": score(Severity::High)},
        }));
        if !decision.allowed {
            let text = format!("{}. {}", decision.headline(), decision.reasons.join("; "));
            log.add(log.rules.len() - 1, "error", &text, &format!("{} gate", run.target.digest));
        }
    }
    for row in report.rows.iter().filter(|row| row.outcome.is_failure()) {
        log.add_findings(row);
        log.add_rest(row);
    }
    let Log { rules, results, .. } = log;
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
                "profile": run.terms.profile,
                "promise": run.terms.promise,
                "limits": run.terms.limits,
                "statement": report.digest,
                "gate": report.decision,
            },
        }],
    })
}

fn rule(id: &str, row: &Row<'_>, severity: Severity, cure: Option<&str>) -> Value {
    let mut tags = vec!["security".to_owned(), printable(&format!("suite-{}", row.suite))];
    tags.extend(row.cis.iter().map(|item| printable(&format!("cis-docker-{item}"))));
    let standards = Standards::of(&row.id);
    tags.extend(standards.tags());
    let risk = if row.risk.is_empty() { &row.claim } else { &row.risk };
    let cure = cure.filter(|cure| !cure.is_empty());
    let cited = standards.names().join(", ");
    let parts = [
        ("Claim", &*row.claim),
        ("Risk", &row.risk),
        ("Cure", cure.unwrap_or("")),
        ("See", &cited),
    ];
    let parts = parts.iter().filter(|(_, text)| !text.is_empty());
    let parts: Vec<_> =
        parts.map(|(label, text)| format!("**{label}:** {}", prose(text))).collect();
    let mut help = message(cure.unwrap_or(risk));
    help["markdown"] = literal(&parts.join("\n\n")).into();
    let description =
        |text| message(&printable(text).chars().take(DESCRIPTION_CHARACTERS).collect::<String>());
    json!({
        "id": printable(id),
        "shortDescription": description(&row.claim),
        "fullDescription": description(risk),
        "help": help,
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": tags, "precision": "very-high", "security-severity": score(severity)},
    })
}

/// A score in the range that GitHub shows under the same name.
fn score(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
        Severity::Low => "2.0",
    }
}

fn with_cure(text: &str, cure: Option<&str>) -> String {
    let cure = cure.filter(|cure| !cure.is_empty()).map(|cure| format!(" Cure: {cure}"));
    format!("{}.{}", text.trim_end_matches('.'), cure.unwrap_or_default())
}

fn uri(path: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// Even in SARIF's plain text, `[a](b)` is a link.
fn message(text: &str) -> Value {
    json!({"text": literal(&printable(text).replace("](", "] ("))})
}

/// In any SARIF message, `{0}` is a placeholder.
fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
