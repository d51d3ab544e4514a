//! The reference executor, and the reference for posted source.

pub(super) mod python;
mod second_image;
pub(super) mod target;
