//! The sandproof image and the runtimes that start it.
//!
//! A runtime starts and destroys sandboxes. It keeps no clock and reads no reply: that is the
//! executor's work.

mod cache;
mod child;
mod command;
mod docker;
mod embedded;
mod error;
pub mod flags;
mod gap;
mod image;
mod launch;
mod owner;
mod runtime;
mod seccomp;
mod spec;
mod tuning;
mod workspace;

pub use command::{Adapter, Command, Places, Uplink, hint, launch_mark, long_lived};
pub use docker::{Container, ContainerState, Docker, Listener};
pub use embedded::{Embedded, cgroup_version, jail_main};
pub use error::Error;
pub use gap::Gap;
pub use image::{Bundle, Image, set_small_guest};
pub use launch::HOLDS_OUTPUT_BACK;
pub use owner::{set_guardian, unique_name};
pub use runtime::{Exit, Pin, Process, Runtime, Sandbox, Signal, Verified};
pub use seccomp::seccomp_profile;
pub use spec::{Bind, Network, Scratch, Spec};
pub use tuning::{Layer, Tuning};
pub use workspace::Workspace;
