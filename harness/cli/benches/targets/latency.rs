//! The time of one evaluation, with one client.

use std::time::Duration;

use anyhow::Result;

use crate::baseline::Baseline;
use crate::bench::Bench;
use crate::server::{Client, Server};
use crate::table::{Figure, Row, Target};
use crate::timing::{self, median, race};
use crate::workload::Workload;

const ROUNDS: usize = 31;
/// Long enough for an embedded pool to be full again.
const PAUSE: Duration = Duration::from_millis(50);
/// The same for a pool of containers.
const DOCKER_PAUSE: Duration = Duration::from_millis(600);

pub fn pooled(bench: &Bench) -> Result<Vec<Row>> {
    warm_pool(bench, "embedded", PAUSE, 50.0)
}

pub fn pooled_docker(bench: &Bench) -> Result<Vec<Row>> {
    warm_pool(bench, "docker", DOCKER_PAUSE, 5.0)
}

fn warm_pool(bench: &Bench, runtime: &str, pause: Duration, parts: f64) -> Result<Vec<Row>> {
    let docker = Baseline::docker_run(bench)?;
    let server = Server::start(bench, &format!("--runtime {runtime}"))?;
    let client = server.client()?;
    let [ours, b] = race(ROUNDS, pause, [&|n| client.evaluate(n), &|n| docker.evaluate(n)])?;
    Ok(vec![
        Row::new("HTTP, pool warm", ours, "B", b).target(Target::OneIn(parts)),
        Row::new("HTTP, no pause for the pool to refill", back_to_back(&client)?, "B", b),
    ])
}

fn back_to_back(client: &Client) -> Result<Figure> {
    let times = (0..ROUNDS).map(|serial| client.evaluate(serial)).collect::<Result<_>>()?;
    Ok(Figure::time(median(times)))
}

pub fn unpooled(bench: &Bench) -> Result<Vec<Row>> {
    let (docker, bwrap) = (Baseline::docker_run(bench)?, Baseline::bwrap(bench)?);
    let server = Server::start(bench, "--runtime embedded --pool 0")?;
    let client = server.client()?;
    let eval = |serial| {
        let case = Workload::USUAL.case(serial);
        let mut command = bench.sandproof("eval --runtime embedded -");
        let (time, output) = timing::process(&mut command, &case.line, 0)?;
        case.check_report(&output.stdout).map(|()| time)
    };
    let [http, eval, b, bwrap] = race(
        ROUNDS,
        PAUSE,
        [&|n| client.evaluate(n), &eval, &|n| docker.evaluate(n), &|n| bwrap.evaluate(n)],
    )?;
    Ok(vec![
        Row::new("HTTP, no pool", http, "B", b).target(Target::OneIn(15.0)),
        Row::new("HTTP, no pool", http, "bwrap", bwrap).target(Target::AtMost(1.35)),
        Row::new("`eval`, whole process", eval, "B", b).target(Target::OneIn(17.0)),
        Row::new("`eval`, whole process", eval, "bwrap", bwrap),
    ])
}
