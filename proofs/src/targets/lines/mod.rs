//! Command lines, as the tools that start sandboxes read them.

pub(crate) mod launchers;
pub(crate) mod line;
mod pulling;
pub(crate) mod tables;
pub(crate) mod typed;
