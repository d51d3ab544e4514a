//! What nearly every proof needs.

pub(crate) use sandproof_attestations::run::EvidenceLevel::{Probed, Witnessed};
pub(crate) use sandproof_attestations::run::Severity::{Critical, High, Low, Medium};
pub(crate) use sandproof_attestations::run::{Layer, Unit};
pub(crate) use sandproof_plugins as plugins;
pub(crate) use serde::{Deserialize, Serialize};
pub(crate) use serde_json::{Value, json};

#[cfg(test)]
pub(crate) use super::cases::{answer, facts, no_answer, parsed, table, table_under};
pub(crate) use super::proof::{Proof, Suite, steps};
pub(crate) use crate::probe::{Answer, Reply, Seat, Sent};
pub(crate) use crate::rig::{Expected, Need, Rig, View};
pub(crate) use crate::verdict::{Control, Doubt, Fact, Fault, Known, Verdict};
pub(crate) use crate::weakening::{How, Weakening, weakening};
pub(crate) use crate::witness::host::Host;
pub(crate) use crate::witness::{Seen, Tracked};
pub(crate) use crate::words::{list, size};
