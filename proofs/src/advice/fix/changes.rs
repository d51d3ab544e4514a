//! What differs between two lines. It is worked out from the lines, so no edit can go unlisted.

use serde::Serialize;

use super::mounts;
use crate::targets::lines::line::Line;
use crate::targets::lines::tables::Syntax;
use sandproof_sandbox::flags::Flag;

/// Something that `--fix` added, took out or replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// What was there. It is absent for what was added.
    pub old: Option<String>,
    /// What is there now. It is absent for what was taken out.
    pub new: Option<String>,
}

/// A variable's value may be a secret, whatever it looks like.
pub(super) fn shown(syntax: &Syntax, flag: &Flag) -> String {
    match flag.values.first().filter(|_| syntax.variables.contains(&flag.name)) {
        Some(value) => format!("{} {}", flag.name, value.split('=').next().unwrap_or_default()),
        None => flag.typed(),
    }
}

pub(super) fn between(syntax: &Syntax, old: &Line, new: &Line) -> Vec<Change> {
    let launcher = new.launcher.get(old.launcher.len()..).filter(|added| !added.is_empty());
    let mut changes =
        Vec::from_iter(launcher.map(|words| Change { old: None, new: Some(words.join(" ")) }));
    let (mut added, mut removed) = (Vec::from_iter(&new.flags), Vec::new());
    for flag in &old.flags {
        match added.iter().position(|other| *other == flag) {
            Some(at) => drop(added.remove(at)),
            None => removed.push(flag),
        }
    }
    for flag in removed {
        let takes_its_place = |other: &&Flag| match mounts::point(flag) {
            Some(place) => mounts::point(other) == Some(place),
            None => other.name == flag.name,
        };
        let heir = added.iter().position(takes_its_place).map(|at| added.remove(at));
        changes.push(Change {
            old: Some(shown(syntax, flag)),
            new: heir.map(|heir| shown(syntax, heir)),
        });
    }
    changes
        .extend(added.into_iter().map(|flag| Change { old: None, new: Some(shown(syntax, flag)) }));
    changes
}
