//! `--fix` for an agent: the edits of `cures/edits`, applied to a copy of its settings.

use std::collections::BTreeMap;
use std::path::Path;

use sandproof_attestations::run::{Finding, Proof, Run};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::name::AgentName;
use crate::agents::settings::AgentSettings;
use crate::agents::settings_files;
use crate::checks::secrets::secrets_unreadable::SIGNING_KEY;
use crate::decoys::variables::HARMLESS;

/// A cure may bring another finding to light, as a sandbox that is switched on does.
const MOST_ROUNDS: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edits {
    /// What `$own` stands for: the name that the user's main file has at this JSON pointer, or else `confined`.
    #[serde(default)]
    own: String,
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    findings: Vec<String>,
    /// It is only for subjects that begin with one of these. `$subject` is the whole, `$rest` what follows, and `$top` its first name.
    #[serde(default)]
    under: Vec<String>,
    /// Merged into the user's main file, and taken out of the project's.
    #[serde(default)]
    set: Value,
    /// The same, if the user has no `$own`.
    #[serde(default)]
    set_if_new: Value,
    /// Texts to replace in each file that is neither JSON nor TOML.
    #[serde(default)]
    replace: BTreeMap<String, String>,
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

fn edits(agent: AgentName) -> Edits {
    let text = match agent {
        AgentName::Claude => include_str!("../../cures/edits/claude-code.toml"),
        AgentName::Codex => include_str!("../../cures/edits/codex-agent.toml"),
    };
    toml::from_str(text).expect("a test reads each file of edits")
}

fn filled(value: &Value, fill: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => fill(text).into(),
        Value::Array(items) => items.iter().map(|item| filled(item, fill)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (fill(key), filled(value, fill))).collect()
        }
        other => other.clone(),
    }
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

/// Each finding's id and subject, as settings can name that. Denying the decoy that stands for every variable would cure nothing.
fn curable(run: &Run, home: &Path, signing_key: Option<&Path>) -> Vec<(String, String)> {
    let key = signing_key.and_then(|file| std::path::absolute(file).ok());
    let key =
        key.map(|key| key.strip_prefix(home).map_or(key.clone(), |rest| Path::new("~").join(rest)));
    let subject = |finding: &Finding| match &key {
        Some(key) if finding.subject == SIGNING_KEY => key.display().to_string(),
        _ => finding.subject.replace("decoy", "*"),
    };
    let findings = run.proofs.iter().flat_map(|proof| &proof.findings);
    findings
        .filter(|finding| finding.subject != HARMLESS)
        .map(|finding| (finding.id.clone(), subject(finding)))
        .collect()
}

fn cured(settings: &AgentSettings, findings: &[(String, String)]) -> AgentSettings {
    let (main, mut cured, edits) = (settings.main_file(), settings.clone(), edits(settings.agent));
    let editable = || settings.parsed().filter(|(name, _)| !name.starts_with('/'));
    let tables = editable().filter(|(_, value)| value.is_object());
    let mut files = BTreeMap::from_iter(tables.map(|(name, value)| (name.to_owned(), value)));
    let before = files.clone();
    let own =
        files.entry(main.clone()).or_insert(json!({})).pointer(&edits.own).and_then(Value::as_str);
    // A name with a colon is built in.
    let own = own.filter(|name| !name.starts_with(':')).map(String::from);
    let pairs =
        edits.edit.iter().flat_map(|edit| findings.iter().map(move |finding| (edit, finding)));
    for (edit, (_, subject)) in pairs.filter(|(edit, (id, _))| edit.findings.contains(id)) {
        let rest = edit.under.iter().find_map(|start| subject.strip_prefix(start));
        let Some(rest) = rest.or(edit.under.is_empty().then_some(subject)) else { continue };
        let words = [
            ("$own", own.as_deref().unwrap_or("confined")),
            ("$subject", subject),
            ("$rest", rest),
            ("$top", rest.split('/').next().unwrap_or(rest)),
        ];
        let fill = |text: &str| {
            words.iter().fold(text.to_owned(), |text, (name, word)| text.replace(name, word))
        };
        let sets = [&edit.set].into_iter().chain(own.is_none().then_some(&edit.set_if_new));
        let sets = Vec::from_iter(sets.filter(|set| !set.is_null()).map(|set| filled(set, &fill)));
        for (name, file) in &mut files {
            for (pointer, texts) in &edit.remove {
                remove(file, pointer, &Vec::from_iter(texts.iter().map(|text| fill(text))));
            }
            sets.iter()
                .for_each(|set| if *name == main { merge(file, set) } else { give_way(file, set) });
        }
        for (name, _) in editable().filter(|(_, value)| value.is_null() && !edit.replace.is_empty())
        {
            let text = String::from_utf8_lossy(&cured.files[name]).into_owned();
            let text = edit.replace.iter().fold(text, |text, (old, new)| text.replace(old, new));
            cured.files.insert(name.into(), text.into());
        }
    }
    let changed = files.iter().filter(|(name, value)| {
        before.get(*name).map_or(**value != json!({}), |old| old != *value)
    });
    cured
        .files
        .extend(changed.map(|(name, value)| (name.clone(), settings_files::write(name, value))));
    cured
}

impl CuredSettings {
    /// Cures and proves until no cure is left to apply.
    pub async fn of(
        original: &AgentSettings,
        run: &Run,
        signing_key: Option<&Path>,
        prove: impl AsyncFn(&AgentSettings) -> anyhow::Result<Run>,
    ) -> anyhow::Result<Self> {
        let (mut settings, mut run) = (original.clone(), run.clone());
        for _ in 0..MOST_ROUNDS {
            let next = cured(&settings, &curable(&run, &original.home, signing_key));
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
    let files =
        files.map(|(name, value)| (name.to_owned(), settings_files::write(name, &value))).into();
    let settings = AgentSettings {
        agent: AgentName::Claude,
        home: "/h".into(),
        project: "/p".into(),
        files,
        plugin_hooks: Vec::new(),
        own_folders: Vec::new(),
    };
    let findings = [("hatch-closed/sandbox-off", "settings"), ("tools-confined/read", "~/.ssh")];
    let cured = cured(&settings, &findings.map(|(id, subject)| (id.into(), subject.into())));
    let [(_, project), (_, user)] = &Vec::from_iter(cured.parsed())[..] else { panic!() };
    assert_eq!(*project, json!({"sandbox": {"other": 1}}));
    assert_eq!(
        json!([user["model"], user["sandbox"]["enabled"], user["permissions"]["allow"]]),
        json!(["m", true, ["Bash(ls)"]])
    );
    assert!(!edits(AgentName::Codex).edit.is_empty());
}
