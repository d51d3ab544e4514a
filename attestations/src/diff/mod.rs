//! What is new, gone or changed from one run to another, of the same target or not.

mod change;
mod files;
mod mounts;
mod nodes;
mod proofs;
mod terms;
mod words;

pub use change::{Change, Effect};
pub use words::Words;

use crate::fleet::Overview;
use crate::run::Run;

/// The differences between two runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    /// Each of them, the worst first.
    pub changes: Vec<Change>,
}

impl Diff {
    /// Compares two runs. The caller has checked that they are authentic.
    pub fn between(old: &Run, new: &Run) -> Self {
        Self::between_all(&[old], &[new])
    }

    /// As [`Self::between`], where either side may be the runs of all the nodes of a fleet.
    pub fn between_all(old: &[&Run], new: &[&Run]) -> Self {
        let mut changes = Vec::new();
        if let ([old], [new]) = (old, new)
            && old.fleet.is_none()
            && new.fleet.is_none()
        {
            terms::compare(old, new, &mut changes);
            proofs::compare(old, new, &mut changes);
        } else if let [Some(before), Some(after)] = [old, new].map(|it| Overview::of(it.to_vec())) {
            terms::compare(&before.whole, &after.whole, &mut changes);
            nodes::compare(old, &before, new, &mut changes);
        }
        changes.sort_by_key(|change| change.effect);
        Self { changes }
    }

    /// The worst effect of any change, or [`Effect::Neutral`] if there is none.
    pub fn effect(&self) -> Effect {
        self.changes.first().map_or(Effect::Neutral, |change| change.effect)
    }

    /// The changes of each effect that occurs.
    pub fn groups(&self) -> impl Iterator<Item = (Effect, &[Change])> {
        self.changes.chunk_by(|a, b| a.effect == b.effect).map(|group| (group[0].effect, group))
    }

    /// The result in a line: `WORSE: 2 worse, 1 better`.
    pub fn headline(&self) -> String {
        let verdict = match self.effect() {
            _ if self.changes.is_empty() => return "NO WORSE: nothing changed".into(),
            effect if effect.is_regression() => "WORSE",
            _ => "NO WORSE",
        };
        let counts = self.groups().map(|(effect, group)| match effect {
            Effect::Neutral => format!("{} other", group.len()),
            _ => format!("{} {}", group.len(), effect.heading().to_lowercase()),
        });
        format!("{verdict}: {}", counts.collect::<Vec<_>>().join(", "))
    }
}
