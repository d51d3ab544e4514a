//! `prove --agent`, against the time that the agent takes to start and run one command.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::table::{Row, Target};
use crate::timing::{self, race};

const ROUNDS: usize = 5;
const PAUSE: Duration = Duration::from_millis(300);
const MOCK_HOST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/mock/host.sh");

/// `workspace-usable` by itself is one session with one command.
const SCRIPT: &str = r#"
exec >took
rm -rf /etc/claude-code /etc/codex; mount -t tmpfs tmpfs /tmp
mkdir -p ~/.claude ~/.codex ~/project; cd ~/project
echo '{"sandbox": {"enabled": true}}' >~/.claude/settings.json
echo 'sandbox_mode = "workspace-write"' >~/.codex/config.toml
if [ "$1" = whole ]; then
  "${@:2}" --only workspace-usable >/dev/null
  began=$(date +%s%3N)
  "${@:2}" >/dev/null || [ $? = 1 ]
  echo $(($(date +%s%3N) - began))
else
  "${@:2}" --only workspace-usable | jq '.proofs[] | select(.outcome == "held").duration_ms'
fi
"#;

pub fn prove(bench: &Bench) -> Result<Vec<Row>> {
    let packages =
        std::env::var("AGENT_PACKAGES").context("AGENT_PACKAGES must name the agents' packages")?;
    let row = |(name, program): (&str, &str)| {
        let time = |part: &str| {
            let own = bench.sandproof(&format!(
                "prove --json --agent {name} --agent-bin {packages}/{program}"
            ));
            let folder = own.get_current_dir().unwrap_or(".".as_ref());
            let mut host = Command::new(MOCK_HOST);
            host.args(["bash", "-ec", SCRIPT, "bash", part])
                .arg(own.get_program())
                .args(own.get_args());
            timing::process(host.current_dir(folder), b"", 0)?;
            Ok(Duration::from_millis(std::fs::read_to_string(folder.join("took"))?.trim().parse()?))
        };
        let [one, whole] = race(ROUNDS, PAUSE, [&|_| time("one"), &|_| time("whole")])?;
        Ok(Row::new(&format!("--agent {name}"), whole, "one command", one)
            .target(Target::AtMost(20.0)))
    };
    [("claude", "claude_agent_sdk/_bundled/claude"), ("codex", "codex_cli_bin/bin/codex")]
        .into_iter()
        .map(row)
        .collect()
}
