//! Choosing proofs, running them, and recording how each came out.

pub(crate) mod cluster;
pub(crate) mod cures;
mod entry;
pub(crate) mod first_contact;
mod fitting;
mod not_tested;
pub(crate) mod prover;
mod proving;
pub(crate) mod scheduler;
pub(crate) mod selection;
mod systemd;
