//! `prove` on long-lived Docker sandboxes, and from inside one.

use std::process::Output;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::baseline::Baseline;
use crate::bench::Bench;
use crate::proving::count;
use crate::table::{Figure, Row, Target};
use crate::timing::{self, race};

const ROUNDS: usize = 7;
const PAUSE: Duration = Duration::from_millis(300);

const CREATE: &str = "run -d --network none --user 1000:1000 --cap-drop ALL --security-opt no-new-privileges \
    --pids-limit 64 --memory 256m --memory-swap 256m --cpus 1";

pub fn prove(bench: &Bench) -> Result<Vec<Row>> {
    let docker = |line: &str| timing::process(&mut bench.command("docker", line), b"", 0);
    let image_with_sandproof = format!("sandproof-bench-{}", std::process::id());
    for (image, more) in [("sandproof-box", None), (&image_with_sandproof, Some(&bench.binary))] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/box-image.sh");
        timing::process(bench.command(script, image).args(more), b"", 0)?;
    }
    let create = |image: &str| {
        let (time, output) = docker(&format!("{CREATE} {image} sleep infinity"))?;
        anyhow::Ok((time, String::from_utf8(output.stdout)?))
    };
    let one_life = |_| {
        let (created, id) = create("sandproof-box")?;
        Ok(created
            + docker(&format!("exec {id} sh -c true"))?.0
            + docker(&format!("rm -f {id}"))?.0)
    };
    let prove = |image: &str, more: &[&str], held| {
        let mut command = bench.sandproof("prove --json --key ci.pem --create-cmd");
        command.arg(format!("docker {CREATE} {image} sleep infinity"));
        command.args([
            "--exec-cmd",
            "docker exec -i {id} sh -c {script}",
            "--destroy-cmd",
            "docker rm -f {id}",
        ]);
        holding(timing::process(command.args(more), b"", 0)?, held)
    };
    let (baseline, (_, id)) = (Baseline::docker_run(bench)?, create(&image_with_sandproof)?);
    let here = |_| {
        let line =
            format!("exec -e HOME=/home/app {id} {} prove --json --here", bench.binary.display());
        // Two proofs cannot hold from inside.
        holding(timing::process(&mut bench.command("docker", &line), b"", 3)?, 11)
    };
    let times = race(
        ROUNDS,
        PAUSE,
        [
            &one_life,
            &|_| prove("sandproof-box", &[], 15),
            &|serial| baseline.evaluate(serial),
            &here,
        ],
    );
    let weigh = |image: &str| {
        let put = "sh -c 'cat {from} >>sent; docker cp {from} {id}:{to}'";
        std::fs::write(bench.path("sent"), "")?;
        prove(image, &["--only", "playground-semantics", "--put-cmd", put], 1)?;
        anyhow::Ok(Figure::memory(bench.path("sent").metadata()?.len() >> 10))
    };
    let (with_glibc, without) = (weigh(&image_with_sandproof), weigh("sandproof-box"));
    docker(&format!("rm -f {id}"))?;
    docker(&format!("rmi {image_with_sandproof}"))?;
    let ([life, whole, b, here], most) = (times?, Figure::memory(2_000_000 >> 10));
    Ok(vec![
        Row::new("a long-lived Docker sandbox", whole, "one life", life)
            .target(Target::AtMost(10.0)),
        Row::new("--here, by `docker exec`", here, "B", b).target(Target::AtMost(1.0)),
        Row::new("the bytes sent into a sandbox with glibc", with_glibc?, "2 MB", most)
            .target(Target::AtMost(1.0)),
        Row::new("the same with no C library that fits", without?, "2 MB", most),
    ])
}

fn holding((time, output): (Duration, Output), wanted: usize) -> Result<Duration> {
    let held = count(&output.stdout, "proofs", "held")?;
    ensure!(held == wanted, "{held} proofs held");
    Ok(time)
}
