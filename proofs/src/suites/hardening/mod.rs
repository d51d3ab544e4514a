//! The kernel's remaining protections, and the executor's front door.

pub(crate) mod auth_required;
pub(crate) mod cpu_capped;
pub(crate) mod crash_leaves_nothing;
pub(crate) mod host_hidden;
pub(crate) mod input_private;
pub(crate) mod memory_capped;
pub(crate) mod namespaces_private;
pub(crate) mod no_capabilities;
pub(crate) mod no_inherited_fds;
pub(crate) mod no_new_privileges;
pub(crate) mod non_root;
pub(crate) mod protocol_strict;
mod refusals;
pub(crate) mod runs_isolated;
mod status;
pub(crate) mod syscalls_filtered;
