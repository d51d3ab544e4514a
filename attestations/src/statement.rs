//! The in-toto statement: subjects, a standard test result, and the run in full.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::envelope::PAYLOAD_TYPE;
use crate::record::{FORMAT, Outcome, Run, Target, Verdict};
use crate::text::excerpt;
use crate::{Envelope, PrivateKey, Subject, json, sha256};

/// The `_type` of an in-toto statement.
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// The `predicateType` of an in-toto test result.
pub const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

/// What a signer says about a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "sandproof statement, format 1")]
pub struct Statement {
    #[serde(rename = "_type")]
    #[schemars(extend("const" = STATEMENT_TYPE))]
    statement_type: String,
    #[serde(default)]
    subject: Vec<Subject>,
    #[schemars(extend("const" = PREDICATE_TYPE))]
    predicate_type: String,
    predicate: Predicate,
}

/// An in-toto test result, with the run that it sums up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Predicate {
    result: Verdict,
    configuration: Vec<Setting>,
    /// The proofs that held.
    #[serde(default)]
    passed_tests: Vec<String>,
    /// The proofs that were skipped.
    #[serde(default)]
    warned_tests: Vec<String>,
    /// The proofs that are broken or inconclusive.
    #[serde(default)]
    failed_tests: Vec<String>,
    sandproof: Run,
}

/// The digest of one part of a run's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Setting {
    pub(crate) name: String,
    digest: BTreeMap<String, String>,
}

/// A payload that is not a sandproof statement of a known format.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StatementError(String);

impl Statement {
    /// The statement of a run.
    pub fn new(mut run: Run, subjects: Vec<Subject>) -> Self {
        // JSON has no infinity or NaN, and one odd figure must not make the whole run unreadable.
        for proof in &mut run.proofs {
            proof.figures.retain(|figure| figure.observed.is_finite() && figure.limit.is_finite());
        }
        Self {
            statement_type: STATEMENT_TYPE.into(),
            subject: subjects,
            predicate_type: PREDICATE_TYPE.into(),
            predicate: Predicate {
                result: run.result(),
                configuration: configuration(&run),
                passed_tests: ids(&run, |outcome| outcome == Outcome::Held),
                warned_tests: ids(&run, |outcome| outcome == Outcome::Skipped),
                failed_tests: ids(&run, Outcome::is_failure),
                sandproof: run,
            },
        }
    }

    /// What the run saw.
    pub fn run(&self) -> &Run {
        &self.predicate.sandproof
    }

    /// What the run is about.
    pub fn subjects(&self) -> &[Subject] {
        &self.subject
    }

    /// Signs it.
    pub fn seal(&self, key: &PrivateKey) -> Envelope {
        Envelope::seal(PAYLOAD_TYPE, json!(self).to_string().into_bytes(), key)
    }

    /// Parses a payload, in time linear in its length. This checks no signature: use
    /// [`crate::Attestation::open`] for anything that will be believed.
    pub fn from_payload(payload: &[u8]) -> Result<Self, StatementError> {
        let refuse = |cause: String| StatementError(format!("its statement is unusable: {cause}"));
        let values = json::documents(payload, 2).map_err(|error| refuse(error.to_string()))?;
        let Ok([value]) = <[Value; 1]>::try_from(values) else {
            return Err(refuse("it is not one JSON document".into()));
        };
        for (what, found, known) in [
            ("statement type", &value["_type"], json!(STATEMENT_TYPE)),
            ("predicate type", &value["predicateType"], json!(PREDICATE_TYPE)),
            ("sandproof format", &value["predicate"]["sandproof"]["format"], json!(FORMAT)),
        ] {
            if *found != known {
                let found =
                    if found.is_null() { "missing".into() } else { excerpt(&found.to_string()) };
                return Err(StatementError(format!(
                    "its {what} is {found}, and this release reads {known}"
                )));
            }
        }
        serde_json::from_value(value).map_err(|error| refuse(excerpt(&error.to_string())))
    }

    /// The JSON Schema of a statement.
    pub fn schema() -> Value {
        schemars::schema_for!(Self).into()
    }

    /// Where the parts that other tools read disagree with the run that they sum up.
    pub fn contradictions(&self) -> Vec<String> {
        let Predicate { result, passed_tests, warned_tests, failed_tests, sandproof: run, .. } =
            &self.predicate;
        let mut found = Vec::new();
        if *result != run.result() {
            found
                .push(format!("its result is {result}, but its proofs amount to {}", run.result()));
        }
        for (name, listed, mut actual) in [
            ("passedTests", passed_tests, ids(run, |outcome| outcome == Outcome::Held)),
            ("warnedTests", warned_tests, ids(run, |outcome| outcome == Outcome::Skipped)),
            ("failedTests", failed_tests, ids(run, Outcome::is_failure)),
        ] {
            let mut listed = listed.clone();
            listed.sort();
            actual.sort();
            if listed != actual {
                found.push(format!("its {name} list disagrees with its proofs"));
            }
        }
        if self.predicate.configuration != configuration(run) {
            found.push(
                "its configuration digests disagree with its limits, catalogue or plugins".into(),
            );
        }
        let Target { kind, command, stop_command, url, digest, .. } = run.target.clone();
        if digest != Target::new(kind, command, stop_command, url).digest {
            found.push("its target digest is not that of the target that it describes".into());
        }
        found
    }
}

fn ids(run: &Run, wanted: fn(Outcome) -> bool) -> Vec<String> {
    run.proofs.iter().filter(|proof| wanted(proof.outcome)).map(|proof| proof.id.clone()).collect()
}

/// The digests that shards of one run share. What goes into them is part of format 1.
pub(crate) fn configuration(run: &Run) -> Vec<Setting> {
    let limits = run.limits.named().map(|(name, value, _)| (name, value.to_string()));
    let proofs: Vec<_> = run.proofs.iter().map(|proof| (&proof.id, &proof.digest)).collect();
    let parts = [
        ("limits", json!([limits, run.allow.named()])),
        ("catalogue", json!([run.catalogue_version, proofs])),
        ("plugins", json!(run.plugins)),
    ];
    let setting = |(name, value): (&str, Value)| {
        let digits = sha256(value.to_string().as_bytes()).replace("sha256:", "");
        Setting { name: name.into(), digest: [("sha256".into(), digits)].into() }
    };
    parts.map(setting).into()
}
