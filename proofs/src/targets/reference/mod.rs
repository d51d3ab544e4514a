//! The reference executor, and the references for posted source and for long-lived sandboxes.

pub(super) mod long_lived;
pub(crate) mod python;
mod second_image;
pub(super) mod target;
