//! A `[[waiver]]`: of one outcome of a proof, or of one of its findings.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;

use super::values::{Moment, TargetPin};
use crate::catalogue::proof_of;
use crate::run::{Finding, Outcome, Target};
use crate::text::excerpt;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WaiverTable")]
pub(crate) struct Waiver {
    /// The proof that it names, or whose finding it names.
    pub(crate) proof: String,
    scope: Scope,
    target: Option<TargetPin>,
    pub(crate) reason: String,
    pub(crate) expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
enum Scope {
    Outcome(Outcome),
    Finding { id: String, subject: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[waiver]] table")]
struct WaiverTable {
    proof: Option<String>,
    outcome: Option<Outcome>,
    finding: Option<String>,
    subject: Option<String>,
    target: Option<TargetPin>,
    reason: String,
    expires: Moment,
}

impl Waiver {
    /// Whether it names this outcome of its proof.
    pub(crate) fn names_outcome(&self, outcome: Outcome) -> bool {
        self.scope == Scope::Outcome(outcome)
    }

    pub(crate) fn names_finding(&self, finding: &Finding) -> bool {
        let Scope::Finding { id, subject } = &self.scope else { return false };
        // Stray space in the policy is forgiven. In a finding it makes another path.
        let is_its =
            |subject: &String| finding.has_subject(subject) || finding.has_subject(subject.trim());
        *id == finding.id && subject.as_ref().is_none_or(is_its)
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
        match &self.scope {
            Scope::Outcome(outcome) => write!(formatter, "{} may be {outcome}", self.proof),
            Scope::Finding { id, subject: None } => write!(formatter, "{id} may be found anywhere"),
            Scope::Finding { id, subject: Some(subject) } => {
                write!(formatter, "{id} may be found at `{subject}`")
            }
        }
    }
}

impl TryFrom<WaiverTable> for Waiver {
    type Error = String;

    fn try_from(table: WaiverTable) -> Result<Self, String> {
        let WaiverTable { proof, outcome, finding, subject, target, reason, expires } = table;
        let name = excerpt(finding.as_ref().or(proof.as_ref()).map_or("", |name| name.trim()));
        let refuse = |fault: &str| Err(format!("the waiver of `{name}` {fault}"));
        let (proof, scope) = match (proof, finding) {
            (None, None) => {
                return Err("a waiver needs a `finding`, or a `proof` and its `outcome`".into());
            }
            (Some(_), Some(_)) => return refuse("has both `proof` and `finding`; keep one"),
            (Some(_), None) if subject.is_some() => {
                return refuse("has a `subject`, which goes with `finding` in place of `proof`");
            }
            (Some(proof), None) => match outcome {
                None => return refuse("has a missing field `outcome`; name the outcome to excuse"),
                Some(Outcome::Held) => return refuse("is for `held`; name the outcome to excuse"),
                Some(outcome) => (proof, Scope::Outcome(outcome)),
            },
            (None, Some(_)) if outcome.is_some_and(|it| it != Outcome::Broken) => {
                return refuse("is for a finding, which is always `broken`; leave `outcome` out");
            }
            (None, Some(id)) => match proof_of(id.trim()) {
                Some(proof) => (proof.into(), Scope::Finding { id: id.trim().into(), subject }),
                None => {
                    return refuse(
                        "names no finding; write its whole id, like `host-hidden/mount`",
                    );
                }
            },
        };
        if reason.trim().is_empty() {
            return refuse("has an empty `reason`; say why it is needed");
        }
        Ok(Self { proof, scope, target, reason, expires: expires.0 })
    }
}
