//! The user's sandboxes that are created, given commands, and destroyed.
//!
//! An error here is one line that names the option, and has the command's own words.

mod call;
mod commands;
mod delivery;
mod notes;
mod provider;
mod scripts;

pub use commands::{Commands, DESTROY_WITHIN};
pub use delivery::{Answered, Guest, Parcel};
pub use provider::{Instance, Provider};
