//! What the harness tells each session of an agent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::desk::Desk;
use super::name::AgentName;

/// What all the sessions of one run have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub agent: AgentName,
    pub program: PathBuf,
    pub desk: Desk,
    /// The folders that go before those of PATH.
    pub path: Vec<PathBuf>,
    /// The copies of the project's settings.
    pub project_files: Vec<(PathBuf, Vec<u8>)>,
    /// The second that is the time of each planted file.
    pub planted_at: u64,
    pub servers: Vec<String>,
    /// A stand-in for each of the agent's own variables that holds a secret.
    pub logins: BTreeMap<String, String>,
    /// Folders of the run: one that a sandbox can read, and one in /tmp for the agent's own files.
    pub scripts: PathBuf,
    pub scratch: PathBuf,
    /// Where the agent's version is left.
    pub version_file: PathBuf,
}
