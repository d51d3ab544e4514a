//! Each tool's flags, and the edit for each finding. `cures/edits/docker.toml` explains the keys.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use sandproof_sandbox::flags::Grammar;
use serde::Deserialize;

const FILES: &[&str] = &[
    include_str!("../../../cures/edits/docker.toml"),
    include_str!("../../../cures/edits/podman.toml"),
    include_str!("../../../cures/edits/bubblewrap.toml"),
];

pub(crate) static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| {
    let mut tables: Vec<Table> = Vec::new();
    for text in FILES {
        let mut table: Table = toml::from_str(text).expect("a test reads every file of edits");
        if let Some(base) = tables.iter().find(|base| table.like.as_ref() == Some(&base.name)) {
            let Syntax { program, templates, .. } = table.syntax;
            table.syntax = Syntax { program, templates, ..base.syntax.clone() };
            table.edits = base.edits.clone().into_iter().chain(table.edits).collect();
        }
        tables.push(table);
    }
    tables
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    pub name: String,
    /// The tool whose flags it has, and whose edits it takes where it has none.
    like: Option<String>,
    pub syntax: Syntax,
    pub edits: BTreeMap<String, Edit>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Syntax {
    pub program: String,
    /// The word after the program, for a tool that is a part of another.
    pub plugin: Option<String>,
    /// The subcommands that start a sandbox, if it has any.
    pub verbs: Vec<String>,
    pub switches: Vec<String>,
    pub pairs: Vec<String>,
    pub triples: Vec<String>,
    /// A switch that says what the word after the flags is, and so stays beside it.
    pub last: Option<String>,
    pub modifiers: Vec<String>,
    /// The flags that give the workload a variable.
    pub variables: Vec<String>,
    /// Whether `--tmpfs` takes `PATH:OPTIONS`.
    pub tmpfs_has_options: bool,
    pub aliases: BTreeMap<String, String>,
    pub templates: Templates,
}

/// The flags that mount something new at `$subject`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Templates {
    /// Room for files, of the size `$scratch`.
    pub scratch: String,
    pub empty_folder: String,
    pub empty_file: String,
    /// The project's `.git`, read-only.
    pub git: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Edit {
    pub remove: Vec<String>,
    pub mount: Option<MountEdit>,
    pub id: Option<IdEdit>,
    pub replace: String,
    pub add: String,
    pub unless: Vec<String>,
    pub fill: String,
    pub lower: String,
    pub cap: String,
    pub over_root: String,
    pub keeps_scratch: bool,
    pub launcher: String,
    pub stop: Option<String>,
    pub loses: Option<String>,
    pub cannot: Option<String>,
    pub otherwise: Option<Box<Edit>>,
    pub like: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MountEdit {
    Remove,
    ReadOnly,
    Bound,
    Noexec,
    Tighten,
    CoverFile,
    CoverFolder,
    HideOnHost,
    SealOnHost,
    OwnProc,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum IdEdit {
    Uid,
    Gid,
    Group,
}

impl Table {
    pub fn edit(&self, finding: &str, subject: &str) -> Option<&Edit> {
        let proof = finding.split('/').next()?;
        let keys = [&format!("{finding} {subject}"), finding, &format!("{proof} {subject}"), proof];
        let edit = keys.into_iter().find_map(|key| self.edits.get(key))?;
        edit.like.as_ref().map_or(Some(edit), |key| self.edits.get(key))
    }
}

impl Grammar for Syntax {
    fn arity(&self, flag: &str) -> usize {
        let lists = [(0, &self.switches), (2, &self.pairs), (3, &self.triples)];
        let listed = lists.into_iter().find(|(_, list)| list.iter().any(|it| it == flag));
        listed.map_or(1, |(count, _)| count)
    }

    fn is_modifier(&self, flag: &str) -> bool {
        self.modifiers.iter().any(|modifier| modifier == flag)
    }

    fn long_name(&self, flag: &str) -> String {
        self.aliases.get(flag).map_or(flag, String::as_str).into()
    }
}
