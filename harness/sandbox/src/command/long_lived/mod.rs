//! The user's sandboxes that are created, given commands, and destroyed.
//!
//! An error here is one line that names the option, and has the command's own words.
//!
//! The guest is sent once to each sandbox. A request is then one argument of one script, and its reply a
//! marked line among whatever else is printed. The guest keeps the deadline, and ends and reaps what its
//! plugin started.

mod call;
mod commands;
mod delivery;
mod notes;
mod provider;
mod scripts;

pub use commands::{Commands, DESTROY_WITHIN};
pub use delivery::{Answered, Guest, Parcel};
pub use provider::{Instance, Provider};
