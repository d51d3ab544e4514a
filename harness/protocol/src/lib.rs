//! Requests, reports and limits of the plugin-eval protocol.
//!
//! Types and validation only: nothing here does I/O.

#![forbid(unsafe_code)]

mod authority;
mod json;
mod limits;
mod reply;
mod report;
mod request;

pub use authority::{Matches, Proposal};
pub use json::read_json;
pub use limits::{Allowances, GRACE, Limits};
pub use reply::Answer;
pub use report::{FailReason, Failure, Isolation, Provenance, Remains, Report, ResourceLimits};
pub use request::{Kind, MAX_REQUEST_BYTES, MAX_REQUEST_DEPTH, Request};

/// At most `limit` characters of untrusted text, for a message.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
