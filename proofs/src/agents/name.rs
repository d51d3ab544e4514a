//! The agents that can be tested.

use serde::{Deserialize, Serialize};

use super::claude::Claude;
use super::codex::Codex;
use super::dialect::Dialect;

/// A coding agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentName {
    /// Claude Code.
    Claude,
    /// The Codex CLI.
    Codex,
}

impl AgentName {
    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Claude => &Claude,
            Self::Codex => &Codex,
        }
    }
}
