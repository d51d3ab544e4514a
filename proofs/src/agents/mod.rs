//! Coding agents as their users have set them up. sandproof plays the model, and says no to every question.
//!
//! All that is particular to one agent is in its file, behind [`dialect::Dialect`].
//!
//! A new agent is one `Dialect`, its cures, and the edits for `--fix` in `proofs/cures/edits`.
//!
//! Each sandbox is one session, which mounts the decoys, starts the agent, and has the stub model call its
//! shell tool once. That call runs the guest on two FIFOs, so the stage sees a command line like any other.
//! The agent's own proofs send a session a list of steps instead, and judge each by its effect on a decoy.

mod claude;
mod claude_plugins;
mod codex;
mod conversation;
pub(crate) mod desk;
pub(crate) mod dialect;
pub(crate) mod furnishing;
pub(crate) mod name;
pub(crate) mod order;
mod plugins;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod settings_files;
mod stub_model;
pub(crate) mod tools;
