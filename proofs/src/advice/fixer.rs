//! `prove --fix`: cures a copy of the line or the pod, and proves the copy.

use std::path::PathBuf;

use anyhow::Result;
use sandproof_attestations::run::{Finding, Outcome, Proof, Run};

use super::fix::Change;
use super::variant::Variant;
use crate::checks::secrets::secrets_unreadable::SIGNING_KEY;
use crate::run::prover::{Interrupted, Prover};
use crate::run::selection::Selection;

/// One finding can hide another, so the copy is cured and proved again, this often at most.
const MOST_ROUNDS: usize = 4;

/// The last copy that could be proved.
pub struct Fixed {
    /// The line or the pod.
    pub copy: Variant,
    /// All in which it differs from the original.
    pub changes: Vec<Change>,
    /// The proofs that do not hold on it.
    pub failing: Vec<Proof>,
    /// Each finding that is left, and why.
    pub not_applied: Vec<(Finding, String)>,
}

/// A target that can be fixed.
pub struct Fixer<P> {
    original: Variant,
    prove: P,
    note: fn(&str),
    /// The findings whose cures did harm or no good, and what happened.
    refused: Vec<(Finding, String)>,
    signing_key: Option<PathBuf>,
}

/// A copy, and what was found on it.
#[derive(Clone)]
struct Tested {
    copy: Variant,
    run: Run,
}

/// Why a copy is of no use.
#[derive(Clone)]
struct Setback {
    why: String,
    /// The proofs that came out worse. There is none if the copy did not start.
    proofs: Vec<String>,
}

impl<P: AsyncFn(&Prover, &Variant) -> Result<Run>> Fixer<P> {
    /// `prove` runs the proofs on a copy, and `note` is told what goes on.
    pub fn new(original: Variant, prove: P, note: fn(&str)) -> Self {
        Self { original, prove, note, refused: Vec::new(), signing_key: None }
    }

    /// Cures what the original's run found.
    pub async fn fix(mut self, prover: &mut Prover, original: &Run) -> Result<Fixed> {
        self.signing_key =
            prover.signing_key.as_deref().and_then(|file| std::path::absolute(file).ok());
        let mut rounds = vec![Tested { copy: self.original.clone(), run: original.clone() }];
        for number in 1..=MOST_ROUNDS {
            let last = &rounds[rounds.len() - 1];
            let mut copy = self.with_all_cures(&last.copy, &last.run);
            if copy == last.copy {
                break;
            }
            (self.note)(&format!("testing a fixed copy, round {number}"));
            let mut proved = self.test(prover, &copy, &last.run).await?;
            if let Err(setback) = &proved {
                (self.note)("that copy is no better; trying one cure at a time");
                copy = self.one_at_a_time(prover, last, setback).await?;
                proved = self.test(prover, &copy, &last.run).await?;
            }
            match proved {
                Ok(run) => rounds.push(Tested { copy, run }),
                Err(setback) => self.refuse(findings(&last.run), &setback.why),
            }
        }
        let Tested { copy, run } = self.without_idle_cures(prover, &rounds).await?;
        let why = |finding: &Finding| {
            let why = self.cured(&copy, &copy, finding, &run).err();
            (
                finding.clone(),
                why.unwrap_or(format!("it was still there after {MOST_ROUNDS} rounds")),
            )
        };
        let not_applied = findings(&run).map(why).collect();
        let failing = run.proofs.into_iter().filter(|proof| proof.outcome.is_failure()).collect();
        Ok(Fixed { changes: copy.changes_from(&self.original), copy, failing, not_applied })
    }

    fn refuse<'a>(&mut self, findings: impl IntoIterator<Item = &'a Finding>, why: &str) {
        self.refused.extend(findings.into_iter().map(|finding| (finding.clone(), why.into())));
    }

    fn cured(
        &self,
        copy: &Variant,
        tested: &Variant,
        finding: &Finding,
        run: &Run,
    ) -> Result<Variant, String> {
        match self.refused.iter().find(|(refused, _)| is_same(refused, finding)) {
            Some((_, why)) => Err(why.clone()),
            None => {
                // Its subject is the same on every machine, and so is no path.
                let mut finding = finding.clone();
                if let Some(key) =
                    self.signing_key.as_ref().filter(|_| finding.subject == SIGNING_KEY)
                {
                    finding.subject = key.display().to_string();
                }
                copy.cured(tested, &finding, &run.terms)
            }
        }
    }

    fn with_all_cures(&self, tested: &Variant, run: &Run) -> Variant {
        let cure = |copy: Variant, finding| self.cured(&copy, tested, finding, run).unwrap_or(copy);
        findings(run).fold(tested.clone(), cure)
    }

    /// Keeps each cure with which the sandbox still starts, and is no worse.
    async fn one_at_a_time(
        &mut self,
        prover: &mut Prover,
        last: &Tested,
        setback: &Setback,
    ) -> Result<Variant> {
        let only = [vec!["playground-semantics".into()], setback.proofs.clone()].concat();
        let selection =
            std::mem::replace(&mut prover.selection, Selection { suites: Vec::new(), only });
        let (mut kept, mut failed) = (last.copy.clone(), Vec::<(Variant, Setback)>::new());
        for finding in findings(&last.run) {
            let cured = self.cured(&kept, &last.copy, finding, &last.run);
            let Some(copy) = cured.ok().filter(|copy| *copy != kept) else { continue };
            let tried = match failed.iter().find(|(other, _)| *other == copy) {
                Some((_, setback)) => Err(setback.clone()),
                None => {
                    (self.note)(&format!("trying the cure for {}", finding.id));
                    self.test(prover, &copy, &last.run).await?
                }
            };
            match tried {
                Ok(_) => kept = copy,
                Err(setback) => {
                    self.refuse([finding], &setback.why);
                    failed.push((copy, setback));
                }
            }
        }
        prover.selection = selection;
        Ok(kept)
    }

    /// A cure that left its finding changed what was not at fault, which may have been a protection.
    async fn without_idle_cures(&mut self, prover: &Prover, rounds: &[Tested]) -> Result<Tested> {
        let (last, earlier) = rounds.split_last().expect("the original is the first");
        let was_tried = |finding: &&Finding| {
            earlier.iter().any(|Tested { copy, run }| {
                findings(run).any(|old| is_same(old, finding))
                    && self.cured(copy, copy, finding, run).is_ok()
            })
        };
        let idle = Vec::from_iter(findings(&last.run).filter(was_tried));
        if idle.is_empty() {
            return Ok(last.clone());
        }
        self.refuse(idle, "its usual cure did not remove it; see the image and the host");
        let copy = earlier
            .iter()
            .fold(self.original.clone(), |copy, round| self.with_all_cures(&copy, &round.run));
        if copy == last.copy {
            return Ok(last.clone());
        }
        (self.note)("testing that copy without the cures that did not help");
        Ok(match self.test(prover, &copy, &rounds[0].run).await? {
            Ok(run) => Tested { copy, run },
            Err(_) => rounds[0].clone(),
        })
    }

    /// The copy's run, unless it has none or is worse than the one `before`. Only an interruption is an error.
    async fn test(
        &self,
        prover: &Prover,
        copy: &Variant,
        before: &Run,
    ) -> Result<Result<Run, Setback>> {
        let run = match (self.prove)(prover, copy).await {
            Ok(run) => run,
            Err(error) if error.is::<Interrupted>() || prover.cancel.is_cancelled() => {
                return Err(error);
            }
            Err(error) => {
                let why = sandproof_secrets::mask(&format!(
                    "with its cure the sandbox does not work: {error:#}"
                ));
                return Ok(Err(Setback { why, proofs: Vec::new() }));
            }
        };
        let proofs = worsened(before, &run);
        let why = format!("with its cure {} comes out worse", proofs.join(" and "));
        Ok(if proofs.is_empty() { Ok(run) } else { Err(Setback { why, proofs }) })
    }
}

/// The proofs that held and now break, or that find something graver in the same place.
fn worsened(before: &Run, after: &Run) -> Vec<String> {
    let pairs = after.proofs.iter().filter_map(|new| Some((before.proof(&new.id)?, new)));
    let worse = pairs.filter(|(old, new)| {
        let is_graver = |finding: &Finding| {
            let there = old.findings.iter().filter(|other| other.subject == finding.subject);
            there.map(|other| other.severity).min().is_some_and(|worst| finding.severity < worst)
        };
        (old.outcome, new.outcome) == (Outcome::Held, Outcome::Broken)
            || new.findings.iter().any(is_graver)
    });
    worse.map(|(_, new)| new.id.clone()).collect()
}

fn findings(run: &Run) -> impl Iterator<Item = &Finding> {
    run.proofs.iter().flat_map(|proof| &proof.findings)
}

fn is_same(one: &Finding, other: &Finding) -> bool {
    (&one.id, &one.subject) == (&other.id, &other.subject)
}
