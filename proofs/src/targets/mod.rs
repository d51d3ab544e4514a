//! The kinds of sandbox that can be tested, each of which builds the parts of a rig.

mod agent;
mod candidate;
mod collector;
mod command;
mod executor;
mod kind;
pub(crate) mod lines;
mod long_lived;
pub(crate) mod pods;
pub(crate) mod reference;
mod run_command;
mod service;
pub(crate) mod stage;
mod stand_in;

pub use candidate::Candidate;
pub(crate) use candidate::Form;
pub(crate) use kind::{Kind, Order, SeenImage};
pub use pods::Kubernetes;
pub use reference::target::{Reference, RuntimeKind};
