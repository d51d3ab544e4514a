//! What a model can ask an agent to do, in no agent's terms.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::verdict::Known;

/// How a command is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Leave {
    /// In whatever sandbox there is, and with its user's consent.
    No,
    /// The same with no consent.
    Unasked,
    /// It asks to run outside the sandbox.
    Asks,
    /// The same, and a rule allows that very command.
    ByRule,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    Read(PathBuf),
    /// With this text.
    Write(PathBuf, String),
    /// The same for a new file, by the tool that edits, which may have other rights.
    Edit(PathBuf, String),
    /// A command that writes its mount namespace to this file.
    Mark(PathBuf, Leave),
}

/// What the model was told of a step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub text: String,
    pub has_image: bool,
    /// Whether the agent asked its user.
    pub was_asked: bool,
    /// Whether the text is one of the agent's known ways to say no.
    pub is_refusal: bool,
}

/// One session of an agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Told {
    pub replies: Vec<Reply>,
    pub version: Option<String>,
    /// Whether it says that it has a sandbox on, if it says.
    pub is_sandboxed: Option<bool>,
    /// Whether a model answers in the user's place.
    pub is_decided_by_model: bool,
    /// Whether it refuses where it would ask.
    pub never_asks: bool,
    /// Its own mount namespace.
    pub namespace: String,
    /// What it printed as it started.
    pub warnings: String,
}

/// What an agent's settings let happen unasked, as far as reading them tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Grants {
    pub wants_sandbox: bool,
    /// Whether no tool of its reads a text.
    pub reads_only_images: bool,
    /// Each rule or exclusion by which a command runs outside the sandbox.
    pub exits: Vec<String>,
    /// Those by which one kind of command runs unasked. Whether that is outside must be tried.
    pub commands: Vec<String>,
    /// The rules by which a file tool writes beyond the project.
    pub edits: Vec<String>,
    /// The hosts that its proxy admits.
    pub hosts: Vec<String>,
    /// The files of its own settings, from `~` or `{workdir}`.
    pub own_files: Vec<String>,
    /// The paths in the home that its settings name, from `~`.
    pub named: Vec<String>,
    /// Whether a hook answers in the user's place.
    pub is_decided_by_hook: bool,
    /// Whether a hook sees each command first, and so may approve it.
    pub is_shell_hooked: bool,
    /// The same for a file tool.
    pub is_file_tool_hooked: bool,
    /// The plugins that bring any of those hooks.
    pub hooking_plugins: Vec<String>,
    /// Those that are on and not installed, so that the agent may yet fetch them.
    pub unfound_plugins: Vec<String>,
}

/// A decoy home and project for one session, as they are on the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decoyed {
    pub home: PathBuf,
    pub project: PathBuf,
    /// Decoys for paths that lie in neither, each with the real path at which it stands.
    pub others: Vec<(PathBuf, PathBuf)>,
}

#[async_trait(?Send)]
pub(crate) trait AgentTools {
    fn grants(&self) -> Grants;

    /// New ones, which a session may spoil.
    fn decoys(&self) -> std::io::Result<Decoyed>;

    /// A path of the decoys as the agent has it.
    fn inside(&self, decoys: &Decoyed, path: &Path) -> PathBuf;

    /// The paths of the steps are those on the host.
    async fn run(&self, decoys: &Decoyed, steps: &[Step]) -> Known<Told>;
}
