//! `verify` and `report` on the attestations of a simulated fleet of 1,000 nodes.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sandproof_attestations::PrivateKey;
use sandproof_attestations::run::{Evidence, Outcome, Run, Source};
use serde_json::json;

use crate::bench::Bench;
use crate::made_up::{find, fleet_of, sealed, take_down};
use crate::table::{Figure, Row, Target};

const NODES: usize = 1000;
const TRUST: &str = "--pub ci.pub.pem --policy fleet.toml";

pub fn thousand_nodes(bench: &Bench) -> Result<Vec<Row>> {
    let mebibytes = simulate(bench)? >> 20;
    std::fs::write(bench.path("fleet.toml"), "profiles = ['pod']\nnodes = 'all'")?;
    let mut rows = Vec::new();
    for (what, line, code, says) in [
        ("`verify`", format!("verify fleet.jsonl {TRUST}"), 1, "on 100 nodes"),
        ("`report`", format!("report fleet.jsonl {TRUST} --format html"), 0, "110 of 1000 nodes"),
    ] {
        let began = Instant::now();
        let (peak, output) = bench.weigh(&bench.sandproof(&line))?;
        let time = Figure::time(began.elapsed());
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        let is_right = output.status.code() == Some(code) && said.contains(says);
        ensure!(is_right, "`sandproof {line}` ended with {}: {said:.2000}", output.status);
        for (cost, ours, budget) in [
            ("time", time, Figure::time(Duration::from_secs(10))),
            ("memory", peak, Figure::memory(512 << 10)),
        ] {
            let what = format!("{what}, 1,000 nodes ({mebibytes} MiB), {cost}");
            rows.push(Row::new(&what, ours, "budget", budget).target(Target::AtMost(1.0)));
        }
    }
    Ok(rows)
}

/// Writes a fleet in which a tenth of the nodes have a finding and ten are down. Gives its size.
fn simulate(bench: &Bench) -> Result<u64> {
    let key = PrivateKey::read(&bench.path("ci.pem"))?;
    let name = |node| format!("ip-10-0-{}-{}.eu-west-1.compute.internal", node / 250, node % 250);
    let mut file = File::create(bench.path("fleet.jsonl"))?;
    for (node, mut run) in fleet_of(&Vec::from_iter((0..NODES).map(name))).into_iter().enumerate() {
        fill_out(&mut run);
        match node % 100 {
            0..10 => find(&mut run, "fork-bomb/unbounded", "pids"),
            10 => take_down(&mut run),
            _ => {}
        }
        file.write_all(sealed(&run, &key).to_json().as_bytes())?;
    }
    Ok(file.metadata()?.len())
}

/// Gives a run the size of a real one: 70 KB of plugins, and 40 KB of proofs and admitted spec.
fn fill_out(run: &mut Run) {
    let line = "  const seen = kit.read(\"/proc/self/status\").split(\"\\n\");\n";
    let source = line.repeat(3500 / line.len());
    run.plugins.extend((0..20).map(|number| (format!("plugin-{number}.js"), source.clone())));
    let words = |bytes: usize| "the workload saw this ".repeat(bytes / 22);
    for proof in &mut run.proofs {
        (proof.claim, proof.risk) = (words(150), words(110));
        if proof.outcome == Outcome::Held {
            proof.evidence = vec![Evidence { source: Source::Witnessed, text: words(110) }; 5];
        }
    }
    let mount = |number| json!({"name": format!("volume-{number}"), "mountPath": "/var/lib/data"});
    let admitted = json!({"containers": [{"volumeMounts": Vec::from_iter((0..80).map(mount))}]});
    run.target.pod.iter_mut().for_each(|pod| pod.admitted = Some(admitted.clone()));
}
