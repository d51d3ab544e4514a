//! One change to a policy, as it is shown.

use jiff::Timestamp;
use serde::Serialize;

use crate::text::printable;

/// Why new waivers are needed, and when they end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grounds<'a> {
    /// Their `reason`.
    pub reason: &'a str,
    /// Their `expires`.
    pub expires: Timestamp,
}

/// Which way a change moves the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// It lets more pass.
    Looser,
    /// It lets less pass.
    Tighter,
    /// It lets something else pass.
    Changed,
}

/// One change to a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Which way it moves the gate.
    pub effect: Effect,
    /// What changed. It is safe to print.
    pub text: String,
    /// Whether it is made only with a reason.
    pub needs_reason: bool,
}

impl Change {
    pub(super) fn new(effect: Effect, text: &str) -> Self {
        Self { effect, text: printable(text), needs_reason: false }
    }

    pub(super) fn with_reason(text: &str) -> Self {
        Self { needs_reason: true, ..Self::new(Effect::Looser, text) }
    }
}
