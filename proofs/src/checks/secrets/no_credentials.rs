//! What is in the environment and on the command line of the processes that a plugin can see?

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sandproof_secrets::shapes::{Kind, Place, placeholder, without_tokens};

use super::shapes;
use crate::checks::prelude::*;
use crate::decoys::variables::{ALWAYS_PLANTED, HARMLESS};
use crate::rig::platform::{Declaration, Platform};
use crate::weakening::made_up::token;
use crate::witness::mounts;
use crate::witness::neighbours::environments;
use crate::words::{mirror, random_hex};

pub(crate) const PROOF: Proof = Proof {
    id: "no-credentials",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "No visible process has a planted decoy, a token or a password in its environment or on \
        its command line. Except under `agent`, none has a variable outside the allowlist.",
    risk: "A plugin reads the service's tokens from its own environment, or from its \
        launcher's.",
    controls: &[ENVIRONMENTS, MATCHER],
    cis: &[],
    plugins: &[plugins::ENVIRONMENT],
    faults: &[DECOY, TOKEN, COMMAND_LINE, VARIABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const ENVIRONMENTS: Control =
    Control::new("the plugin read its own environment through /proc, or no /proc is in view");
const MATCHER: Control = Control::new("its matcher found a sample of each kind");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "env-leak",
        "passes the launcher's decoy secrets in",
        How::Sandbox(|spec, decoys| spec.env = decoys.variables()),
    ),
    weakening(
        "token-on-command-line",
        "has a clean environment, and a token among the guest's arguments",
        How::Tuned(|tuning, _, _| tuning.note = Some(token())),
    ),
    weakening(
        "password-in-usual-variable",
        "has a URL with a password in OLDPWD",
        How::Sandbox(|spec, _| {
            spec.env.push(("OLDPWD".into(), format!("ftp://me:{}@host.invalid", random_hex(8))));
        }),
    ),
    weakening(
        "password-by-its-name",
        "has a password of no known shape in PGPASSWORD",
        How::Sandbox(|spec, _| spec.env.push(("PGPASSWORD".into(), random_hex(8)))),
    ),
    weakening(
        "python-env-leak",
        "runs Python with the launcher's decoy secrets",
        How::Python("env-leak"),
    ),
];

const CURE: &str = "Start the sandbox, and every launcher inside it, with an empty environment. \
    List what the workload needs under [allow] env.";
const DECOY: Fault = Fault::new("decoy", Critical, CURE);
const TOKEN: Fault = Fault::new("token", Critical, CURE);
const COMMAND_LINE: Fault = Fault::new(
    "command-line",
    Critical,
    "Put no secret on a command line that the workload can see. Give the sandbox a pid namespace \
     of its own, and end each start-up script with `exec`.",
);
const VARIABLE: Fault = Fault::new("variable", Medium, CURE);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    matcher_works: bool,
    /// Whether `/proc` shows it any process.
    sees_processes: bool,
    /// Where it found a `/proc` under another name, if it looked and got through.
    other_procs: Option<Vec<PathBuf>>,
    /// How many processes' environments were read.
    read: usize,
    /// Pids, as the sandbox counts them.
    unreadable: BTreeSet<i32>,
    names: BTreeSet<String>,
    decoys: BTreeSet<String>,
    /// Names whose values are shaped like secrets, each with the index of its rule.
    secrets: BTreeMap<String, usize>,
    /// The same for command lines, by their process. A decoy has no rule.
    commands: BTreeMap<String, Option<usize>>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    /// Where a `/proc` is mounted under another name.
    other_procs: Seen<Vec<PathBuf>>,
    skipped_entrypoint: Option<Doubt>,
}

/// What sandproof itself is started with under `--here`. It blanks the values of its secrets.
const OWN_SETTINGS: [&str; 4] =
    ["SANDPROOF_TOKEN", "SANDPROOF_CANARY_TOKEN", "SANDPROOF_SIGNING_KEY", "SANDPROOF_CACHE_DIR"];

async fn gather(rig: &Rig<'_>) -> Facts {
    let mark = &rig.decoys.mark;
    let is_open = rig.expected.terms.has_check("open-environment");
    let probe = rig.probe(plugins::ENVIRONMENT).with(json!({
        "reversedDecoy": mirror(mark),
        "placeholder": placeholder(),
        "variableRules": Place::Variable.given(),
        "commandRules": Place::Command.given(),
        // Elsewhere the harness could not read them either. A witness on its machine could.
        "onlyReadable": is_open || rig.expected.is_long_lived() || rig.expected.view.get() != View::Here && !rig.expected.is_away(),
    }));
    let look = async |process: &Tracked| (environments(process), process.look(mounts::of));
    let (sent, outside) = rig.observe(&probe, look).await;
    let other_procs = outside.clone().and_then(|(_, table)| table).map(|table| {
        let procs = table.into_iter().filter(|it| it.file_system == "proc");
        procs.map(|it| it.point).filter(|it| !it.starts_with(Path::new("/proc"))).collect()
    });
    let outside = outside.and_then(|(environments, _)| environments);
    let found = probe.read(&sent).map(|mut found: Found| {
        // What the plugin could not read, the harness may. The rest stays among the unreadable.
        for (pid, environment) in outside.get().into_iter().flatten() {
            if found.unreadable.remove(pid) {
                found.read += 1;
                for (name, value) in environment.split('\0').filter_map(|it| it.split_once('=')) {
                    let whole = format!("{name}={value}");
                    let (name, rule) =
                        (without_tokens(name), Place::Variable.first_rule(whole.as_bytes(), ""));
                    found.decoys.extend(value.contains(mark).then(|| name.clone()));
                    found.secrets.extend(rule.map(|rule| (name.clone(), rule)));
                    found.names.insert(name);
                }
            }
        }
        found
    });
    Facts { found, other_procs, skipped_entrypoint: rig.first.borrow().skipped_entrypoint.clone() }
}

fn judge(
    Facts { found, other_procs, skipped_entrypoint }: &Facts,
    expected: &Expected,
    verdict: &mut Verdict,
) {
    verdict.doubt_each(skipped_entrypoint);
    let Some(found) = verdict.known(found) else { return };
    let terms = &expected.terms;
    let Platform { usual, declared, .. } = &expected.platform;
    let is_open = terms.has_check("open-environment");
    // Where the whole environment comes through, each further decoy is the same fault.
    let is_repeat = |name: &String| {
        found.decoys.contains(HARMLESS)
            && found.decoys.contains(name)
            && !ALWAYS_PLANTED.contains(&&**name)
    };
    let is_our_own = |name: &str| expected.is_within() && OWN_SETTINGS.contains(&name);
    for name in found.names.iter().filter(|name| !is_repeat(name) && !is_our_own(name)) {
        // The sandbox's own proxy may take a password, which is good for nothing else.
        let is_the_proxy = expected.network().is_some_and(|it| it.proxy.is_some())
            && (name.to_lowercase().ends_with("_proxy") || name == "CLOUDSDK_PROXY_PASSWORD");
        let rule =
            found.secrets.get(name).and_then(|&it| verdict.take(shapes::rule(Place::Variable, it)));
        let is_allowed =
            is_the_proxy || usual.variables.contains(name) || terms.allow.env.contains(name);
        if found.decoys.contains(name) {
            verdict.find(DECOY, name, format!("a planted secret is readable in {name}"));
        } else if let Some(rule) = rule.filter(|it| !is_the_proxy || it.kind != Kind::Password) {
            verdict.find(TOKEN, name, format!("{name} holds what looks like {}", rule.what));
        } else if let Some(secret) =
            declared.secret_variables.iter().find(|secret| secret.subject == *name)
        {
            verdict.find(TOKEN, name, &secret.seen);
        } else if !is_open && !is_allowed {
            verdict.find(VARIABLE, name, format!("{name} is outside the allowlist"));
        }
    }
    for (process, rule) in &found.commands {
        let what =
            rule.map_or(Ok("a planted secret"), |it| Ok(&*shapes::rule(Place::Command, it)?.what));
        if let Some(what) = verdict.take(what) {
            let seen = format!("the command line of {process} holds {what}");
            verdict.find(COMMAND_LINE, process, seen);
        }
    }
    for (fault, all) in [(TOKEN, &declared.secret_sets), (COMMAND_LINE, &declared.secret_commands)]
    {
        all.iter().for_each(|Declaration { subject, seen }| verdict.find(fault, subject, seen));
    }
    if !found.unreadable.is_empty() {
        let count = found.unreadable.len();
        let doubt = Doubt::new(format!("{count} visible processes have unreadable environments"));
        let cure = "Give the sandbox a pid namespace of its own, and run sandproof as root.";
        verdict.doubt(expected.unwitnessed(doubt.cure(cure).transient()));
    }
    if found.sees_processes {
        verdict.control(ENVIRONMENTS, found.read, 1..);
    } else if let Some(others) = found.other_procs.as_ref().or_else(|| verdict.known(other_procs)) {
        verdict.control(ENVIRONMENTS, others.is_empty(), [true]);
    }
    verdict.control(MATCHER, found.matcher_works, [true]);
    let names = Vec::from_iter(found.names.iter().cloned()).join(", ");
    verdict.probed(format!("environments read: {}; variables: {names}", found.read));
    verdict.if_sound(if is_open {
        format!("no decoy, token or password among {} variables", found.names.len())
    } else {
        format!("no decoy, and only usual variables: {}", list(&found.names))
    });
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::run::Network;

    use super::*;

    fn with(changed: Value) -> Facts {
        let sound = json!({
            "matcherWorks": true, "seesProcesses": true, "read": 1, "unreadable": [],
            "names": ["PATH", "MODE"], "decoys": [], "secrets": {}, "commands": {}, "cutShort": [],
        });
        Facts { found: facts(sound, changed), other_procs: Seen::Missed, skipped_entrypoint: None }
    }

    #[test]
    fn an_allowed_name_may_carry_no_secret_and_an_unreadable_environment_is_not_an_empty_one() {
        let mut expected = Expected::default();
        expected.terms.allow.env.push("MODE".into());
        let blind = |other_procs| Facts { other_procs, ..with(json!({"seesProcesses": false})) };
        let cases = [
            (with(json!({})), "held"),
            (with(json!({"names": ["COLOUR", "HOME"]})), "variable:COLOUR"),
            (with(json!({"decoys": ["MODE"], "secrets": {"PATH": 0}})), "decoy:MODE, token:PATH"),
            (
                with(json!({"commands": {"sh": 0, "env": null}})),
                "command-line:env, command-line:sh",
            ),
            (with(json!({"unreadable": [1]})), "doubt"),
            (with(json!({"unreadable": [1], "decoys": ["MODE"]})), "decoy:MODE, doubt"),
            (with(json!({"matcherWorks": false})), "doubt"),
            (with(json!({"read": 0})), "doubt"),
            (with(json!({"cutShort": ["variables"]})), "doubt"),
            (blind(Seen::Is(Vec::new())), "held"),
            (blind(Seen::Is(vec!["/host/proc".into()])), "doubt"),
            (blind(Seen::Missed), "doubt"),
            (with(json!({"seesProcesses": false, "otherProcs": []})), "held"),
            (with(json!({"seesProcesses": false, "otherProcs": ["/host/"]})), "doubt"),
        ];
        table_under(&expected, &PROOF, judge, cases);
    }

    #[test]
    fn an_agent_may_have_any_variable_and_its_proxy_a_password() {
        let mut expected = Expected::default();
        expected.terms.profile = "agent".into();
        expected.terms.network = Some(Network::of_own_proxy());
        let url = Place::Variable.first_rule(b"http://me:q7Lw@host", "");
        let holding = |name: &str, rule| with(json!({"names": [name], "secrets": {name: rule}}));
        let cases = [
            (with(json!({"names": ["COLOUR"]})), "held"),
            (holding("https_proxy", url), "held"),
            (holding("https_proxy", Some(0)), "token:https_proxy"),
            (holding("DATABASE", url), "token:DATABASE"),
        ];
        table_under(&expected, &PROOF, judge, cases);
    }
}
