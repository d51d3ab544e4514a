//! `sandproof doctor -- LINE`, `--exec-cmd` and `--here`: whether the guest starts, and where its limits can be read.

use std::process::ExitCode;

use anyhow::Result;
use sandproof_attestations::run::{Outcome, Terms};
use sandproof_proofs::{Interrupted, Prover};
use sandproof_secrets::mask;
use serde_json::json;

use crate::commands::runs::{Runs, announce};
use crate::target::{self, Choice};
use crate::terminal::{self, fact, print};
use crate::{exit, signals};

/// It reads the workload's process and its cgroups from outside.
const TRIAL: &str = "cpu-capped";

pub fn run(choice: Choice, as_json: bool) -> Result<ExitCode> {
    let mut prover = Prover::new(target::binary()?);
    prover.selection.only = vec![TRIAL.into()];
    prover.terms = choice.own_profile().map(Terms::of_profile).unwrap_or_default();
    let faults = signals::run(async |cancel| {
        prover.cancel = cancel;
        let target = choice.open().await?;
        announce(&target);
        match Runs::of(&prover, &target, None).await {
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => Ok(vec![mask(&format!("{error:#}"))]),
            Ok(runs) => {
                let unseen = runs.each[0]
                    .proofs
                    .iter()
                    .filter(|proof| proof.outcome == Outcome::Inconclusive);
                Ok(unseen
                    .map(|proof| {
                        format!("{}. {}", proof.summary, proof.cure.as_deref().unwrap_or_default())
                    })
                    .collect())
            }
        }
    })?;
    if as_json {
        terminal::print_json(&json!({"usable": faults.is_empty(), "faults": faults}))?;
    } else if faults.is_empty() {
        print(&fact("target", "it starts the guest, and sandproof can read its limits"))?;
    } else {
        print(&String::from_iter(faults.iter().map(|fault| fact("fault", fault))))?;
    }
    Ok(ExitCode::from(if faults.is_empty() { 0 } else { exit::UNDECIDED }))
}
