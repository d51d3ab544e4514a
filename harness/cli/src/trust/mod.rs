//! The commands that sign, check, accept, compare and render attestations. None of them starts a sandbox.

pub mod accept;
pub mod diff;
mod folder;
mod git;
mod input;
pub mod keygen;
mod location;
pub mod output;
pub mod publish;
pub mod report;
pub mod sign;
mod sign_cmd;
mod signer;
mod signing_key;
pub mod verify;
mod worktree;

pub use input::open_all_authentic;
pub use output::print_decision;
pub use signer::SignArgs;
pub use signing_key::public_key;
