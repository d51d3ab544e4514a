//! Signed sandproof attestations, their gate and their reports.
//!
//! A [`run::Run`] becomes a [`Statement`], which is signed into an [`Envelope`]. Opening an
//! envelope with a trusted [`PublicKey`] is the only way to get an [`Attestation`]. The [`gate`]
//! judges attestations by a [`Policy`], [`accept`] brings a policy up to date with them, and
//! [`report`] renders them.
//!
//! This crate depends on no other part of sandproof, and knows proofs only by name.

#![forbid(unsafe_code)]

pub mod accept;
pub mod allow;
mod attestation;
pub mod catalogue;
pub mod date;
pub mod diff;
mod digest;
pub mod envelope;
pub mod file;
pub mod findings;
pub mod fleet;
pub mod gate;
mod json;
mod key;
pub mod policy;
pub mod quantity;
pub mod report;
pub mod run;
pub mod standards;
pub mod statement;
mod subject;
pub mod text;
pub mod vsa;
mod wire;

pub use attestation::{Attestation, Rejection};
pub use digest::{is_sha256, sha256};
pub use envelope::Envelope;
pub use key::{Algorithm, KeyError, PrivateKey, PublicKey};
pub use policy::Policy;
pub use statement::Statement;
pub use subject::{Role, Subject};

/// The manual's other name for the run.
pub mod record {
    pub use crate::run::Run;
}
