//! The files that two runs' commands named. What a change in one does shows in the proofs.

use std::collections::BTreeSet;

use super::change::Change;
use super::change::Effect::{Neutral, Unmeasured};
use crate::run::{NamedFile, Target};

pub(super) fn compare(old: &Target, new: &Target, changes: &mut Vec<Change>) {
    let (Some(before), Some(after)) = (&old.files, &new.files) else { return };
    for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let (was, is) = (before.get(path), after.get(path));
        let effect = match (was, is) {
            _ if was == is => continue,
            (Some(NamedFile::Digest(_)), Some(NamedFile::Unread(_))) => Unmeasured,
            _ => Neutral,
        };
        let [was, is] = [was, is].map(|file| file.map(NamedFile::to_string));
        changes.push(Change::new(effect, "file", path, was, is));
    }
}
