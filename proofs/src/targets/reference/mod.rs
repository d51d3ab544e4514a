//! The reference executor, and the reference for posted source.

pub(crate) mod python;
mod second_image;
pub(super) mod target;
