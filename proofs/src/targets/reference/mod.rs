//! The reference executor, and the reference for posted source.

pub(super) mod long_lived;
pub(crate) mod python;
mod second_image;
pub(super) mod target;
