//! A statement as it is written. Format 1 is only read.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::sha256;
use crate::run::{FEATURES, Outcome, Run, TestResult, TrialOutcome};
use crate::subject::Subject;
use crate::text::excerpt;

/// The `_type` of an in-toto statement.
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// The `predicateType` of an in-toto test result.
pub const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

/// The format that is written.
pub(crate) const FORMAT: u32 = 2;

/// What a signer says about a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wire {
    #[serde(rename = "_type")]
    #[schemars(extend("const" = STATEMENT_TYPE))]
    statement_type: String,
    #[serde(default)]
    pub(crate) subject: Vec<Subject>,
    #[schemars(extend("const" = PREDICATE_TYPE))]
    predicate_type: String,
    pub(crate) predicate: Predicate,
}

/// An in-toto test result, with the run that it sums up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Predicate {
    result: TestResult,
    configuration: Vec<Setting>,
    /// The proofs that held.
    #[serde(default)]
    passed_tests: Vec<String>,
    /// In format 1, the proofs that were skipped. To in-toto these passed, with warnings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    warned_tests: Option<Vec<String>>,
    /// The proofs that are broken or inconclusive.
    #[serde(default)]
    failed_tests: Vec<String>,
    pub(crate) sandproof: Record,
}

/// One run of the catalogue against one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Record {
    /// The layout of this record.
    pub(crate) format: u32,
    /// What the run uses beyond format 1. A reader must refuse a name that it does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    features: Vec<String>,
    /// The commits that the working tree differed from. They were not tested, so are no subjects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dirty_commits: Vec<String>,
    #[serde(flatten)]
    pub(crate) run: Run,
}

/// The digest of one part of a run's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Setting {
    name: String,
    digest: BTreeMap<String, String>,
}

impl Wire {
    pub(crate) fn new(mut run: Run, subjects: Vec<Subject>) -> Self {
        // JSON has no infinity or NaN, and one odd figure must not make the whole run unreadable.
        for proof in &mut run.proofs {
            proof.figures.retain(|figure| figure.observed.is_finite() && figure.limit.is_finite());
        }
        // The order in which they are read back.
        if let Some(calibration) = &mut run.calibration {
            calibration.weakenings.sort_by_key(|trial| trial.outcome == TrialOutcome::Inconclusive);
        }
        let (dirty, mut subject): (Vec<_>, Vec<_>) =
            subjects.into_iter().partition(Subject::is_dirty);
        if subject.is_empty() && !dirty.is_empty() {
            subject.push(Subject::target(&run.target.digest));
        }
        Self {
            statement_type: STATEMENT_TYPE.into(),
            subject,
            predicate_type: PREDICATE_TYPE.into(),
            predicate: Predicate {
                result: run.result(),
                configuration: configuration(&run, FORMAT).into(),
                passed_tests: passed(&run),
                warned_tests: None,
                failed_tests: ids(&run, Outcome::is_failure),
                sandproof: Record {
                    format: FORMAT,
                    features: run.features().into_iter().map(Into::into).collect(),
                    dirty_commits: dirty.iter().map(Subject::digest).collect(),
                    run,
                },
            },
        }
    }

    /// Reads a statement. Its types, format and features come first, as they say what the rest means.
    pub(crate) fn read(value: Value) -> Result<Self, String> {
        let record = &value["predicate"]["sandproof"];
        for (what, found, known) in [
            ("statement type", &value["_type"], &[json!(STATEMENT_TYPE)][..]),
            ("predicate type", &value["predicateType"], &[json!(PREDICATE_TYPE)]),
            ("sandproof format", &record["format"], &[json!(1), json!(2)]),
        ] {
            if !known.contains(found) {
                let found =
                    if found.is_null() { "missing".into() } else { excerpt(&found.to_string()) };
                let known: Vec<_> = known.iter().map(Value::to_string).collect();
                let known = known.join(" and ");
                return Err(format!("its {what} is {found}, and this release reads {known}"));
            }
        }
        let mut features = record["features"].as_array().into_iter().flatten();
        if let Some(unknown) = features.find(|it| FEATURES.iter().all(|(name, _)| *it != name)) {
            return Err(format!(
                "it uses the feature {}, which this release does not know; use a newer sandproof",
                excerpt(&unknown.to_string())
            ));
        }
        let wire: Self = serde_json::from_value(value).map_err(|error| {
            format!("its statement is unusable: {}", excerpt(&error.to_string()))
        })?;
        wire.predicate.sandproof.check_format()?;
        Ok(wire)
    }

    /// Its subjects, then the dirty commits that format 2 keeps out of them.
    pub(crate) fn subjects(&self) -> Vec<Subject> {
        let dirty = self.predicate.sandproof.dirty_commits.iter();
        self.subject.iter().cloned().chain(dirty.map(|sha| Subject::commit(sha, true))).collect()
    }

    /// Where the parts that other tools read disagree with the run that they sum up.
    pub(crate) fn contradictions(&self) -> Vec<String> {
        let Predicate { result, passed_tests, warned_tests, failed_tests, sandproof, .. } =
            &self.predicate;
        let run = &sandproof.run;
        let mut found = Vec::new();
        if *result != run.result() {
            found
                .push(format!("its result is {result}, but its proofs amount to {}", run.result()));
        }
        for (name, mut listed, mut actual) in [
            ("passedTests", passed_tests.clone(), passed(run)),
            (
                "warnedTests",
                warned_tests.clone().unwrap_or_default(),
                if sandproof.format == 1 {
                    ids(run, |outcome| outcome == Outcome::Skipped)
                } else {
                    Vec::new()
                },
            ),
            ("failedTests", failed_tests.clone(), ids(run, Outcome::is_failure)),
        ] {
            listed.sort();
            actual.sort();
            if listed != actual {
                found.push(format!("its {name} list disagrees with its proofs"));
            }
        }
        if self.predicate.configuration != configuration(run, sandproof.format) {
            found.push(
                "its configuration digests disagree with its limits, catalogue or plugins".into(),
            );
        }
        if sandproof.format > 1 && self.subject.iter().any(Subject::is_dirty) {
            found.push("a dirty commit is among its subjects, which format 2 forbids".into());
        }
        found
    }
}

impl Record {
    /// A run that hides a feature would mislead a reader that does not know it.
    fn check_format(&self) -> Result<(), String> {
        let (format, used) = (self.format, self.run.features());
        let is_listed = |name: &&str| format > 1 && self.features.iter().any(|it| it == name);
        if let Some(hidden) = used.iter().find(|name| !is_listed(name)) {
            return Err(format!(
                "it uses the feature `{hidden}`, so it must be of format 2 and list that feature"
            ));
        }
        if self.features.len() != used.len() {
            return Err("the features that it lists do not fit its run".into());
        }
        if format == 1 && !self.dirty_commits.is_empty() {
            return Err("it has `dirty_commits`, which format 1 lacks".into());
        }
        Ok(())
    }
}

fn ids(run: &Run, wanted: fn(Outcome) -> bool) -> Vec<String> {
    run.proofs.iter().filter(|proof| wanted(proof.outcome)).map(|proof| proof.id.clone()).collect()
}

fn passed(run: &Run) -> Vec<String> {
    ids(run, |outcome| outcome == Outcome::Held)
}

/// The digests of a run's terms, catalogue and plugins. What goes into them is part of its format.
fn configuration(run: &Run, format: u32) -> [Setting; 3] {
    let terms = if format == 1 {
        let named = run.terms.limits.named();
        let limits = named.map(|(name, value, _)| (name, value.unwrap_or_default().to_string()));
        ("limits", json!([limits, run.terms.allow.named()]))
    } else {
        ("terms", json!(run.terms))
    };
    let parts = [terms, ("catalogue", json!(run.catalogue())), ("plugins", json!(run.plugins))];
    parts.map(|(name, value)| {
        let digits = sha256(value.to_string().as_bytes()).replace("sha256:", "");
        Setting { name: name.into(), digest: [("sha256".into(), digits)].into() }
    })
}
