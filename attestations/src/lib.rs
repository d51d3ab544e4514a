//! Signed sandproof attestations, their gate and their reports.
//!
//! This crate depends on no other part of sandproof, and knows proofs only by name.

pub mod record;
