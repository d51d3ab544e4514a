//! Which of two proofs, or of two records of one proof, is the worse.

use std::cmp::Reverse;

use super::plain::Outcome;
use super::proof::{EvidenceLevel, Proof};

impl Proof {
    /// A key that sorts the worst first: by outcome, then by the most severe finding.
    pub fn severity(&self) -> impl Ord + use<> {
        let outcome = match self.outcome {
            Outcome::Broken => 0,
            Outcome::Inconclusive => 1,
            Outcome::Skipped => 2,
            Outcome::Held => 3,
            Outcome::NotApplicable => 4,
        };
        let worst = self.findings.iter().map(|finding| finding.severity).min();
        (outcome, worst.is_none(), worst)
    }

    /// As [`Self::severity`], and tells the records of one proof apart by all else that they show.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let per_mille = self.figures.iter().map(|it| (1000.0 * it.observed / it.limit) as u64);
        (
            self.severity(),
            Reverse((self.findings.len(), self.doubts.len())),
            self.evidence_level == Some(EvidenceLevel::Witnessed),
            Reverse(per_mille.max()),
        )
    }
}
