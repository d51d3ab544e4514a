//! One difference between two runs.

use serde::Serialize;

use super::words::{self, Words};
use crate::fleet::fold::counted;
use crate::run::plain::display_as_serialized;
use crate::text::{excerpt, printable};

/// What a change means. Sorting puts the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// A fault is new, or the terms are looser.
    Worse,
    /// The old run measured it, and the new one does not.
    Unmeasured,
    /// A fault is gone, or the terms are tighter.
    Better,
    /// Neither, as far as the two runs show.
    Neutral,
}

display_as_serialized!(Effect);

impl Effect {
    /// Whether it is worse, or no longer measured.
    pub fn is_regression(self) -> bool {
        matches!(self, Self::Worse | Self::Unmeasured)
    }

    /// The heading of a list of such changes.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Worse => "Worse",
            Self::Unmeasured => "No longer measured",
            Self::Better => "Better",
            Self::Neutral => "Other changes",
        }
    }
}

/// Something that is new, gone or changed. Its texts may have been chosen by a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// What it means.
    pub effect: Effect,
    /// `finding`, `doubt`, `proof`, `mount`, `file`, `limit`, `allowance`, `protection` or `run`.
    pub kind: &'static str,
    /// The finding's or the proof's id, the file's path, or the name of the setting.
    pub id: String,
    /// A finding's subject, or the entry of a list.
    pub subject: Option<String>,
    /// What the old run had. It is absent for what is new.
    pub old: Option<String>,
    /// What the new run has. It is absent for what is gone.
    pub new: Option<String>,
    /// For a command line that both runs have, which of its words stay, go and come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<Words>,
    /// In a fleet, the nodes on which it changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

impl Change {
    pub(super) fn new(
        effect: Effect,
        kind: &'static str,
        id: &str,
        old: Option<String>,
        new: Option<String>,
    ) -> Self {
        let (words, nodes) = (Vec::new(), Vec::new());
        Self { effect, kind, id: id.into(), subject: None, old, new, words, nodes }
    }

    pub(super) fn word_by_word(self) -> Self {
        let lines = self.old.as_ref().zip(self.new.as_ref());
        Self { words: lines.map_or_else(Vec::new, |(old, new)| words::compare(old, new)), ..self }
    }

    pub(super) fn on(self, nodes: &[&str]) -> Self {
        Self { nodes: nodes.iter().map(ToString::to_string).collect(), ..self }
    }

    pub(super) fn at(self, subject: &str) -> Self {
        Self { subject: Some(subject.into()).filter(|_| !subject.is_empty()), ..self }
    }

    /// One printable line. `name` marks up an id, a subject or a command line, and `prose` any other text of a run.
    pub fn describe(
        &self,
        name: impl Fn(&str) -> String,
        prose: impl Fn(&str) -> String,
    ) -> String {
        // Two command lines may differ only at their ends.
        let whole = if self.kind == "run" { printable } else { excerpt };
        let [old, new] = [&self.old, &self.new].map(|it| it.as_deref().map(|it| prose(&whole(it))));
        let mut what = format!("{} {}", self.kind, name(&excerpt(&self.id)));
        what.extend(self.subject.iter().map(|it| format!(" at {}", name(&excerpt(it)))));
        if !self.nodes.is_empty() {
            what += &format!(" on {}", prose(&counted(&self.nodes, "nodes")));
        }
        match (old, new) {
            _ if !self.words.is_empty() => {
                format!("changed {what}: {}", name(&printable(&words::marked(&self.words))))
            }
            (Some(old), Some(new)) => format!("changed {what}: was {old}; now {new}"),
            (None, new) => format!("new {what}: {}", new.unwrap_or_default()),
            (Some(old), None) => format!("gone {what}: was {old}"),
        }
    }
}
