//! What a path in a target's commands held when the run began.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each by its path, from `.` or `~` if it lies there.
pub type NamedFiles = BTreeMap<String, NamedFile>;

/// A script, a file of settings or a symbolic link that a command names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NamedFile {
    /// `sha256:` of the file, with its secrets masked.
    Digest(String),
    /// Why the file has no digest.
    Unread(String),
    /// The folder to which the link leads.
    LeadsTo(String),
}

impl fmt::Display for NamedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Digest(digest) => formatter.write_str(digest),
            Self::Unread(why) => write!(formatter, "not read: {why}"),
            Self::LeadsTo(folder) => write!(formatter, "a link to {folder}"),
        }
    }
}
