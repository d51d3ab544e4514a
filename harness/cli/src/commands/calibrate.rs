//! `sandproof calibrate`: shows that each proof can fail.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use sandproof_attestations::run::{Calibration, TrialOutcome};
use sandproof_proofs::{
    CALIBRATION_DEADLINE, Candidate, Prover, WEAKENINGS, Weakening, find_weakening,
};

use super::jobs::Jobs;
use crate::exit::{self, undecided};
use crate::progress::Progress;
use crate::target::{self, RuntimeName};
use crate::terminal::print;
use crate::{config, signals, terminal};

const EXAMPLES: &str = "\
Examples:
  sandproof calibrate
  sandproof calibrate --runtime docker --only network-bridge

It uses the default limits, whatever sandproof.toml says. Exits 1 if a weakening is missed, and 3
if a proof could not measure, as when the deadline is too short.";

/// Switch each protection off in turn, and show that its proofs break
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The runtime to weaken [default: the best here]
    #[arg(long)]
    runtime: Option<RuntimeName>,
    /// Try this weakening (repeatable)
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// How long one evaluation may take [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = config::deadline)]
    deadline: Option<Duration>,
    #[command(flatten)]
    jobs: Jobs,
    /// Add what each proof gathered to this file, for the tests of the judges
    #[arg(long, value_name = "FILE", hide = true)]
    record_facts: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let weakenings: Vec<_> = if args.only.is_empty() {
        WEAKENINGS.iter().collect()
    } else {
        args.only.iter().map(|name| find_weakening(name)).collect::<Result<_>>()?
    };
    let calibration = signals::run(async |cancel| {
        let target = Candidate::reference(target::reference(args.runtime).await?);
        let mut prover = prover(args.deadline, args.jobs.jobs.into())?;
        (prover.cancel, prover.facts_file) = (cancel, args.record_facts);
        calibrate(&prover, &target, &weakenings).await
    })?;
    if args.json {
        terminal::print_json(&calibration)
    } else {
        print(&terminal::calibration(&calibration))
    }?;
    Ok(ExitCode::from(code(&calibration)))
}

/// One that has the default limits, and a short deadline.
pub(super) fn prover(deadline: Option<Duration>, jobs: usize) -> Result<Prover> {
    let mut prover = Prover::new(target::binary()?);
    prover.jobs = jobs;
    prover.terms.limits.deadline_ms = deadline.unwrap_or(CALIBRATION_DEADLINE).as_millis() as u64;
    Ok(prover)
}

pub(super) async fn calibrate(
    prover: &Prover,
    target: &Candidate,
    weakenings: &[&'static Weakening],
) -> Result<Calibration> {
    terminal::note(format_args!("weakening the {} runtime", target.record().kind));
    let progress = Progress::new();
    prover.calibrate(target, weakenings, &|notice| progress.show(notice)).await.map_err(undecided)
}

/// The code that a calibration earns by itself.
pub(super) fn code(calibration: &Calibration) -> u8 {
    match [TrialOutcome::Missed, TrialOutcome::Inconclusive].map(|it| calibration.count(it)) {
        [0, 0] => 0,
        [0, _] => exit::UNDECIDED,
        _ => exit::REFUTED,
    }
}
