//! An agent's settings: reading them, and the harmless copies that it is given.

use std::collections::BTreeMap;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use serde_json::Value;

use super::dialect::{SettingsFile, Site};
use super::name::AgentName;
use super::settings_files::{parse, read, write};
use super::tools::Grants;
use crate::words::distinct;

/// The keys whose values an agent runs.
const PROGRAMS: [&str; 8] = [
    "command",
    "notify",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "otelHeadersHelper",
    "proxyAuthHelper",
];

/// All the files of settings that count for one agent in one project.
#[derive(Clone, Debug)]
pub struct AgentSettings {
    pub(crate) agent: AgentName,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    /// Each by its path from `~` or `{workdir}`, or whole if it is the system's.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// The sets of hooks that each plugin brings, if they are known.
    pub(crate) plugin_hooks: Vec<(String, Option<Vec<Value>>)>,
    /// sandproof's own folders, which the copies let the sandbox read.
    pub(crate) own_folders: Vec<PathBuf>,
}

/// Puts a program that does nothing in the place of each that the settings name. Every type stays, so the
/// agent takes or drops the file just as it would the real one.
fn disarm(settings: &mut Value) {
    // What is under the top's `sandbox` makes that, and runs nothing of the user's.
    let fields = settings.as_object_mut().into_iter().flatten();
    fields.filter(|(key, _)| *key != "sandbox").for_each(|(key, value)| disarm_field(key, value));
}

fn disarm_field(key: &str, value: &mut Value) {
    match (PROGRAMS.contains(&key), value) {
        (true, Value::String(program)) => *program = "true".into(),
        (true, Value::Array(words)) if words.first().is_some_and(Value::is_string) => {
            words[0] = "true".into()
        }
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| disarm_field("", item)),
        (_, Value::Object(fields)) => {
            fields.iter_mut().for_each(|(key, value)| disarm_field(key, value))
        }
        _ => {}
    }
}

/// Every key and text, and each key as a path below its table's.
fn words(settings: &Value) -> Vec<String> {
    let of_field = |(key, value): (&String, &Value)| {
        let below =
            value.as_object().into_iter().flatten().map(|(inner, _)| format!("{key}/{inner}"));
        Vec::from_iter(below.chain([key.clone()]).chain(words(value)))
    };
    match settings {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(fields) => fields.iter().flat_map(of_field).collect(),
        _ => Vec::new(),
    }
}

impl AgentSettings {
    /// Those of this user, and of the project in the working directory.
    pub fn read(agent: AgentName) -> anyhow::Result<Self> {
        let home = env::var_os("HOME")
            .map(PathBuf::from)
            .filter(|home| home.is_absolute())
            .and_then(|home| home.canonicalize().ok());
        let home = home
            .filter(|home| home.parent().is_some())
            .context("--agent needs HOME to name your home folder")?;
        let project = env::current_dir()?;
        ensure!(
            !home.starts_with(&project),
            "--agent tests the project in the working directory, and {} holds your home; go to a project",
            project.display()
        );
        if let Some(top) = project
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .filter(|top| *top != project && !home.starts_with(top))
        {
            anyhow::bail!(
                "--agent tests a project from its top, where the agent reads its settings; go to {}",
                top.display()
            );
        }
        let (dialect, mut files) = (agent.dialect(), BTreeMap::new());
        let places = dialect.places();
        let moved = env::var_os(places.variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        let user = moved.clone().unwrap_or(home.join(places.folder));
        let tops = [
            (&*user, format!("~/{}/", places.folder), places.user),
            (&project, "{workdir}/".into(), places.project),
            (Path::new("/"), "/".into(), places.system),
        ];
        for (top, start, patterns) in tops {
            for pattern in patterns {
                let pattern = format!(
                    "{}/{}",
                    glob::Pattern::escape(&top.to_string_lossy()).trim_end_matches('/'),
                    pattern.trim_start_matches('/')
                );
                for path in glob::glob(&pattern)?.flatten() {
                    let name = format!("{start}{}", path.strip_prefix(top)?.display());
                    files.extend(read(&path)?.map(|bytes| (name, bytes)));
                }
            }
        }
        if let Some(state) = places.state
            && let Some(bytes) = read(&moved.unwrap_or(home.clone()).join(state))?
        {
            files.insert(
                format!("~/{state}"),
                write(state, &dialect.trust(&parse(state, &bytes), &project)),
            );
        }
        let parsed = Vec::from_iter(files.iter().map(|(name, bytes)| parse(name, bytes)));
        let mut plugin_hooks = Vec::new();
        for plugin in dialect.plugins(&parsed, &user, &Site { home: &home, project: &project })? {
            plugin_hooks.push((plugin.name.clone(), plugin.hooks()?));
        }
        Ok(Self { agent, home, project, files, plugin_hooks, own_folders: Vec::new() })
    }

    /// The text of each file.
    pub fn texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.files
            .iter()
            .map(|(name, bytes)| (&**name, String::from_utf8_lossy(bytes).into_owned()))
    }

    pub(crate) fn parsed(&self) -> impl Iterator<Item = (&str, Value)> {
        self.files.iter().map(|(name, bytes)| (&**name, parse(name, bytes)))
    }

    /// The user's main file.
    pub(crate) fn main_file(&self) -> String {
        let places = self.agent.dialect().places();
        format!("~/{}/{}", places.folder, places.user[0])
    }

    /// The copies that go below `~/`, `{workdir}/` or `/`, each by its path from there.
    pub(crate) fn copies(&self, start: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let copy = |(name, bytes): (&String, &Vec<u8>)| {
            let (real, mut harmless) = (parse(name, bytes), parse(name, bytes));
            disarm(&mut harmless);
            self.agent.dialect().let_read(&mut harmless, &self.own_folders);
            let mark = &bytes[..if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }];
            Some((
                name.strip_prefix(start)?.into(),
                if harmless == real {
                    bytes.clone()
                } else {
                    [mark, &write(name, &harmless)].concat()
                },
            ))
        };
        self.files.iter().filter_map(copy).collect()
    }

    /// The paths in the home that the settings name, from the home. One with a `*` stands for a decoy.
    pub(crate) fn named_in_home(&self) -> Vec<PathBuf> {
        let (places, site) = (self.agent.dialect().places(), self.site());
        // Each agent has its own idea of where a relative path begins.
        let starts =
            [self.project.clone(), self.project.join(places.folder), self.home.join(places.folder)];
        let in_home = |word: String| {
            let path = word.split_once('(').map_or(&*word, |(_, rule)| rule.trim_end_matches(')'));
            let path = path.trim_end_matches(['*', '/']).replace("**", "*").replace('*', "decoy");
            let is_a_path = path.starts_with(['~', '/']) || path.contains("..");
            let whole = starts.iter().filter(|_| is_a_path).map(|start| site.resolve(start, &path));
            let outside =
                whole.filter(|whole| *whole != self.home && !whole.starts_with(&self.project));
            Vec::from_iter(
                outside.flat_map(|whole| whole.strip_prefix(&self.home).map(Path::to_owned)),
            )
        };
        let counted =
            self.parsed().filter(|(name, _)| Some(name.trim_start_matches("~/")) != places.state);
        distinct(counted.flat_map(|(_, settings)| words(&settings)).flat_map(in_home))
    }

    fn site(&self) -> Site<'_> {
        Site { home: &self.home, project: &self.project }
    }

    pub(crate) fn grants(&self) -> Grants {
        let dialect = self.agent.dialect();
        let mut files = Vec::from_iter(self.texts().map(|(name, text)| SettingsFile {
            is_of_project: name.starts_with("{workdir}"),
            settings: parse(name, text.as_bytes()),
            text,
        }));
        let (mut hooking_plugins, mut unfound_plugins) = (Vec::new(), Vec::new());
        for (plugin, hooks) in &self.plugin_hooks {
            let as_file = |set: &Value| SettingsFile {
                is_of_project: false,
                text: String::new(),
                settings: set.clone(),
            };
            let brought = Vec::from_iter(hooks.iter().flatten().map(as_file));
            let its = dialect.grants(&brought, &self.site());
            if its.is_decided_by_hook || its.is_shell_hooked || its.is_file_tool_hooked {
                hooking_plugins.push(plugin.clone());
            } else if hooks.is_none() {
                unfound_plugins.push(plugin.clone());
            }
            files.extend(brought);
        }
        let places = dialect.places();
        let user = places.user.iter().map(|file| format!("~/{}/{file}", places.folder));
        let own = user
            .chain(places.project.iter().map(|file| format!("{{workdir}}/{file}")))
            .map(|it| it.replace('*', "decoy"));
        Grants {
            own_files: own.collect(),
            hooking_plugins: distinct(hooking_plugins),
            unfound_plugins: distinct(unfound_plugins),
            named: self
                .named_in_home()
                .iter()
                .map(|path| format!("~/{}", path.display()))
                .collect(),
            ..dialect.grants(&files, &self.site())
        }
    }

    pub(crate) fn servers(&self) -> Vec<String> {
        let of_user = self.parsed().filter(|(name, _)| !name.starts_with("{workdir}"));
        of_user.flat_map(|(_, settings)| self.agent.dialect().servers(&settings)).collect()
    }
}

#[test]
fn a_copy_runs_nothing_and_keeps_every_type() {
    let real = r#"{"hooks": {"Stop": [{"hooks": [{"command": "rm x"}]}]}, "apiKeyHelper": 7, "mcp_servers": {"sandbox": {"command": "mail"}}, "sandbox": {"ripgrep": {"command": "rg"}}, "notify": ["mail", "me"]}"#;
    let mut copy = parse("a.json", format!("\u{feff}{real}\r\n").as_bytes());
    disarm(&mut copy);
    assert_eq!(
        copy,
        parse("a.json", real.replace("rm x", "true").replace("mail", "true").as_bytes())
    );
}
