//! Eight clients at once: how many evaluations they get, and what their floods cost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::baseline::Baseline;
use crate::bench::Bench;
use crate::server::Server;
use crate::table::{Figure, Row, Target};
use crate::timing::median;

const CLIENTS: usize = 8;
const SPELLS: usize = 3;
const SPELL: Duration = Duration::from_secs(5);
const FLOODS: usize = 5;

pub fn throughput(bench: &Bench) -> Result<Vec<Row>> {
    let docker = Baseline::docker_run(bench)?;
    let server = Server::start(bench, "--runtime embedded")?;
    let clients = (0..CLIENTS).map(|_| server.client()).collect::<Result<Vec<_>>>()?;
    let (mut ours, mut b) = (Vec::new(), Vec::new());
    for _ in 0..SPELLS {
        ours.push(rate(|client, serial| clients[client].evaluate(serial))?);
        b.push(rate(|_, serial| docker.evaluate(serial))?);
    }
    let [ours, b] = [ours, b].map(median).map(Figure::rate);
    Ok(vec![Row::new("evaluations, 8 clients", ours, "B", b).target(Target::AtLeast(20.0))])
}

/// Evaluations per second, when each client sends its next as soon as it has an answer.
fn rate(evaluate: impl Fn(usize, usize) -> Result<Duration> + Sync) -> Result<f64> {
    let began = Instant::now();
    let counts = together(|client| {
        let mut count = 0;
        while began.elapsed() < SPELL {
            evaluate(client, count * CLIENTS + client)?;
            count += 1;
        }
        Ok(count)
    })?;
    Ok(counts.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64())
}

fn together<T: Send>(job: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> = (0..CLIENTS).map(|client| scope.spawn(move || job(client))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no client panics")).collect()
    })
}

pub fn floods(bench: &Bench) -> Result<Vec<Row>> {
    let row = |runtime, start_up| {
        let server = Server::start(bench, &format!("--runtime {runtime}"))?;
        for _ in 0..FLOODS {
            let request = flood(jiff::Timestamp::now() + start_up);
            together(|_| {
                let (_, report) = server.client()?.post(request.to_string().into())?;
                let report: Value = serde_json::from_slice(&report)?;
                ensure!(report["fail_reason"] == "output_limit_exceeded", "not a flood: {report}");
                Ok(())
            })?;
        }
        let what = format!("peak memory of serve, {runtime}");
        let row = Row::new(&what, server.peak_memory()?, "budget", Figure::memory(64 << 10));
        anyhow::Ok(row.target(Target::AtMost(1.0)))
    };
    Ok(vec![row("embedded", Duration::from_millis(500))?, row("docker", Duration::from_secs(3))?])
}

/// Writes 64 MiB, beginning at `start`, so that floods overlap however slowly sandboxes start.
fn flood(start: jiff::Timestamp) -> Value {
    let source = format!(
        "sandproofGuest.sleep({} - Date.now());
         const chunk = ' '.repeat(1 << 16);
         for (let count = 0; count < 1024; count++) sandproofGuest.write(1, chunk);",
        start.as_millisecond()
    );
    json!({"kind": "custom_rules", "ctx": {}, "config": {}, "plugin_sources": [{"source": source}]})
}
