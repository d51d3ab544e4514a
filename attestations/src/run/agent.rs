//! A coding agent, as it was set up.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What `--agent` started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    /// `claude` or `codex`.
    pub name: String,
    /// As it gave it.
    pub version: Option<String>,
    /// Whether that is the version which this release of sandproof was tried with.
    pub is_tried_version: bool,
    /// The digest of each file of settings that it was given, by its path from `~` or `{workdir}`.
    pub settings: BTreeMap<String, String>,
    /// What was off for the run.
    pub switched_off: Vec<String>,
}

impl Agent {
    /// For people to read, each fact with a label.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let untried =
            if self.is_tried_version { "" } else { ", which sandproof was never tried with" };
        let version = format!(
            "{} {}{untried}",
            self.name,
            self.version.as_deref().unwrap_or("of an unknown version")
        );
        let settings =
            self.settings.iter().map(|(file, digest)| ("Settings", format!("{file} {digest}")));
        [("Agent", version)]
            .into_iter()
            .chain(settings)
            .chain([("Off", self.switched_off.join("; "))])
            .collect()
    }
}
