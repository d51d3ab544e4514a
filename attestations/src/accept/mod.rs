//! Brings a policy up to date with an authentic run.
//!
//! The gate judges the run twice. Under the old policy it must have no reason to deny but those that
//! can be mended. Under the new text, read afresh, it must allow the run.

mod change;
mod file;
mod layout;
mod target;
mod terms;
mod waivers;

use std::path::Path;

pub use change::{Change, Effect, Grounds};
pub use file::PolicyText;
use jiff::Timestamp;
use layout::Layout;

use crate::attestation::Attestation;
use crate::envelope::Document;
use crate::gate::{Decision, Gate};
use crate::key::PublicKey;
use crate::policy::{Policy, PolicyError};
use crate::run::{Proof, Terms};

/// How many days a new waiver lasts, unless its author says.
pub const WAIVER_DAYS: i64 = 90;

/// A run to accept, and on what grounds.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The run, its shards, or the nodes of its fleet.
    pub documents: &'a [Document],
    /// Keys that are trusted beside the policy's.
    pub keys: &'a [PublicKey],
    /// Why new waivers are needed.
    pub reason: Option<&'a str>,
    /// When they end.
    pub expires: Timestamp,
    /// The moment at which ages, waivers and keys are judged.
    pub at: Timestamp,
}

/// A policy that allows the run.
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The whole new text. With no change it is the old one.
    pub text: String,
    /// How it differs from the old one.
    pub changes: Vec<Change>,
}

/// Why a policy was left as it is.
#[derive(Debug)]
pub enum Refusal {
    /// The gate denies the run, for reasons that are not among its `mendable` ones too.
    Denied(Decision),
    /// Some of these changes need a reason, and none was given.
    NeedsReason(Vec<Change>),
    /// The policy cannot be read, as it is or as it would be.
    Unreadable(PolicyError),
}

impl From<PolicyError> for Refusal {
    fn from(error: PolicyError) -> Self {
        Self::Unreadable(error)
    }
}

/// Amends the `text` of a policy whose key files are relative to `folder`.
pub fn amend(text: &str, folder: &Path, request: &Request<'_>) -> Result<Amendment, Refusal> {
    let Request { documents, keys, reason, expires, at } = *request;
    let policy = Policy::parse(text, folder)?;
    let verification = Gate { policy: &policy, subjects: &[], at }.verify(documents, keys);
    let decision = verification.decision;
    let statements = Vec::from_iter(verification.attestations.iter().map(Attestation::statement));
    let runs = Vec::from_iter(statements.iter().map(|statement| statement.run()));
    // The gate has seen to it that all the runs have one target and the same terms.
    let Some(run) = runs.first().filter(|_| decision.mendable == decision.reasons) else {
        return Err(Refusal::Denied(decision));
    };

    let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
    let grounds = Grounds { reason: reason.unwrap_or_default(), expires };
    let mut layout = Layout::parse(text)?;
    let mut changes = Vec::from_iter(target::pin(&mut layout, &policy, &run.target));
    if !policy.is_shared() {
        changes.extend(terms::name_profile(&mut layout, &policy, &run.terms, grounds.reason));
        changes.extend(terms::copy(&mut layout, &policy, &run.terms));
    }
    changes.extend(waivers::update(&mut layout, &policy, &runs, &grounds, at));
    if reason.is_none() && changes.iter().any(|change| change.needs_reason) {
        return Err(Refusal::NeedsReason(changes));
    }

    let text = if changes.is_empty() { text.into() } else { layout.to_string() };
    let amended = Policy::parse(&text, folder)
        .map_err(|error| PolicyError(format!("with the run's changes in it, {error}")))?;
    let decision = Gate { policy: &amended, subjects: &[], at }.judge_all(statements);
    if decision.allowed {
        Ok(Amendment { text, changes })
    } else {
        Err(Refusal::Denied(Decision { mendable: Vec::new(), ..decision }))
    }
}

/// Adds limits and allowances to the text of a policy that has none yet.
pub fn with_terms(text: &str, terms: &Terms) -> Result<String, PolicyError> {
    let mut layout = Layout::parse(text)?;
    terms::copy(&mut layout, &Policy::default(), terms);
    Ok(layout.to_string())
}

/// The one `[[waiver]]` that excuses a proof that failed, as [`amend`] writes it.
pub fn waiver(proof: &Proof, grounds: &Grounds<'_>) -> String {
    waivers::of_proof(proof, grounds)
}
