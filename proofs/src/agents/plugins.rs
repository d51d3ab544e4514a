//! The hooks that an agent's plugins bring. No plugin is loaded, but its hooks count as those in the settings do.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::settings_files::read_value;

/// Both agents take either.
const MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", ".codex-plugin/plugin.json"];

/// One place from which a plugin that is on may be loaded.
pub(crate) struct Plugin {
    pub name: String,
    pub folder: PathBuf,
    /// What its marketplace says under `hooks`.
    pub declared: Value,
}

impl Plugin {
    /// Each set of its hooks, as a file of settings would have it.
    pub fn hooks(&self) -> anyhow::Result<Vec<Value>> {
        let mut left = vec![json!("hooks/hooks.json"), self.declared.clone()];
        for manifest in MANIFESTS {
            left.push(read_value(&self.folder.join(manifest))?["hooks"].clone());
        }
        let mut sets = Vec::new();
        while let Some(next) = left.pop() {
            match next {
                Value::Array(several) => left.extend(several),
                Value::String(file) => sets.push(read_value(&self.folder.join(file))?),
                set => sets.push(set),
            }
        }
        let as_settings = |set: Value| json!({"hooks": set.get("hooks").unwrap_or(&set)});
        Ok(sets.into_iter().filter(Value::is_object).map(as_settings).collect())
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
        (MANIFESTS[0], r#"{"hooks": ["./more.json", "./gone.json", {"Inline": []}]}"#),
        (MANIFESTS[1], r#"{"hooks": {"hooks": {"Wrapped": []}}}"#),
        ("more.json", r#"{"hooks": {"Named": []}}"#),
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let plugin =
        Plugin { name: "a".into(), folder: folder.path().into(), declared: json!({"Listed": []}) };
    let expected = ["Wrapped", "Inline", "Named", "Listed", "Usual"];
    assert_eq!(plugin.hooks().unwrap(), expected.map(|event| json!({"hooks": {event: []}})));
}
