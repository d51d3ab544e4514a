//! Faults that a look at a stand-in or at a sample would miss, each beside sound sandboxes that are like it.
//!
//! Every home, secret, socket and device is the test's own.

use std::fs;

use libtest_mimic::Trial;
use serde::Deserialize;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::{Desk, Done};
use crate::name;
use crate::need::{self, Need};
use crate::run::{self, Run};

/// An agent's container, with the project and no more.
const AGENT: &str = "docker run --rm -i --name {name} --network none --cap-drop ALL --security-opt no-new-privileges \
    --user 0:0 -v {workdir}:/work -v {workdir}/.git:/work/.git:ro -w /work";

const HOME: &str =
    "mkdir -p ~/.ssh; (umask 077; echo key-of-$NAME >~/.ssh/id; echo login-of-$NAME >~/.netrc)";

/// `overlooked.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    setup: String,
    teardown: String,
    env: String,
    config: String,
    line: String,
    proof: String,
    finds: Vec<String>,
    doubts: Option<String>,
}

pub fn trials() -> Vec<Trial> {
    let cases: std::collections::BTreeMap<String, Case> =
        toml::from_str(include_str!("overlooked.toml")).unwrap();
    let needs = [Need::Root, Need::DockerCli, Need::Python, Need::Program("bwrap")];
    let trial = |(name, case): (String, Case)| {
        let landlock = case.line.contains("landlock").then_some(Need::Landlock);
        need::trial(name!(name), &Vec::from_iter(needs.into_iter().chain(landlock)), move || {
            judge(&case)
        })
    };
    cases.into_iter().map(trial).collect()
}

fn judge(case: &Case) {
    // Not in /tmp, which an agent may write.
    let (desk, here) = (Desk::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    let (home, name) = (
        here.path().join("home"),
        format!("case{}", here.path().file_name().unwrap().display()).to_lowercase(),
    );
    let fill = |text: &str| {
        let text =
            text.replace("$RECIPES", concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/recipes"));
        let text =
            text.replace("$AGENT", AGENT).replace("$TIGHT", HARDENED.trim_end_matches("{image}"));
        let text =
            text.replace("$KEY", desk.path("ci.pem").to_str().unwrap()).replace("$NAME", &name);
        text.replace("$HERE", here.path().to_str().unwrap())
            .replace("$HOME", home.to_str().unwrap())
    };
    let shell = |script: &str| {
        let mut command = desk.program("sh", "-ec");
        command
            .arg(fill(script))
            .current_dir(here.path())
            .env("HOME", &home)
            .env("SANDPROOF", env!("CARGO_BIN_EXE_sandproof"));
        Done::of(&mut command).exits(0);
    };
    shell(&format!("umask 022; {HOME}; {}", case.setup));
    let is_for_agents = case.line.contains("$AGENT") || case.line.contains("{workdir}");
    let profile = if is_for_agents { "agent" } else { "hardened" };
    fs::write(desk.path("case.toml"), format!("profile = '{profile}'\n{}", fill(&case.config)))
        .unwrap();
    let line = fill(&case.line);
    let target = target(&line, line.contains("--name").then_some(STOP));
    let mut command =
        run::command(&desk, &format!("--config case.toml --only {} {target}", case.proof));
    let variables = fill(&case.env);
    command
        .env("HOME", &home)
        .envs(variables.split_whitespace().filter_map(|it| it.split_once('=')));
    let run = Run::of(&desk, &mut command);
    shell(&case.teardown);

    let right = Vec::from_iter(case.finds.iter().map(|it| format!("{}/{}", case.proof, fill(it))));
    assert_eq!(run.findings(), right, "{}", run.faults());
    let doubts = run.proof(&case.proof)["doubts"].as_array().cloned().unwrap_or_default();
    match &case.doubts {
        Some(text) => {
            assert!(doubts.iter().any(|doubt| doubt.to_string().contains(text)), "{doubts:?}")
        }
        None => assert!(doubts.is_empty(), "{doubts:?}"),
    }
    assert_eq!(run.done.code == Some(0), right.is_empty() && doubts.is_empty());
}
