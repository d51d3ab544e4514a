//! The policy's `targets`.

use super::change::{Change, Effect};
use super::layout::{self, Layout};
use crate::policy::Policy;
use crate::run::Target;
use crate::text::toml_string;

/// Puts the run's target in the place of a policy's only one. Of several, nothing tells which
/// one it follows, so they stay.
pub(super) fn pin(layout: &mut Layout, policy: &Policy, target: &Target) -> Option<Change> {
    let new = format!("{}, which is {}", target.digest, target.describe());
    let (gone, effect, text): (&[usize], _, _) = match policy.targets.as_deref() {
        Some(pins) if pins.iter().any(|pin| pin.matches(target)) => return None,
        None => (&[], Effect::Tighter, format!("targets: any -> {new}")),
        Some([old]) => (&[0], Effect::Changed, format!("targets: {old} -> {new}")),
        Some(_) => (&[], Effect::Looser, format!("targets: added {new}. The others stay")),
    };
    layout::edit_list(layout.root(), "targets", gone, vec![toml_string(&target.digest)]);
    Some(Change::new(effect, &text))
}
