//! Whole runs of `prove` and `calibrate`, against the deadline that a proof must wait out.

use anyhow::{Result, ensure};
use sandproof_protocol::Limits;
use serde_json::Value;

use crate::bench::Bench;
use crate::table::{Figure, Row, Target};
use crate::timing::{self, median};

const PROOFS: usize = 29;
const PROVE_RUNS: usize = 3;

pub fn prove(bench: &Bench, runtime: &str, deadlines: f64) -> Result<Vec<Row>> {
    let run = |_| {
        let line = format!("prove --json --profile container --runtime {runtime} --key ci.pem");
        let (time, output) = timing::process(&mut bench.sandproof(&line), b"", 0)?;
        let held = count(&output.stdout, "proofs", "held")?;
        ensure!(held == PROOFS, "{held} proofs held, not {PROOFS}");
        Ok(time)
    };
    let time = median((0..PROVE_RUNS).map(run).collect::<Result<_>>()?);
    Ok(vec![row(&format!("{PROOFS} held, {runtime}"), Figure::time(time), deadlines)])
}

/// One run, as it is long and the sum of many parts. It exits 1 if it misses a weakening.
pub fn calibrate(bench: &Bench, runtime: &str, deadlines: f64) -> Result<Vec<Row>> {
    let line = format!("calibrate --json --runtime {runtime}");
    let (time, output) = timing::process(&mut bench.sandproof(&line), b"", 0)?;
    let caught = count(&output.stdout, "weakenings", "caught")?;
    let unsupported = count(&output.stdout, "weakenings", "unsupported")?;
    ensure!(caught > 0, "no weakening was caught");
    let what = format!("{caught} caught, {unsupported} unsupported, {runtime}");
    Ok(vec![row(&what, Figure::time(time), deadlines)])
}

fn row(what: &str, time: Figure, deadlines: f64) -> Row {
    let deadline = Figure::time(Limits::default().deadline);
    Row::new(what, time, "deadline", deadline).target(Target::AtMost(deadlines))
}

pub fn count(document: &[u8], list: &str, outcome: &str) -> Result<usize> {
    let document: Value = serde_json::from_slice(document)?;
    Ok(document[list]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| it["outcome"] == outcome)
        .count())
}
