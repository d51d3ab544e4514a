//! `prove --fix`: cures a copy of the line or the pod, and proves the copy.

use anyhow::Result;
use console::style;
use sandproof_attestations::run::{Finding, Proof, Run};
use sandproof_proofs::{Interrupted, Prover, Selection};
use serde_json::{Value, json};

use super::runs::{Runs, overall};
use super::variant::Variant;
use crate::target::{Choice, TargetArgs};
use crate::terminal::{self, fact};

/// One finding can hide another, so the copy is cured and proved again, this often at most.
const MOST_ROUNDS: usize = 4;

/// A target that can be fixed.
pub struct Fixer {
    fix: Variant,
    /// The findings whose cures kept the sandbox from working, and what happened.
    refused: Vec<(Finding, String)>,
}

/// The last copy that could be proved.
pub struct Fixed {
    fix: Variant,
    is_changed: bool,
    failing: Vec<Proof>,
    /// Each finding that is left, and why.
    not_applied: Vec<(Finding, String)>,
}

impl Fixer {
    pub fn new(target: &TargetArgs, choice: &Choice) -> Result<Self> {
        Ok(Self { fix: Variant::of(target, choice)?, refused: Vec::new() })
    }

    pub async fn fix(mut self, prover: &mut Prover, original: &Run) -> Result<Fixed> {
        let (mut run, mut is_changed) = (original.clone(), false);
        for round in 1..=MOST_ROUNDS {
            let cure = |fix: Variant, finding| self.cured(&fix, finding, &run).unwrap_or(fix);
            let mut copy = findings(&run).fold(self.fix.clone(), cure);
            if copy == self.fix {
                break;
            }
            terminal::note(format_args!("testing a fixed copy, round {round}"));
            let mut proved = self.prove(prover, &copy).await?;
            if proved.is_err() {
                terminal::note("that copy does not work; trying one cure at a time");
                copy = self.one_at_a_time(prover, &run).await?;
                proved = self.prove(prover, &copy).await?;
            }
            match proved {
                Ok(next) => {
                    is_changed |= copy != self.fix;
                    (run, self.fix) = (next, copy);
                }
                Err(why) => self.refused.extend(findings(&run).map(|it| (it.clone(), why.clone()))),
            }
        }
        let why = |finding: &Finding| {
            let why = self.cured(&self.fix, finding, &run).err();
            (
                finding.clone(),
                why.unwrap_or(format!("it was still there after {MOST_ROUNDS} rounds")),
            )
        };
        let not_applied = findings(&run).map(why).collect();
        run.proofs.retain(|it| it.outcome.is_failure());
        Ok(Fixed { fix: self.fix, is_changed, failing: run.proofs, not_applied })
    }

    fn cured(&self, fix: &Variant, finding: &Finding, run: &Run) -> Result<Variant, String> {
        let is_it = |it: &Finding| (&it.id, &it.subject) == (&finding.id, &finding.subject);
        match self.refused.iter().find(|(it, _)| is_it(it)) {
            Some((_, why)) => Err(why.clone()),
            None => fix.cured(finding, &run.terms),
        }
    }

    /// Keeps each cure with which the sandbox still starts.
    async fn one_at_a_time(&mut self, prover: &mut Prover, run: &Run) -> Result<Variant> {
        let least = Selection { suites: Vec::new(), only: vec!["playground-semantics".into()] };
        let selection = std::mem::replace(&mut prover.selection, least);
        let (mut kept, mut failed) = (self.fix.clone(), Vec::<(Variant, String)>::new());
        for finding in findings(run) {
            let Ok(copy) = self.cured(&kept, finding, run) else { continue };
            let tried = match failed.iter().find(|(other, _)| *other == copy) {
                Some((_, why)) => Err(why.clone()),
                None => self.prove(prover, &copy).await?,
            };
            match tried {
                Ok(_) => kept = copy,
                Err(why) => {
                    self.refused.push((finding.clone(), why.clone()));
                    failed.push((copy, why));
                }
            }
        }
        prover.selection = selection;
        Ok(kept)
    }

    /// The copy's run, or why it has none. Only an interruption is an error.
    async fn prove(&self, prover: &Prover, fix: &Variant) -> Result<Result<Run, String>> {
        let proved = async {
            let choice = fix.choice()?;
            let nodes = choice.nodes();
            Runs::of(prover, &choice.open().await?, nodes.as_deref()).await
        };
        match proved.await {
            Ok(runs) => Ok(Ok(overall(&runs.each))),
            Err(error) if error.is::<Interrupted>() || prover.cancel.is_cancelled() => Err(error),
            Err(error) => Ok(Err(format!("with its cure the sandbox does not work: {error:#}"))),
        }
    }
}

fn findings(run: &Run) -> impl Iterator<Item = &Finding> {
    run.proofs.iter().flat_map(|proof| &proof.findings)
}

impl Fixed {
    pub fn json(&self) -> Value {
        let not_applied = self.not_applied.iter().map(
            |(it, why)| json!({"id": it.id, "subject": it.subject, "why": why, "cure": it.cure}),
        );
        let mut fixed = self.fix.json();
        (fixed["still_fails"], fixed["not_applied"]) = (json!(self.failing), not_applied.collect());
        fixed["removed"] = json!(self.fix.losses());
        fixed
    }

    pub fn text(&self) -> String {
        let noun = self.fix.noun();
        let headline = match (self.is_changed, self.failing.len()) {
            (false, 0) => return "\nThere is nothing to fix.\n".into(),
            (false, _) => format!("No cure could be applied to this {noun}."),
            (true, 0) => format!("On this copy of the {noun}, all that ran holds:"),
            (true, 1) => format!("On this copy of the {noun}, 1 proof still fails:"),
            (true, count) => format!("On this copy of the {noun}, {count} proofs still fail:"),
        };
        let mut text = format!("\n{}\n", style(headline).bold());
        if self.is_changed {
            text += &format!("\n{}\n", self.fix.text());
        }
        text.extend(self.fix.losses().iter().map(|what| fact("removed", what)));
        for proof in &self.failing {
            text +=
                &fact("fails", &format!("{} is {}: {}", proof.id, proof.outcome, proof.summary));
            let left = self.not_applied.iter().filter(|(it, _)| proof.findings.contains(it));
            let mut left: Vec<_> = left.map(|(it, why)| (why, &it.cure)).collect();
            left.dedup();
            for (why, cure) in left {
                text += &fact("", &format!("not applied: {why}"));
                text += &fact("", &format!("cure: {cure}"));
            }
        }
        if self.fix.text().contains("{seccomp}") {
            text +=
                &fact("note", "`sandproof image --out DIR` writes {seccomp} as DIR/seccomp.json");
        }
        text + &fact(
            "note",
            &format!("the exit code and the attestation are the original {noun}'s"),
        )
    }
}
