//! The shape of secret that a probe names.

use sandproof_secrets::shapes::{Place, Rule};

use crate::verdict::{Doubt, Known};

/// A probe is sent the rules of a place, and names one by its index.
pub(crate) fn rule(place: Place, index: usize) -> Known<&'static Rule> {
    place.rule(index).ok_or(Doubt::new("the plugin named a rule that it was not given"))
}
