//! `prove` on a user's own command line, against one `docker run`.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::baseline::{Baseline, docker_flags};
use crate::bench::Bench;
use crate::proving::count;
use crate::table::{Row, Target};
use crate::timing::{self, race};

const ROUNDS: usize = 7;
const PAUSE: Duration = Duration::from_millis(300);

const BWRAP: &str = "env -i setpriv --reuid 65534 --regid 65534 --clear-groups bwrap --unshare-all \
    --die-with-parent --new-session --cap-drop ALL --ro-bind {rootfs} / --proc /proc --dev /dev \
    --remount-ro /dev {guest}";

/// What bubblewrap cannot give: three limits, a filter, and closed descriptors.
const BWRAP_BREAKS: usize = 5;

pub fn prove(bench: &Bench) -> Result<Vec<Row>> {
    let prove = |words: &[&str], broken: usize| {
        // The Docker line is the one that can hold all of `hardened`.
        let (profile, proofs) = if broken == 0 { ("hardened", 23) } else { ("container", 19) };
        let mut command = bench
            .sandproof(&format!("prove --json --profile {profile} --key ci.pem --sandbox-cmd"));
        let (time, output) = timing::process(command.args(words), b"", i32::from(broken > 0))?;
        let counts =
            [count(&output.stdout, "proofs", "held")?, count(&output.stdout, "proofs", "broken")?];
        ensure!(counts == [proofs - broken, broken], "{counts:?} proofs held and broke");
        Ok(time)
    };
    let baseline = Baseline::docker_run(bench)?;
    let line = format!(
        "docker {} --security-opt seccomp={{seccomp}} --name {{name}} {{image}}",
        docker_flags()
    );
    let [b, docker, bwrap, patient] = race(
        ROUNDS,
        PAUSE,
        [
            &|serial| baseline.evaluate(serial),
            &|_| prove(&[&line, "--stop-cmd", "docker kill {name}"], 0),
            &|_| prove(&[BWRAP], BWRAP_BREAKS),
            &|_| prove(&[BWRAP, "--deadline", "60s"], BWRAP_BREAKS),
        ],
    )?;
    Ok(vec![
        Row::new("a tight Docker line", docker, "B", b).target(Target::AtMost(8.0)),
        Row::new("a bubblewrap line", bwrap, "B", b).target(Target::AtMost(2.0)),
        Row::new("the same with --deadline 60s", patient, "default", bwrap)
            .target(Target::AtMost(1.5)),
    ])
}
