//! `prove` on the test cluster, from where its pods cannot be seen, against one pod's start.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::proving::count;
use crate::table::{Row, Target};
use crate::timing::{self, race};

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci");
const ROUNDS: usize = 5;
/// Long enough for the kubelets to clear away the last turn's pods.
const PAUSE: Duration = Duration::from_secs(3);
const PROOFS: usize = 18;

pub fn prove(bench: &Bench) -> Result<Vec<Row>> {
    let cluster = Cluster(bench);
    cluster.run("up")?;
    cluster.run("enforce on")?;
    for name in ["namespace", "rbac", "rbac-witness", "pod"] {
        let text = std::fs::read_to_string(format!("{CI}/kubernetes/{name}.yaml"))?;
        let text = text.replace("YOUR_IMAGE", "workload:test\n      command: [sleep, '600']");
        std::fs::write(bench.path(&format!("{name}.yaml")), text)?;
    }
    cluster.run("remote kubectl apply -f namespace.yaml -f rbac.yaml -f rbac-witness.yaml")?;

    let start = |_| {
        let time = cluster.run("remote kubectl create -f pod.yaml")?
            + cluster.run("remote kubectl wait --for condition=Ready -f pod.yaml")?;
        cluster.run("remote kubectl delete --now -f pod.yaml").map(|_| time)
    };
    let prove = |flags: &str| {
        let mut command = cluster.script("remote");
        let line = "prove --json --key ci.pem --kubernetes pod.yaml --witness-namespace witness";
        command.arg(&bench.binary).args(line.split(' ')).args(flags.split_whitespace());
        let (time, output) = timing::process(&mut command, b"", 0)?;
        let held = count(&output.stdout, "proofs", "held")?;
        ensure!(held == PROOFS, "{held} proofs held, not {PROOFS}");
        Ok(time)
    };
    let [kubectl, one, two] =
        race(ROUNDS, PAUSE, [&start, &|_| prove(""), &|_| prove("--nodes all")])?;
    Ok(vec![
        Row::new("one pod, with a witness", one, "kubectl", kubectl).target(Target::AtMost(6.0)),
        Row::new("two nodes", two, "one pod", one).target(Target::AtMost(2.0)),
    ])
}

/// A cluster in the bench's folder, which ends with the measure.
struct Cluster<'a>(&'a Bench);

impl Cluster<'_> {
    fn script(&self, line: &str) -> Command {
        let mut command = self.0.command(format!("{CI}/cluster/cluster.sh"), line);
        command.env("CLUSTER_DIR", self.0.path("cluster"));
        command
    }

    fn run(&self, line: &str) -> Result<Duration> {
        Ok(timing::process(&mut self.script(line), b"", 0)?.0)
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.run("down") {
            eprintln!("the cluster is still up: {error:#}");
        }
    }
}
