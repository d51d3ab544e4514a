//! What of the host two runs had mounted. A finding or an allowance names only the place inside.

use std::collections::BTreeMap;
use std::path::Path;

use super::change::Effect::{Better, Neutral, Worse};
use super::change::{Change, Effect};
use crate::run::{HostMount, Proof};

pub(super) fn compare(old: &Proof, new: &Proof, changes: &mut Vec<Change>) {
    let (Some(before), Some(after)) = (&old.mounts, &new.mounts) else { return };
    let mut pairs = BTreeMap::<&str, [Option<&HostMount>; 2]>::new();
    for (side, mounts) in [before, after].into_iter().enumerate() {
        mounts.iter().for_each(|mount| pairs.entry(&mount.point).or_default()[side] = Some(mount));
    }
    for (point, [was, is]) in pairs {
        let is_finding = |proof: &Proof| proof.findings.iter().any(|found| found.subject == point);
        let effect = match (was, is) {
            (Some(was), Some(is)) if (&was.source, was.writable) == (&is.source, is.writable) => {
                continue;
            }
            (Some(was), Some(is)) => of_change(was, is),
            // The finding that came or went with it says so.
            _ if is_finding(old) != is_finding(new) => continue,
            (None, _) => Worse,
            (_, None) => Better,
        };
        let [was, is] = [was, is].map(|mount| mount.map(describe));
        changes.push(Change::new(effect, "mount", &new.id, was, is).at(point));
    }
}

/// Another source is worse, unless it is known to show less.
fn of_change(old: &HostMount, new: &HostMount) -> Effect {
    match (&old.source, &new.source) {
        _ if new.writable && !old.writable => Worse,
        (Some(was), Some(is)) if Path::new(is).starts_with(was) => Better,
        _ if new.empty => {
            if old.empty {
                Neutral
            } else {
                Better
            }
        }
        (None, None) => Better,
        _ => Worse,
    }
}

fn describe(mount: &HostMount) -> String {
    let source = mount.source.as_deref().unwrap_or("something made during the run");
    let (empty, mode) = (
        if mount.empty { "empty, " } else { "" },
        if mount.writable { "writable" } else { "read-only" },
    );
    format!("{source} ({empty}{mode})")
}
