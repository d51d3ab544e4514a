//! Sandboxes and executors with one protection off, against which each proof is shown to break.
//!
//! Each proof lists its own. They are altered settings, or wrappers round the real thing, and
//! `serve` has no way to reach them. What is mounted or leaked is always a decoy.

pub(crate) mod agent_sandbox;
pub(crate) mod agent_tools;
mod executors;
mod how;
pub(crate) mod made_up;
mod proxy;
mod runtimes;
mod service;

pub(crate) use executors::Flaw;
pub use how::Weakening;
pub(crate) use how::{HIDDEN, How, Oversight, StandIn, weakening};
pub(crate) use proxy::{Leak, Proxy};
pub(crate) use runtimes::{Lapse, Neglected};
pub(crate) use service::Service;
