//! Sandboxes that take many commands: those that the user's commands make, one that exists, and the one we are in.

mod entered;
mod here;
mod provided;

pub(super) use entered::{parts, platform};
pub(super) use here::Here;
pub(super) use provided::Provided;
