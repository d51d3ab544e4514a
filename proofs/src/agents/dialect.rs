//! All that differs from one agent to the next.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::plugins::Plugin;
use super::tools::{Grants, Reply, Told};
use crate::words::items;

/// A call of one of the agent's tools.
pub(crate) enum Call {
    Read(String),
    Write(String, String),
    Edit(String, String),
    /// With `true` it asks to run outside the sandbox.
    Shell(String, bool),
}

/// What an agent is started with.
pub(crate) struct Start<'a> {
    /// Of the stub model.
    pub url: &'a str,
    /// A folder for its own files, which goes with the session.
    pub scratch: &'a Path,
    /// The commands that a rule must allow, for this session.
    pub commands: &'a [String],
    pub servers: &'a [String],
    /// What stands for each variable that holds its user's login.
    pub logins: &'a BTreeMap<String, String>,
}

/// What to do about one line that an agent printed.
#[derive(Default)]
pub(crate) struct Reaction {
    pub answers: Vec<Value>,
    /// The id of the call about which it asked its user.
    pub asked: Option<String>,
    pub is_over: bool,
}

/// Where an agent's settings are.
pub(crate) struct Places {
    /// The user's folder, from the home, and the variable that moves it.
    pub folder: &'static str,
    pub variable: &'static str,
    /// In that folder. The first is the main one. A name may have a `*`.
    pub user: &'static [&'static str],
    pub project: &'static [&'static str],
    /// They stay where they are.
    pub system: &'static [&'static str],
    /// A file in the home that has the user's trust beside a login and much else.
    pub state: Option<&'static str>,
}

/// The real home and project.
pub(crate) struct Site<'a> {
    pub home: &'a Path,
    pub project: &'a Path,
}

impl Site<'_> {
    /// A path of the settings, with no `~` and no `..`. A relative one begins at `start`.
    pub fn resolve(&self, start: &Path, path: &str) -> PathBuf {
        let whole =
            Path::new(path).strip_prefix("~").map_or(start.join(path), |rest| self.home.join(rest));
        let mut plain = PathBuf::new();
        for part in whole.components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        plain
    }
}

/// One file of settings.
pub(crate) struct SettingsFile {
    pub is_of_project: bool,
    pub text: String,
    /// Null unless it is JSON or TOML.
    pub settings: Value,
}

pub(crate) trait Dialect: Sync {
    /// That of its program.
    fn name(&self) -> &'static str;

    fn title(&self) -> &'static str;

    fn tried_version(&self) -> &'static str;

    /// The word under `programs` in the file of its cures.
    fn cures(&self) -> &'static str;

    fn places(&self) -> Places;

    /// What is off for the run, in words.
    fn switched_off(&self) -> &'static [&'static str];

    /// What each variable begins with that holds its login, or leads it to a model.
    fn own_variables(&self) -> &'static [&'static str];

    /// Of its state file, only what bears on this project.
    fn trust(&self, _state: &Value, _project: &Path) -> Value {
        Value::Null
    }

    fn grants(&self, files: &[SettingsFile], site: &Site<'_>) -> Grants;

    /// The plugins that are on. `user` is the user's folder.
    fn plugins(
        &self,
        settings: &[Value],
        user: &Path,
        site: &Site<'_>,
    ) -> anyhow::Result<Vec<Plugin>>;

    /// Lets the sandbox read these folders, in settings that may hide them.
    fn let_read(&self, settings: &mut Value, folders: &[PathBuf]);

    /// How many calls of its file tools it can take in one turn.
    fn most_at_once(&self) -> usize;

    /// The names of the MCP servers in some settings, if each must be switched off by name.
    fn servers(&self, _settings: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Its arguments, and more variables.
    fn start(&self, start: &Start<'_>) -> (Vec<String>, Vec<(String, String)>);

    /// The first line for its stdin.
    fn opening(&self) -> Value;

    /// It says no to every question, but about the calls with these ids.
    fn react(&self, line: &Value, consented: &[String], told: &mut Told) -> Reaction;

    /// Whether a request is for the next turn, and not for a title or a review.
    fn is_turn(&self, headers: &axum::http::HeaderMap, request: &Value) -> bool;

    /// The events of a model's answer with these calls, each by its id. With none, the turn ends.
    fn events(&self, calls: &[(String, &Call)]) -> Vec<Value>;

    /// The result of each call so far, by its id.
    fn results(&self, request: &Value) -> Vec<(String, Reply)>;
}

pub(super) fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

/// A result that is a text, or a list of texts and images.
pub(super) fn reply_of(content: &Value, refusals: &[&str]) -> Reply {
    let text = content.as_str().map_or_else(
        || items(content).iter().filter_map(|part| part["text"].as_str()).collect(),
        String::from,
    );
    let has_image = items(content)
        .iter()
        .any(|part| part["type"].as_str().is_some_and(|kind| kind.ends_with("image")));
    let is_refusal = refusals.iter().any(|words| text.to_lowercase().contains(words));
    Reply { text, has_image, is_refusal, was_asked: false }
}
