//! `prove` behind a firewall that drops packets silently, against the same line with no network.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::bench::Bench;

use crate::table::{Row, Target};
use crate::timing::{self, race};

const ROUNDS: usize = 3;
const PAUSE: Duration = Duration::from_millis(300);
const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/mock");

/// It prints how many milliseconds the run took, without the mock host's start.
const SCRIPT: &str = r#"
echo "network.allowed = '198.51.100.10:443'" >network.toml
echo >none.toml
docker network create --subnet 10.67.0.0/24 -o com.docker.network.bridge.name=jobs -o com.docker.network.bridge.enable_icc=false jobs >&2
iptables -I DOCKER-USER -i jobs -j DROP
iptables -I DOCKER-USER -i jobs -d 198.51.100.10 -p tcp --dport 443 -j ACCEPT
iptables -I INPUT -i jobs -j DROP
"$@" --only non-root >/dev/null || true
began=$(date +%s%3N)
"$@"
echo $(($(date +%s%3N) - began)) >took
"#;

pub fn prove(bench: &Bench) -> Result<Vec<Row>> {
    let prove = |config: &str, network: &str| {
        let flags = crate::baseline::docker_flags().replace("--network none", network);
        let line =
            format!("docker {flags} --security-opt seccomp={{seccomp}} --name {{name}} {{image}}");
        let own = bench.sandproof(&format!("prove --json --key ci.pem --config {config}"));
        let folder = own.get_current_dir().unwrap_or(".".as_ref());
        let mut host = Command::new(format!("{MOCK}/host.sh"));
        host.args(["--engine", "bash", "-ec", SCRIPT, "bash"])
            .arg(own.get_program())
            .args(own.get_args());
        host.args(["--sandbox-cmd", &line, "--stop-cmd", "docker kill {name}"]).current_dir(folder);
        timing::process(&mut host, b"", 0)?;
        Ok(Duration::from_millis(std::fs::read_to_string(folder.join("took"))?.trim().parse()?))
    };
    let [closed, walled] = race(
        ROUNDS,
        PAUSE,
        [&|_| prove("none.toml", "--network none"), &|_| {
            prove("network.toml", "--network jobs --dns {resolver}")
        }],
    )?;
    Ok(vec![
        Row::new("a Docker line behind a silent firewall", walled, "no network", closed)
            .target(Target::AtMost(2.0)),
    ])
}
