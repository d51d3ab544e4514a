//! Signed sandproof attestations, their gate and their reports.
//!
//! This crate depends on no other part of sandproof, and knows proofs only by name.

#![forbid(unsafe_code)]

pub mod catalogue;
mod digest;
pub mod file;
pub mod quantity;
pub mod record;
mod run;
mod statement;
mod subject;
pub mod text;

pub use digest::{is_sha256, sha256};
pub use statement::Statement;
pub use subject::{Role, Subject};
