//! One list of allowed system calls, as a filter for the embedded runtime and a profile for engines.

mod allowed;
mod filter;
mod profile;

pub(crate) use filter::{is_usual, program};
pub use profile::seccomp_profile;
pub(crate) use profile::{profile_file, profile_with};
