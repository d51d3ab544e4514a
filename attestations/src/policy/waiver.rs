//! A `[[waiver]]`: of one outcome of a proof, or of some of its findings.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use toml::Value;

use super::values::{Moment, TargetPin};
use crate::catalogue::proof_of;
use crate::run::{Finding, Outcome, Target};
use crate::text::excerpt;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WaiverTable")]
pub(crate) struct Waiver {
    /// The proof that it names, or whose findings it names.
    pub(crate) proof: String,
    pub(crate) findings: Vec<Places>,
    /// Beside findings it can only be `Inconclusive`, which is written `doubts = true`.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) target: Option<TargetPin>,
    pub(crate) reason: String,
    pub(crate) expires: Timestamp,
}

/// One kind of finding, and where it is waived.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Places {
    pub(crate) id: String,
    /// In the order of the file. `None` is anywhere.
    pub(crate) subjects: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[waiver]] table")]
struct WaiverTable {
    proof: Option<String>,
    outcome: Option<Outcome>,
    finding: Option<String>,
    subject: Option<String>,
    /// A list under `finding`, and a list for each kind under `proof`.
    subjects: Option<Value>,
    #[serde(default)]
    doubts: bool,
    target: Option<TargetPin>,
    reason: String,
    expires: Moment,
}

impl Places {
    /// Stray space in the policy is forgiven. In a finding it makes another path.
    pub(crate) fn is_same(written: &str, found: &Finding) -> bool {
        found.has_subject(written) || found.has_subject(written.trim())
    }

    pub(crate) fn has(&self, found: &Finding) -> bool {
        let is_listed =
            |subjects: &Vec<String>| subjects.iter().any(|written| Self::is_same(written, found));
        self.id == found.id && self.subjects.as_ref().is_none_or(is_listed)
    }

    /// The id without its proof.
    pub(crate) fn kind(&self) -> &str {
        proof_of(&self.id).map_or(&self.id, |proof| &self.id[proof.len() + 1..])
    }
}

/// ``host-hidden/mount may be found at `/data`, `/models` ``.
impl fmt::Display for Places {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subjects {
            None => write!(formatter, "{} may be found anywhere", self.id),
            Some(subjects) => {
                write!(formatter, "{} may be found at `{}`", self.id, subjects.join("`, `"))
            }
        }
    }
}

impl Waiver {
    /// Whether it names this outcome of its proof.
    pub(crate) fn names_outcome(&self, outcome: Outcome) -> bool {
        self.outcome == Some(outcome)
    }

    pub(crate) fn names_finding(&self, finding: &Finding) -> bool {
        self.findings.iter().any(|places| places.has(finding))
    }

    pub(crate) fn covers(&self, target: &Target) -> bool {
        self.target.as_ref().is_none_or(|pin| pin.matches(target))
    }

    pub(crate) fn has_expired(&self, at: Timestamp) -> bool {
        at > self.expires
    }
}

/// What it excuses: `cpu-capped may be broken`.
impl fmt::Display for Waiver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.outcome.map(|outcome| format!("{} may be {outcome}", self.proof));
        let parts = self.findings.iter().map(ToString::to_string).chain(outcome);
        formatter.write_str(&Vec::from_iter(parts).join(", and "))
    }
}

impl TryFrom<WaiverTable> for Waiver {
    type Error = String;

    fn try_from(table: WaiverTable) -> Result<Self, String> {
        let Some(name) = table.finding.as_ref().or(table.proof.as_ref()) else {
            return Err("a waiver needs a `finding`, or a `proof` and its `outcome`".into());
        };
        let refuse = |fault: &str| format!("the waiver of `{}` {fault}", excerpt(name.trim()));
        let (proof, findings) = table.findings(name).map_err(refuse)?;
        let outcome = table.outcome(!findings.is_empty()).map_err(refuse)?;
        if table.reason.trim().is_empty() {
            return Err(refuse("has an empty `reason`; say why it is needed"));
        }
        let WaiverTable { target, reason, expires, .. } = table;
        Ok(Self { proof, findings, outcome, target, reason, expires: expires.0 })
    }
}

/// Each error is the rest of a sentence about the waiver.
impl WaiverTable {
    /// The proof and the findings that it names. `name` is its `finding`, or else its `proof`.
    fn findings(&self, name: &str) -> Result<(String, Vec<Places>), &'static str> {
        match (&self.proof, &self.finding, &self.subject, &self.subjects) {
            (Some(_), Some(_), ..) => Err("has both `proof` and `finding`; keep one"),
            (.., Some(_), Some(_)) => Err("has both `subject` and `subjects`; keep one"),
            (_, Some(_), subject, subjects) => {
                let id = name.trim();
                let proof = proof_of(id)
                    .ok_or("names no finding; write its whole id, like `host-hidden/mount`")?;
                let subjects = subjects.as_ref().map(list).transpose()?;
                let subjects = subjects.or_else(|| subject.clone().map(|one| vec![one]));
                Ok((proof.into(), vec![Places { id: id.into(), subjects }]))
            }
            (.., Some(_), None) => {
                Err("has a `subject`, which goes with `finding` in place of `proof`")
            }
            (.., None) => Ok((name.into(), Vec::new())),
            (.., Some(Value::Table(kinds))) if !kinds.is_empty() => {
                let places = kinds.iter().map(|(kind, subjects)| {
                    Ok(Places { id: format!("{name}/{kind}"), subjects: Some(list(subjects)?) })
                });
                Ok((name.into(), places.collect::<Result<_, &'static str>>()?))
            }
            (.., Some(_)) => {
                Err("has `subjects` of no kind of finding; name the `finding` in place \
                of `proof`, or write a list for each kind, like subjects.mount = [\"/data\"]")
            }
        }
    }

    fn outcome(&self, has_findings: bool) -> Result<Option<Outcome>, &'static str> {
        match (has_findings, self.outcome) {
            (true, None | Some(Outcome::Broken)) => {
                Ok(self.doubts.then_some(Outcome::Inconclusive))
            }
            (true, Some(_)) => {
                Err("is for a finding, which is always `broken`; leave `outcome` out")
            }
            _ if self.doubts => {
                Err("has `doubts` and no finding; write `outcome = \"inconclusive\"` in its place")
            }
            (false, None) => Err("has a missing field `outcome`; name the outcome to excuse"),
            (false, Some(Outcome::Held)) => Err("is for `held`; name the outcome to excuse"),
            (false, outcome) => Ok(outcome),
        }
    }
}

/// An empty list is refused, as a reader could take it for "anywhere".
fn list(subjects: &Value) -> Result<Vec<String>, &'static str> {
    match subjects.clone().try_into::<Vec<String>>() {
        Ok(list) if list.is_empty() => Err("has empty `subjects`; name one, or remove the waiver"),
        Ok(list) => Ok(list),
        Err(_) => {
            Err("has `subjects` that are no list of strings; write them like [\"/a\", \"/b\"]")
        }
    }
}
