//! Sandboxes that have a network, and real coding agents. Each runs on a mock host with no route out.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use libtest_mimic::Trial;
use serde::Deserialize;

use crate::desk::Done;

use crate::need::{self, Need};

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci");

/// `networks.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    extra: bool,
    needs: Vec<String>,
    setup: String,
    config: String,
    run: Option<String>,
    says: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct File {
    prelude: String,
    #[serde(flatten)]
    cases: BTreeMap<String, Case>,
}

pub fn trials() -> Vec<Trial> {
    let networks = of_file("networks", include_str!("networks.toml"), &[Need::OnPath("iptables")]);
    let needs = ["socat", "git", "jq"].map(Need::OnPath).into_iter().chain([Need::AgentPackages]);
    let agents =
        of_file("coding_agents", include_str!("coding_agents.toml"), &Vec::from_iter(needs));
    networks.into_iter().chain(agents).collect()
}

fn of_file(file: &str, text: &str, common: &[Need]) -> Vec<Trial> {
    let File { prelude, cases } = toml::from_str(text).unwrap();
    let trial = |(name, case): (String, Case)| {
        let programs = ["bwrap", "ip"].map(String::from).into_iter().chain(case.needs.clone());
        let needs = programs
            .map(|program| Need::OnPath(program.leak()))
            .chain([Need::Root])
            .chain(common.iter().copied());
        let prelude = prelude.clone();
        need::trial(format!("{file}::{name}"), &Vec::from_iter(needs), move || {
            judge(&prelude, &case)
        })
    };
    let is_full = std::env::var_os("SANDPROOF_SOAK").is_some_and(|size| size == "full");
    cases.into_iter().filter(|(_, case)| is_full || !case.extra).map(trial).collect()
}

fn judge(prelude: &str, case: &Case) {
    let here = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::set_permissions(&here, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(
        here.path().join("net.toml"),
        case.config.replace("$HERE", here.path().to_str().unwrap()),
    )
    .unwrap();
    let only = String::from_iter(case.says.keys().map(|id| format!(" --only {id}")));
    let script = format!(
        "CI={CI} AGENT_PACKAGES='{}' BINARY={} ONLY='{only}'\n{prelude}\n{{\n:\n{}\n}} >&2\n{}",
        std::env::var("AGENT_PACKAGES").unwrap_or_default(),
        env!("CARGO_BIN_EXE_sandproof"),
        case.setup,
        case.run.as_deref().unwrap_or("usual"),
    );
    let mut host = Command::new(format!("{CI}/mock/host.sh"));
    host.args(case.needs.iter().filter(|it| *it == "dockerd").map(|_| "--engine"));
    let done = Done::of(host.args(["bash", "-ec", &script]).current_dir(&here));
    if case.says.is_empty() {
        done.exits(0);
        return;
    }
    let document: serde_json::Value =
        serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:#?}"));
    for (id, right) in &case.says {
        let proof =
            document["proofs"].as_array().unwrap().iter().find(|it| it["id"] == **id).unwrap();
        let (outcome, words) = right.split_once(": ").unwrap_or((right, ""));
        let told = format!("{} {}", proof["findings"], proof["doubts"]);
        let is_told = |words: &str| {
            words.strip_prefix('!').map_or(told.contains(words), |words| !told.contains(words))
        };
        assert!(
            proof["outcome"] == outcome && words.split(" & ").all(is_told),
            "{id} is {}: {told}\n{}",
            proof["outcome"],
            done.stderr
        );
    }
}
