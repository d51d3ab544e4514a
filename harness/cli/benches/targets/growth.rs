//! How time and memory grow with the size of a request or an attestation.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::run::Outcome;
use sandproof_attestations::{Attestation, PrivateKey, Statement, sha256};

use crate::bench::Bench;
use crate::gate::usual_attestation;
use crate::server::Server;
use crate::table::{Figure, Row, Target};
use crate::timing::{self, Contender, race};
use crate::workload::Workload;

/// Multiples of the usual size. The last shows what fixed costs hide at the second.
const SCALES: [usize; 3] = [1, 10, 100];
const ROUNDS: usize = 21;
const PAUSE: Duration = Duration::from_millis(50);

/// Files and rules grow apart: each rule reads each file, so together the work itself is squared.
pub fn request(bench: &Bench) -> Result<Vec<Row>> {
    let usual = Workload::USUAL;
    let files = SCALES.map(|scale| Workload { files: usual.files * scale, ..usual });
    let rules = SCALES.map(|scale| Workload { rules: usual.rules * scale, ..usual });
    let server = Server::start(bench, "--runtime embedded")?;
    let client = server.client()?;
    let mut rows = Vec::new();
    for (what, workloads) in [("files", files), ("rules", rules)] {
        let cases = workloads.map(|workload| workload.case(0));
        let time = |step: usize| {
            let (time, report) = client.post(cases[step].line.clone())?;
            cases[step].check_report(&report).map(|()| time)
        };
        let memory = |step: usize| {
            fs::write(bench.path("request.json"), &cases[step].line)?;
            bench.peak_memory("eval --runtime embedded request.json", 0)
        };
        rows.extend(steps(what, cases.each_ref().map(|case| case.line.len()), time, memory)?);
    }
    Ok(rows)
}

/// A real run grows by copies of its held proofs, as custom ones, and is signed again.
pub fn attestation(bench: &Bench) -> Result<Vec<Row>> {
    let key = PrivateKey::read(&bench.path("ci.pem"))?;
    let envelopes = Document::read(&usual_attestation(bench)?)?.envelopes.ok();
    let envelope = envelopes.and_then(|mut all| all.pop()).context("prove wrote no envelope")?;
    let usual = Attestation::open(&envelope, &[key.public()])?.statement().clone();

    let mut sizes = [0; 3];
    for (step, scale) in SCALES.into_iter().enumerate() {
        let mut run = usual.run().clone();
        let held = usual.run().proofs.iter().filter(|proof| proof.outcome == Outcome::Held);
        for (copy, mut proof) in (0..run.proofs.len() * (scale - 1)).zip(held.cloned().cycle()) {
            (proof.id, proof.suite) = (format!("custom/{}-{copy}", proof.id), "custom".into());
            proof.digest = Some(sha256(proof.id.as_bytes()));
            run.proofs.push(proof);
        }
        let text = Statement::of(run, usual.subjects().to_vec()).seal(&key).to_json();
        sizes[step] = text.len();
        fs::write(bench.path(&format!("grown-{step}.json")), text)?;
    }
    let line = |step| format!("verify grown-{step}.json --pub ci.pub.pem");
    let time = |step| Ok(timing::process(&mut bench.sandproof(&line(step)), b"", 0)?.0);
    steps("proofs", sizes, time, |step| bench.peak_memory(&line(step), 0))
}

/// Each tenfold step may cost at most ten times the one before.
fn steps(
    what: &str,
    bytes: [usize; 3],
    time: impl Fn(usize) -> Result<Duration>,
    memory: impl Fn(usize) -> Result<Figure>,
) -> Result<Vec<Row>> {
    let contenders: [Contender; 3] = [&|_| time(0), &|_| time(1), &|_| time(2)];
    let figures = [
        ("time", race(ROUNDS, PAUSE, contenders)?),
        ("memory", [memory(0)?, memory(1)?, memory(2)?]),
    ];
    let mut rows = Vec::new();
    for (cost, figures) in figures {
        for step in 1..SCALES.len() {
            let what = format!("{cost}, {}x the {what} ({} KiB)", SCALES[step], bytes[step] >> 10);
            let before = format!("{}x", SCALES[step - 1]);
            let row = Row::new(&what, figures[step], &before, figures[step - 1]);
            rows.push(row.target(Target::AtMost(10.0)));
        }
    }
    Ok(rows)
}
