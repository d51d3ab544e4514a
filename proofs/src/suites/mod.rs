//! The proofs, one to a file: claim, plugin, control, judgement and cure.

pub(crate) mod adversarial;
pub(crate) mod core;
pub(crate) mod hardening;

/// What nearly every proof needs.
mod prelude {
    pub(crate) use sandproof_attestations::record::{Layer, Unit};
    pub(crate) use sandproof_plugins as plugins;
    pub(crate) use serde::Deserialize;
    pub(crate) use serde_json::{Value, json};

    pub(crate) use crate::client::{Reply, Sent};
    pub(crate) use crate::cure::Cure;
    #[cfg(test)]
    pub(crate) use crate::finding::outcome;
    pub(crate) use crate::finding::{Finding, Judged, list, size};
    pub(crate) use crate::lab::Lab;
    pub(crate) use crate::probe::ECHOED;
    pub(crate) use crate::proof::{Proof, Suite};
    #[cfg(test)]
    pub(crate) use sandproof_attestations::record::Outcome::{Broken, Held, Inconclusive};
}
