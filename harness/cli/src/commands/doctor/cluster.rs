//! `sandproof doctor --kubernetes`: whether this pod can be proved in this cluster.

use std::process::ExitCode;

use anyhow::{Result, bail};
use sandproof_attestations::run::{Outcome, Run, Terms};
use sandproof_proofs::{Interrupted, Kubernetes, Prover};
use sandproof_secrets::mask;
use serde_json::json;

use crate::commands::runs::Runs;
use crate::exit::{self, undecided};
use crate::signals;
use crate::target::{self, Choice};
use crate::terminal::{self, fact, print};

/// It needs a witness that sees the workload, or its monitor, and the cgroups of that.
const TRIAL: &str = "cpu-capped";

pub fn run(choice: Choice, as_json: bool) -> Result<ExitCode> {
    let Choice::Pod { pod, nodes } = &choice else {
        bail!(
            "doctor checks this host, a line after `--` or, with --kubernetes, a cluster; it takes no other target"
        )
    };
    let (pod, nodes, mut prover) = (pod.clone(), nodes.clone(), Prover::new(target::binary()?));
    // Under this profile a workload is followed on either kind of kernel.
    (prover.terms, prover.selection.only) = (Terms::of_profile("own-kernel"), vec![TRIAL.into()]);
    let (missing, faults) = signals::run(async |cancel| {
        let asked = cancel.run_until_cancelled(pod.missing_permissions(nodes.is_some())).await;
        let missing = asked.ok_or(Interrupted)?.map_err(undecided)?;
        prover.cancel = cancel;
        let tried = async {
            let runs = Runs::of(&prover, &choice.open().await?, nodes.as_deref()).await?;
            anyhow::Ok(Vec::from_iter(runs.each.iter().flat_map(doubts)))
        };
        match tried.await {
            Err(error) if error.is::<Interrupted>() || Kubernetes::is_refusal(&error) => Err(error),
            tried => Ok((missing, tried.unwrap_or_else(|error| vec![mask(&format!("{error:#}"))]))),
        }
    })?;
    let is_usable = missing.is_empty() && faults.is_empty();
    if as_json {
        terminal::print_json(
            &json!({"usable": is_usable, "missing_permissions": missing, "faults": faults}),
        )?;
    } else if is_usable {
        print(&fact(
            "cluster",
            "no permission is missing, the pod starts, and the witness pod sees it",
        ))?;
    } else {
        let missing = missing.iter().map(|it| fact("may not", it));
        print(&String::from_iter(missing.chain(faults.iter().map(|it| fact("fault", it)))))?;
    }
    Ok(ExitCode::from(if is_usable { 0 } else { exit::UNDECIDED }))
}

fn doubts(run: &Run) -> Option<String> {
    let trial = run.proof(TRIAL).filter(|it| it.outcome == Outcome::Inconclusive)?;
    let (node, cure) = (run.node().unwrap_or_default(), trial.cure.as_deref().unwrap_or_default());
    Some(format!("on {node}: {}. {cure}", trial.summary))
}
