//! The sandbox to test: as it is asked for, and as it is opened.

mod args;
mod choice;

pub use args::{HOW_TO_PASS, TargetArgs};
pub use choice::{Choice, RuntimeName, binary, reference};
