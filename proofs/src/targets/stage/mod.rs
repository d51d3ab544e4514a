//! The reference executor in a process of its own, where the proofs can reach it as users do.
//!
//! Being a separate process, a stage can be started with decoys, measured and killed.

mod furnished;
mod host;
mod launcher;
mod listening;
mod plan;

pub(crate) use host::serve_plan;
pub use launcher::STAGE_ARGUMENT;
pub(crate) use listening::{hearing, listen};
pub(crate) use plan::{Backend, Plan};
