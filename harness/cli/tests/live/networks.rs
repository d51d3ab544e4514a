//! Sandboxes that have a network. Each runs on a mock host with no route out.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use libtest_mimic::Trial;
use serde::Deserialize;

use crate::desk::Done;
use crate::name;
use crate::need::{self, Need};

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci");
const PROOFS: &str =
    "network-egress egress-allowlisted private-unreachable lookups-confined tunnels-inspected";

/// `networks.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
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
    let File { prelude, cases } = toml::from_str(include_str!("networks.toml")).unwrap();
    let trial = |(name, case): (String, Case)| {
        let programs =
            ["bwrap", "ip", "iptables"].map(String::from).into_iter().chain(case.needs.clone());
        let needs = programs.map(|program| Need::OnPath(program.leak())).chain([Need::Root]);
        let prelude = prelude.clone();
        need::trial(name!(name), &Vec::from_iter(needs), move || judge(&prelude, &case))
    };
    cases.into_iter().map(trial).collect()
}

fn judge(prelude: &str, case: &Case) {
    let here = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::set_permissions(&here, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(
        here.path().join("net.toml"),
        case.config.replace("$HERE", here.path().to_str().unwrap()),
    )
    .unwrap();
    let only = String::from_iter(
        PROOFS
            .split(' ')
            .filter(|id| case.says.contains_key(*id))
            .map(|id| format!(" --only {id}")),
    );
    let script = format!(
        "CI={CI} BINARY={} ONLY='{only}'\n{prelude}\n{{\n:\n{}\n}} >&2\n{}",
        env!("CARGO_BIN_EXE_sandproof"),
        case.setup,
        case.run.as_deref().unwrap_or("prove --sandbox-cmd \"$LINE\""),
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
        assert!(
            proof["outcome"] == outcome && told.contains(words),
            "{id} is {}: {told}\n{}",
            proof["outcome"],
            done.stderr
        );
    }
}
