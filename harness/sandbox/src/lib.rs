//! The sandproof image and the runtimes that start it.
//!
//! A runtime starts and destroys sandboxes. It keeps no clock and reads no reply: that is the
//! executor's work.

mod runtime;
mod spec;

pub use runtime::{Exit, Pin, Process, Runtime, Sandbox, Signal, Verified};
pub use spec::{Bind, Network, Scratch, Spec};
