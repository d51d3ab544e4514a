//! Numbers in flags, which a cure may lower and never raise.

use crate::words::with_unit;

/// A number with a binary unit, as Docker and mount read it. `None` for "no limit", or for no number.
fn amount(text: &str) -> Option<f64> {
    with_unit(text, 1024.0).filter(|amount| *amount > 0.0)
}

/// `old` if it is within `most`. In `nofile=SOFT:HARD` each part is lowered by itself.
pub(super) fn lower(old: &str, most: &str) -> String {
    if let (Some((name, old)), Some((_, most))) = (old.split_once('='), most.split_once('=')) {
        let parts = old.split(':').zip(most.split(':')).map(|(old, most)| lower(old, most));
        return format!("{name}={}", Vec::from_iter(parts).join(":"));
    }
    let is_within = amount(old).zip(amount(most)).is_some_and(|(old, most)| old <= most);
    if is_within { old } else { most }.into()
}
