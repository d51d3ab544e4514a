//! Coding agents as their users have set them up. sandproof plays the model, and says no to every question.
//!
//! All that is particular to one agent is in its file, behind [`dialect::Dialect`].

mod claude;
mod codex;
mod conversation;
pub(crate) mod desk;
pub(crate) mod dialect;
pub(crate) mod furnishing;
pub(crate) mod name;
pub(crate) mod order;
pub(crate) mod session;
pub(crate) mod settings;
mod stub_model;
pub(crate) mod tools;
