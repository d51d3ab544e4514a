//! The kinds of sandbox that can be tested, each of which builds the parts of a rig.

mod agent;
mod candidate;
mod collector;
mod command;
mod executor;
mod kind;
mod kubernetes;
mod pod;
mod python;
mod reference;
mod run_command;
mod second_image;
mod service;
pub(crate) mod stage;
mod stand_in;
pub(crate) mod weakening;

pub use candidate::Candidate;
pub(crate) use candidate::Form;
pub(crate) use kind::{Kind, Order, Sighting};
pub use kubernetes::Kubernetes;
pub(crate) use kubernetes::Reached;
pub(crate) use pod::OnNode;
pub use reference::{Reference, RuntimeKind};
