//! The speed and memory targets, each measured beside its baseline in one run.
//!
//! `cargo bench` runs every measure, and `cargo bench -- NAME...` the named ones.
//! `docs/performance.md` has the method and the figures.

mod baseline;
mod bench;
mod cluster;
mod coding_agent;
#[path = "../../tests/serve/crowds.rs"]
mod crowds;
mod exhaustion;
mod fleet;
mod gate;
mod growth;
mod latency;
mod lines;
mod load;
mod long_lived;
#[path = "../../../../attestations/tests/fixture/fleet.rs"]
mod made_up;
mod network;
mod proving;
mod refusals;
mod server;
mod table;
mod timing;
mod workload;

use std::process::ExitCode;

use anyhow::Result;

use bench::Bench;
use table::Row;

type Measure = fn(&Bench) -> Result<Vec<Row>>;

const MEASURES: [(&str, Measure); 19] = [
    ("pooled", latency::pooled),
    ("unpooled", latency::unpooled),
    ("pooled-docker", latency::pooled_docker),
    ("throughput", load::throughput),
    ("floods", load::floods),
    ("prove", |bench| proving::prove(bench, "embedded", 1.35)),
    ("prove-docker", |bench| proving::prove(bench, "docker", 1.8)),
    ("prove-lines", lines::prove),
    ("prove-long-lived", long_lived::prove),
    ("prove-network", network::prove),
    ("prove-agent", coding_agent::prove),
    ("prove-cluster", cluster::prove),
    ("calibrate", |bench| proving::calibrate(bench, "embedded", 6.0)),
    ("calibrate-docker", |bench| proving::calibrate(bench, "docker", 15.0)),
    ("verify", gate::verify),
    ("fleet", fleet::thousand_nodes),
    ("request-size", growth::request),
    ("attestation-size", growth::attestation),
    ("refusals", refusals::all),
];

fn main() -> Result<ExitCode> {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` starts this program too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let known = MEASURES.map(|(name, _)| name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no measure {name:?}; the measures are {}", known.join(", "));
        return Ok(ExitCode::from(2));
    }

    let bench = Bench::new()?;
    let mut short = Vec::new();
    for (name, measure) in MEASURES {
        if !names.is_empty() && !names.iter().any(|wanted| wanted == name) {
            continue;
        }
        println!("\n{name}");
        let outcome = measure(&bench);
        match &outcome {
            Ok(rows) => rows.iter().for_each(|row| println!("  {row}")),
            Err(error) => println!("  NOT MEASURED: {error:#}"),
        }
        if !outcome.is_ok_and(|rows| rows.iter().all(Row::is_met)) {
            short.push(name);
        }
    }
    if short.is_empty() {
        println!("\nEvery target is met.");
        return Ok(ExitCode::SUCCESS);
    }
    println!("\nMissed or not measured: {}", short.join(", "));
    Ok(ExitCode::FAILURE)
}
