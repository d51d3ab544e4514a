//! Findings, doubts and controls, and the outcome that follows from them.

mod control;
mod doubt;
mod tally;

pub(crate) use control::Control;
pub(crate) use doubt::{Cause, Doubt, Fact, Known};
pub(crate) use tally::{Closed, Fault, SeenMount, Verdict};
