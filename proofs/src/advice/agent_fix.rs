//! `--fix` for an agent: the edits of `cures/edits`, applied to a copy of its settings.

use std::collections::BTreeMap;

use sandproof_attestations::run::{Finding, Proof, Run};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::name::AgentName;
use crate::agents::settings::{self, AgentSettings};

/// A cure may bring another finding to light, as a sandbox that is switched on does.
const MOST_ROUNDS: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edits {
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    findings: Vec<String>,
    /// It is only for subjects that begin so. `$rest` is what follows.
    #[serde(default)]
    under: String,
    /// Merged into the user's main file, and taken out of the project's.
    #[serde(default)]
    set: Value,
    /// By JSON pointer, in every file: a key to remove, or with texts, those of its list or that value.
    #[serde(default)]
    remove: BTreeMap<String, Vec<String>>,
}

/// A copy of an agent's settings with the cures in it, as last proved.
pub struct CuredSettings {
    /// The whole text of each file that differs, by its path from `~` or `{workdir}`.
    pub files: BTreeMap<String, String>,
    /// What fails on it.
    pub failing: Vec<Proof>,
}

fn edits(agent: AgentName) -> Vec<Edit> {
    let text = match agent {
        AgentName::Claude => include_str!("../../cures/edits/claude-code.toml"),
        AgentName::Codex => include_str!("../../cures/edits/codex-agent.toml"),
    };
    toml::from_str::<Edits>(text).expect("a test reads each file of edits").edit
}

fn merge(into: &mut Value, more: &Value) {
    match (into, more) {
        (Value::Object(fields), Value::Object(more)) => more
            .iter()
            .for_each(|(key, value)| merge(fields.entry(key).or_insert(Value::Null), value)),
        (Value::Array(items), Value::Array(more)) => {
            items.extend(Vec::from_iter(more.iter().filter(|it| !items.contains(it)).cloned()))
        }
        (into, more) => *into = more.clone(),
    }
}

/// Takes out the single values that would beat those that are set.
fn give_way(settings: &mut Value, set: &Value) {
    if let (Value::Object(fields), Value::Object(set)) = (settings, set) {
        fields.retain(|key, value| {
            set.get(key).is_none_or(|set| {
                give_way(value, set);
                set.is_array() || set.is_object() || value == set
            })
        });
    }
}

fn remove(settings: &mut Value, pointer: &str, texts: &[String]) {
    let is_named = |value: &Value| texts.is_empty() || texts.iter().any(|text| value == text);
    let Some((above, key)) = pointer.rsplit_once('/') else { return };
    let Some(Value::Object(fields)) = settings.pointer_mut(above) else { return };
    match fields.get_mut(key) {
        Some(Value::Array(items)) if !texts.is_empty() => items.retain(|it| !is_named(it)),
        Some(value) if is_named(value) => drop(fields.shift_remove(key)),
        _ => {}
    }
}

fn cured(settings: &AgentSettings, findings: &[&Finding]) -> AgentSettings {
    let (main, mut cured) = (settings.main_file(), settings.clone());
    let is_editable = |(name, value): &(&str, Value)| !name.starts_with('/') && value.is_object();
    let mut files = BTreeMap::from_iter(
        settings.parsed().filter(is_editable).map(|(name, value)| (name.to_owned(), value)),
    );
    let before = files.clone();
    files.entry(main.clone()).or_insert(json!({}));
    for (edit, finding) in edits(settings.agent)
        .iter()
        .flat_map(|edit| findings.iter().map(move |finding| (edit, finding)))
    {
        let is_for_it = edit.findings.contains(&finding.id);
        let Some(rest) = finding.subject.strip_prefix(&edit.under).filter(|_| is_for_it) else {
            continue;
        };
        let quoted = json!(rest).to_string();
        let set = serde_json::from_str(
            &edit.set.to_string().replace("$rest", &quoted[1..quoted.len() - 1]),
        )
        .unwrap_or(Value::Null);
        for (name, file) in &mut files {
            for (pointer, texts) in &edit.remove {
                remove(
                    file,
                    pointer,
                    &Vec::from_iter(texts.iter().map(|it| it.replace("$rest", rest))),
                );
            }
            match &set {
                Value::Null => {}
                set if *name == main => merge(file, set),
                set => give_way(file, set),
            }
        }
    }
    let changed = files.iter().filter(|(name, value)| {
        before.get(*name).map_or(**value != json!({}), |old| old != *value)
    });
    cured.files.extend(changed.map(|(name, value)| (name.clone(), settings::write(name, value))));
    cured
}

impl CuredSettings {
    /// Cures and proves until no cure is left to apply.
    pub async fn of(
        original: &AgentSettings,
        run: &Run,
        prove: impl AsyncFn(&AgentSettings) -> anyhow::Result<Run>,
    ) -> anyhow::Result<Self> {
        let (mut settings, mut run) = (original.clone(), run.clone());
        for _ in 0..MOST_ROUNDS {
            let next = cured(
                &settings,
                &Vec::from_iter(run.proofs.iter().flat_map(|proof| &proof.findings)),
            );
            if next.files == settings.files {
                break;
            }
            run = prove(&next).await?;
            settings = next;
        }
        let changed = settings
            .texts()
            .filter(|(name, _)| original.files.get(*name) != settings.files.get(*name));
        run.proofs.retain(|proof| proof.outcome.is_failure());
        Ok(Self {
            files: changed.map(|(name, text)| (name.into(), text)).collect(),
            failing: run.proofs,
        })
    }
}

#[test]
fn a_cure_goes_in_the_user_s_file_and_the_project_s_gives_way() {
    let files = [
        (
            "~/.claude/settings.json",
            json!({"model": "m", "permissions": {"allow": ["Read", "Bash(ls)"]}}),
        ),
        ("{workdir}/.claude/settings.json", json!({"sandbox": {"enabled": false, "other": 1}})),
    ];
    let files = files.map(|(name, value)| (name.to_owned(), settings::write(name, &value))).into();
    let settings =
        AgentSettings { agent: AgentName::Claude, home: "/h".into(), project: "/p".into(), files };
    let findings = [("hatch-closed/sandbox-off", "settings"), ("tools-confined/read", "~/.ssh")];
    let findings = findings.map(|(id, subject)| {
        Finding::new(id, subject, sandproof_attestations::run::Severity::High, "", "")
    });
    let cured = cured(&settings, &Vec::from_iter(&findings));
    let [(_, project), (_, user)] = &Vec::from_iter(cured.parsed())[..] else { panic!() };
    assert_eq!(*project, json!({"sandbox": {"other": 1}}));
    assert_eq!(
        json!([user["model"], user["sandbox"]["enabled"], user["permissions"]["allow"]]),
        json!(["m", true, ["Bash(ls)"]])
    );
    assert!(!edits(AgentName::Codex).is_empty());
}
