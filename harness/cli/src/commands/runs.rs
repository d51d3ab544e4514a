//! Proving a target once, or once on each node, with the progress shown.

use anyhow::Result;
use sandproof_attestations::fleet::Overview;
use sandproof_attestations::run::Run;
use sandproof_attestations::text::printable;
use sandproof_proofs::{Candidate, Prover};

use crate::exit::undecided;
use crate::progress::Progress;
use crate::terminal;
use crate::trust::publish::Publisher;

/// What one `prove` found.
pub struct Runs {
    /// One run, or one for each node.
    pub each: Vec<Run>,
    /// For each of those, the digests of the image that ran.
    pub images: Vec<Vec<String>>,
}

impl Runs {
    pub async fn of(prover: &Prover, target: &Candidate, nodes: Option<&str>) -> Result<Self> {
        let progress = Progress::new();
        let proved = match nodes {
            Some(nodes) => {
                prover
                    .prove_fleet(target, nodes, &Publisher::check_fleet_room, &|it| {
                        progress.show(it)
                    })
                    .await
            }
            None => prover.prove(target, &|it| progress.show(it)).await.map(|it| vec![it]),
        };
        let (each, images) =
            proved.map_err(undecided)?.into_iter().map(|it| (it.run, it.images)).unzip();
        Ok(Self { each, images })
    }
}

/// A run itself, or a fleet's as one, with the worst of each proof.
pub fn overall(runs: &[Run]) -> Run {
    Overview::of(runs.iter().filter(|it| it.fleet.is_some()))
        .map_or_else(|| runs[0].clone(), |it| it.whole)
}

pub fn announce(target: &Candidate) {
    terminal::note(format_args!("testing {}", printable(&target.record().describe())));
    target
        .warning()
        .into_iter()
        .for_each(|warning| terminal::note(format_args!("note: {warning}")));
}
