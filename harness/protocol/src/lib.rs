//! Requests, reports and limits of the plugin-eval protocol.
//!
//! Types and validation only: nothing here does I/O.

#![forbid(unsafe_code)]

mod authority;
mod body;
pub mod calls;
pub mod copies;
mod excerpt;
mod failure;
mod json;
mod limits;
pub mod packed;
pub mod paths;
pub mod pod;
mod reply;
mod report;
mod request;

pub use authority::{Matches, Proposal};
pub use body::Body;
pub use excerpt::excerpt;
pub use failure::{FailReason, Failure};
pub use json::read_json;
pub use limits::{GRACE, Limits, MAX_REQUEST_BYTES};
pub use reply::Answer;
pub use report::{Isolation, Provenance, Remains, Report, ResourceLimits};
pub use request::{ASKS_FOR_CONTAINER, Kind, Request};

/// The guest's argument with which it prints [`ANNOUNCEMENT`] before its ready mark, so that others may print first.
pub const ANNOUNCE: &str = "--announce";
/// In its place, for a launcher that returns output only at exit: nobody waits for the ready mark.
pub const UNHEARD: &str = "--unheard";
/// No text has it.
pub const ANNOUNCEMENT: &[u8] = b"\0sandproof\0";
