//! The gate: a pure function from attestations, a policy and a moment to a decision.
//!
//! Whoever started a run chose its target, profile, limits, allowances, selection and custom
//! plugins. So the gate takes none of its standards from an attestation: they come from the
//! [`crate::Policy`] and from this crate's own catalogue.

mod calibration;
mod case;
mod fleets;
mod proofs;
mod runs;
mod signers;
mod terms;
mod waivers;

use std::collections::HashSet;

pub use case::Gate;
use case::{Remarks, Shard};
use serde::Serialize;
use waivers::Waivers;

use crate::attestation::Attestation;
use crate::envelope::Document;
use crate::fleet::Roll;
use crate::key::PublicKey;
use crate::statement::Statement;
use crate::text::printable;

/// What the gate decided. Every text in it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    /// Whether there is no reason to deny.
    pub allowed: bool,
    /// Every reason to deny, each once.
    pub reasons: Vec<String>,
    /// Whether trusted keys signed every input. `None` where signatures were not in question.
    pub authentic: Option<bool>,
    /// Each waiver of the policy, and what became of it.
    pub waivers: Vec<String>,
    /// What does not deny, but should be known.
    pub notes: Vec<String>,
    /// Those of the reasons that `sandproof accept` can take away. A run that is not authentic, was
    /// weakened or missed a weakening has none.
    #[serde(skip)]
    pub mendable: Vec<String>,
}

impl Decision {
    /// The command that mends some of the reasons, if it can. It takes the `arguments` of `verify`.
    pub fn accept_command(&self, arguments: &str) -> Option<String> {
        (!self.mendable.is_empty()).then(|| format!("sandproof accept {arguments}"))
    }

    /// [`Self::accept_command`], in a sentence that says what it does.
    pub fn advice(&self, arguments: &str) -> Option<String> {
        let command = self.accept_command(arguments)?;
        Some(if self.mendable.len() == self.reasons.len() {
            format!("If the run is as you want it, bring the policy up to date: `{command}`")
        } else {
            let (some, all) = (self.mendable.len(), self.reasons.len());
            format!("`{command}` mends {some} of the {all} reasons, once the rest are cured")
        })
    }

    /// The decision in a few words.
    pub fn headline(&self) -> &'static str {
        match (self.allowed, self.authentic) {
            (true, _) if !self.waivers.is_empty() => "ALLOWED by a policy with waivers",
            (true, _) => "ALLOWED",
            (false, Some(false)) => "DENIED: not authentic",
            (false, Some(true)) => "DENIED: authentic, but not good enough",
            (false, None) => "DENIED: not good enough",
        }
    }
}

/// A decision, with what it rests on.
#[derive(Clone, Debug)]
pub struct Verification {
    /// What the gate decided.
    pub decision: Decision,
    /// The inputs that were authentic and readable.
    pub attestations: Vec<Attestation>,
}

impl Gate<'_> {
    /// Judges files, as the shards of one run or the nodes of one fleet, trusting the policy's
    /// keys and `keys`.
    pub fn verify(&self, documents: &[Document], keys: &[PublicKey]) -> Verification {
        let mut remarks = Remarks::default();
        let opened = signers::open(self, documents, keys, &mut remarks);
        let shards = opened.iter().map(|it| Shard {
            name: &it.name,
            statement: it.attestation.statement(),
            is_repeated: it.is_repeated,
        });
        let authentic = Some(!remarks.forged);
        let decision = self.decide(&Vec::from_iter(shards), remarks, authentic);
        Verification {
            decision,
            attestations: opened.into_iter().map(|it| it.attestation).collect(),
        }
    }

    /// Applies all but the signature rules, to statements that the caller has made or opened itself.
    pub fn judge_all<'s>(&self, statements: impl IntoIterator<Item = &'s Statement>) -> Decision {
        let shard = |statement| Shard { name: "this run", statement, is_repeated: false };
        self.decide(&Vec::from_iter(statements.into_iter().map(shard)), Remarks::default(), None)
    }

    /// The rules on the shards of one run.
    fn check(&self, shards: &[Shard<'_>], waivers: &mut Waivers<'_>, remarks: &mut Remarks) {
        for shard in shards {
            runs::check(self, shard, remarks);
            terms::check(self, shard, remarks);
        }
        runs::check_alike(shards, remarks);
        proofs::check(self, shards, waivers, remarks);
        calibration::check(self, shards, remarks);
    }

    fn decide(
        &self,
        shards: &[Shard<'_>],
        mut remarks: Remarks,
        authentic: Option<bool>,
    ) -> Decision {
        if self.policy.is_idle_file() {
            remarks.note("the policy file sets nothing, so any target is accepted".into());
        }
        let mut waivers = Waivers::new(self);
        let roll = Roll::call(&Vec::from_iter(shards.iter().map(Shard::run)));
        if !shards.is_empty() {
            fleets::check_selector(self, roll.as_ref().map(|roll| roll.fleet), &mut remarks);
        }
        match roll {
            None => self.check(shards, &mut waivers, &mut remarks),
            Some(roll) => fleets::check(&roll, shards, &mut remarks, |node| {
                let mut own = Remarks::default();
                self.check(&[node], &mut waivers, &mut own);
                own
            }),
        }
        let is_mendable = |reason: &&String| !remarks.is_void && remarks.mendable.contains(*reason);
        Decision {
            mendable: distinct(remarks.reasons.iter().filter(is_mendable).cloned().collect()),
            allowed: remarks.reasons.is_empty() && !shards.is_empty(),
            reasons: distinct(remarks.reasons),
            authentic,
            waivers: distinct(waivers.describe()),
            notes: distinct(remarks.notes),
        }
    }
}

fn distinct(lines: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    lines.iter().filter(|line| seen.insert(*line)).map(|line| printable(line)).collect()
}
