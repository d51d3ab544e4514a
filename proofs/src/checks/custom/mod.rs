//! The user's own proofs: a plugin, and a manifest that says what its report must be.

mod manifest;
mod trial;

pub use manifest::CustomProof;
