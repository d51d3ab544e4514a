//! One proof as the reports show it: with what the policy waives, and its findings by their cure.

use std::fmt;
use std::ops::Deref;

use crate::run::{Cause, Doubt, Finding, Outcome, Proof};
use crate::text::grouped;

/// How a proof or a run is coloured and named.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    As(Outcome),
    /// Broken, with every finding waived and no doubt.
    Waived,
}

impl Standing {
    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::As(outcome) if outcome.is_failure())
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::As(outcome) => outcome.fmt(formatter),
            Self::Waived => formatter.write_str("waived"),
        }
    }
}

/// A finding, and the reason of its waiver if it has one.
pub(super) struct Fault<'a> {
    pub(super) finding: &'a Finding,
    pub(super) waiver: Option<&'a str>,
}

/// The findings of one cause that have the same waiver, or none.
pub(super) struct Found<'a> {
    pub(super) cause: Cause<'a>,
    pub(super) waiver: Option<&'a str>,
}

pub(super) struct Row<'a> {
    proof: &'a Proof,
    /// Where it is in the run. Anchors are numbers, never text from the run.
    pub(super) place: usize,
    pub(super) standing: Standing,
    /// Its findings, worst first, and the waived ones last.
    pub(super) faults: Vec<Fault<'a>>,
    /// Its doubts, less those that a page for people gives once for several proofs.
    pub(super) own_doubts: Vec<&'a Doubt>,
}

impl Deref for Row<'_> {
    type Target = Proof;

    fn deref(&self) -> &Proof {
        self.proof
    }
}

impl<'a> Row<'a> {
    pub(super) fn new(
        place: usize,
        proof: &'a Proof,
        waiver_of: impl Fn(&Finding) -> Option<&'a str>,
    ) -> Self {
        let findings = proof.findings.iter();
        let mut faults: Vec<_> =
            findings.map(|finding| Fault { finding, waiver: waiver_of(finding) }).collect();
        faults.sort_by_key(|fault| (fault.waiver.is_some(), fault.finding.severity));
        let is_waived = proof.outcome == Outcome::Broken
            && faults.first().is_some_and(|fault| fault.waiver.is_some())
            && proof.doubts.is_empty();
        let standing = if is_waived { Standing::Waived } else { Standing::As(proof.outcome) };
        Self { proof, place, standing, faults, own_doubts: proof.doubts.iter().collect() }
    }

    /// Whether it has no finding or doubt to speak for it, and so needs its summary.
    pub(super) fn is_bare(&self) -> bool {
        self.findings.is_empty() && self.doubts.is_empty()
    }

    /// Each cure, with the causes that it cures.
    pub(super) fn by_cure(&self) -> Vec<(&'a str, Vec<Found<'a>>)> {
        let causes = |faults: Vec<&Fault<'a>>| {
            let mut found = Vec::new();
            for (_, alike) in grouped(faults, |fault| fault.waiver.unwrap_or_default()) {
                let causes = Cause::all(alike.iter().map(|fault| fault.finding));
                let waiver = alike[0].waiver;
                found.extend(causes.into_iter().map(|cause| Found { cause, waiver }));
            }
            (found[0].cause.cure, found)
        };
        let cures = grouped(&self.faults, |fault| &fault.finding.cure);
        cures.into_iter().map(|(_, faults)| causes(faults)).collect()
    }

    /// The cure of the whole proof, unless its findings or doubts bring their own.
    pub(super) fn general_cure(&self) -> Option<&str> {
        let has_none = self.faults.is_empty() && self.doubts.iter().all(|it| it.cure.is_none());
        self.cure.as_deref().filter(|_| has_none)
    }
}
