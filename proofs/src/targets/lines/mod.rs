//! Command lines, as the tools that start sandboxes read them.

pub(crate) mod launchers;
pub(crate) mod line;
pub(crate) mod named_files;
mod pulling;
pub(crate) mod tables;
pub(crate) mod typed;
