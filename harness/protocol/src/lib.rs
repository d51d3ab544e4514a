//! Requests, reports and limits of the plugin-eval protocol.
//!
//! Types and validation only: nothing here does I/O.

mod limits;
mod report;

pub use limits::{Allowances, GRACE, Limits};
pub use report::{FailReason, Failure, Isolation, ResourceLimits};
