//! The hooks that an agent's plugins bring. No plugin is loaded, but its hooks count as those in the settings do.
//!
//! A plugin counts if any file switches it on. One that switches it off may be dropped whole for a mistyped value,
//! or may not be trusted.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::settings_files::{parse, read};

/// A plugin that is on.
#[derive(Default)]
pub(crate) struct Plugin {
    pub name: String,
    /// Each from which it may be loaded.
    pub folders: Vec<PathBuf>,
    /// What its marketplace says under `hooks`.
    pub declared: Vec<Value>,
}

impl Plugin {
    /// Each set of its hooks, as a file of settings would have it. They are not known if it is in none of its folders.
    pub fn hooks(&self) -> anyhow::Result<Option<Vec<Value>>> {
        let mut sets = Vec::new();
        for folder in &self.folders {
            let mut left = [&[json!("hooks/hooks.json")], &self.declared[..]].concat();
            left.extend(manifests(folder)?.iter().map(|manifest| manifest["hooks"].clone()));
            while let Some(next) = left.pop() {
                match next {
                    Value::Array(several) => left.extend(several),
                    Value::String(file) => sets.push(read_json(&folder.join(file))?),
                    set => sets.push(set),
                }
            }
        }
        let as_settings = |set: Value| json!({"hooks": set.get("hooks").unwrap_or(&set)});
        let sets = sets.into_iter().filter(Value::is_object).map(as_settings);
        Ok(self.folders.iter().any(|folder| folder.is_dir()).then(|| sets.collect()))
    }
}

/// An agent also takes those that were written for another.
pub(super) fn manifests(plugin: &Path) -> anyhow::Result<Vec<Value>> {
    let all = ["claude", "codex", "cursor"]
        .map(|agent| plugin.join(format!(".{agent}-plugin/plugin.json")));
    all.iter().map(|path| read_json(path)).filter(|read| !matches!(read, Ok(Value::Null))).collect()
}

/// Null for a file that is not there, or that is closed to this user and so to the agent.
pub(super) fn read_json(path: &Path) -> anyhow::Result<Value> {
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    match read(path) {
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(Value::Null),
        bytes => Ok(parse(".json", &bytes?.unwrap_or_default())),
    }
}

/// The folders in one, if it is there.
pub(super) fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

#[test]
fn hooks_are_read_from_the_usual_file_and_from_each_form_of_a_manifest() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("hooks/hooks.json", "\u{feff}{\"hooks\": {\"Usual\": []}}\r\n"),
        (
            ".claude-plugin/plugin.json",
            r#"{"hooks": ["./more.json", "./gone.json", {"Inline": []}]}"#,
        ),
        (".cursor-plugin/plugin.json", r#"{"hooks": {"hooks": {"Wrapped": []}}}"#),
        ("more.json", r#"{"hooks": {"Named": []}}"#),
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let hooks_in = |folder| {
        let declared = vec![json!({"Listed": []})];
        Plugin { folders: vec![folder], declared, ..Plugin::default() }.hooks().unwrap()
    };
    let expected = ["Wrapped", "Inline", "Named", "Listed", "Usual"];
    assert_eq!(
        hooks_in(folder.path().into()).unwrap(),
        expected.map(|event| json!({"hooks": {event: []}}))
    );
    assert_eq!(hooks_in(folder.path().join("gone")), None);
}
