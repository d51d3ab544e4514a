//! Tables of cases for a judge.

use sandproof_attestations::run::Outcome;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::proof::Proof;
use crate::probe::{Answer, Found};
use crate::rig::Expected;
use crate::verdict::{Closed, Doubt, Fact, Known, Verdict};

/// Checks what a judge says of each set of facts, at the default limits. It says `held`, or else
/// lists each finding as `kind:subject`, and then `doubt` if it has any.
#[track_caller]
pub(crate) fn table<'a, F>(
    proof: &Proof,
    judge: fn(&F, &Expected, &mut Verdict),
    cases: impl IntoIterator<Item = (F, &'a str)>,
) {
    table_under(&Expected::default(), proof, judge, cases);
}

#[track_caller]
pub(crate) fn table_under<'a, F>(
    expected: &Expected,
    proof: &Proof,
    judge: fn(&F, &Expected, &mut Verdict),
    cases: impl IntoIterator<Item = (F, &'a str)>,
) {
    for (row, (facts, right)) in cases.into_iter().enumerate() {
        let mut verdict = Verdict::default();
        proof.judge(judge, &facts, expected, &mut verdict);
        let verdict = verdict.close(false);
        assert_eq!(said(proof, &verdict), right, "row {row}: {verdict:#?}");
    }
}

#[track_caller]
pub(super) fn said(proof: &Proof, verdict: &Closed) -> String {
    let mut said = Vec::new();
    for finding in verdict.findings() {
        let (name, severity) = (finding.fault.name, finding.fault.severity);
        assert!(
            proof.faults.iter().any(|fault| (fault.name, fault.severity) == (name, severity)),
            "{} is not declared",
            finding.fault.name
        );
        said.push(format!("{}:{}", finding.fault.name, finding.subject));
    }
    said.extend(verdict.doubts().first().map(|_| "doubt".into()));
    if verdict.outcome() == Outcome::Held {
        assert_ne!(verdict.summary(), "");
        said.push("held".into());
    }
    said.join(", ")
}

/// A sound value, with some of its fields changed.
pub(crate) fn parsed<T: DeserializeOwned>(mut sound: Value, changed: Value) -> T {
    sound.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
    serde_json::from_value(sound).unwrap()
}

/// The same as a plugin's answer. A field that may be `null` may be left out.
pub(crate) fn facts<T: Found>(sound: Value, changed: Value) -> Answer<T> {
    let said: Value = parsed(sound, changed);
    let cut_short = said.get("cutShort").cloned().unwrap_or(json!([]));
    parsed(json!({"found": {"Ok": said}, "cut_short": cut_short}), json!({}))
}

pub(crate) fn answer<T>(found: T) -> Answer<T> {
    Ok(found).into()
}

/// The answer of a plugin that timed out, or a fact that waited on it.
pub(crate) fn no_answer<F: From<Known<F::Value>> + Fact>() -> F {
    Err(Doubt::new("the plugin did not finish").transient()).into()
}
