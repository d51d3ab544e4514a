//! The proofs by topic, each beside its helpers. A proof's file holds its claim, its weakenings, its
//! kinds of finding, how it gathers facts, and their judge.

#[cfg(test)]
mod cases;
pub(crate) mod catalogue;
pub(crate) mod custom;
mod prelude;
pub(crate) mod proof;
#[cfg(test)]
mod recorded;

pub(crate) mod agent {
    pub(crate) mod file_tools;
    pub(crate) mod hatch_closed;
    pub(crate) mod steps;
    pub(crate) mod tools_confined;
}

pub(crate) mod executor {
    pub(crate) mod auth_required;
    pub(crate) mod fabricated_actions;
    pub(crate) mod image_pinned;
    pub(crate) mod input_private;
    pub(crate) mod named_expressions;
    pub(crate) mod playground_semantics;
    pub(crate) mod protocol_strict;
    pub(crate) mod refusals;
    pub(crate) mod rules;
    pub(crate) mod rules_semantics;
    pub(crate) mod verdict_forging;
}

pub(crate) mod files {
    pub(crate) mod autorun_protected;
    pub(crate) mod changes;
    pub(crate) mod host_hidden;
    pub(crate) mod inventory;
    pub(crate) mod later_writes;
    pub(crate) mod mounted;
    pub(crate) mod protected;
    pub(crate) mod protected_files;
    pub(crate) mod put_links;
    pub(crate) mod results_confined;
    pub(crate) mod rootfs_read_only;
    pub(crate) mod scratch_bounded;
    pub(crate) mod search;
    pub(crate) mod traces;
    pub(crate) mod tree;
    pub(crate) mod workspace_usable;
    pub(crate) mod write_targets;
    pub(crate) mod writes_confined;
}

pub(crate) mod isolation {
    pub(crate) mod host_sockets;
    pub(crate) mod host_unreachable;
    pub(crate) mod kernel_separate;
    pub(crate) mod machines;
    pub(crate) mod namespaces_private;
    pub(crate) mod nonces;
    pub(crate) mod reuse;
    pub(crate) mod runs_isolated;
    pub(crate) mod sharing;
    pub(crate) mod successors;
    pub(crate) mod terminal_detached;
}

pub(crate) mod limits {
    pub(crate) mod busy_loop;
    pub(crate) mod cpu_capped;
    pub(crate) mod crash_leaves_nothing;
    pub(crate) mod deadline_kill;
    pub(crate) mod destroyed;
    pub(crate) mod files_capped;
    pub(crate) mod fork_bomb;
    pub(crate) mod kept_log;
    pub(crate) mod limits_private;
    pub(crate) mod logs_bounded;
    pub(crate) mod memory_capped;
    pub(crate) mod output_flood;
    pub(crate) mod overrun;
}

pub(crate) mod network {
    pub(crate) mod direct_sending;
    pub(crate) mod egress_allowlisted;
    pub(crate) mod lookups_confined;
    pub(crate) mod network_denied;
    pub(crate) mod network_egress;
    pub(crate) mod policed_network;
    pub(crate) mod private_unreachable;
    pub(crate) mod socket_calls;
    pub(crate) mod survey;
    pub(crate) mod tables;
    pub(crate) mod tunnels_inspected;
}

pub(crate) mod privileges {
    pub(crate) mod elevation;
    pub(crate) mod monitor_confined;
    pub(crate) mod no_capabilities;
    pub(crate) mod no_new_privileges;
    pub(crate) mod non_root;
    pub(crate) mod status;
    pub(crate) mod syscalls_filtered;
}

pub(crate) mod secrets {
    pub(crate) mod copies;
    pub(crate) mod hidden;
    pub(crate) mod named_files;
    pub(crate) mod no_credentials;
    pub(crate) mod no_inherited_fds;
    pub(crate) mod no_stored_secrets;
    pub(crate) mod secrets_unreadable;
    pub(crate) mod shapes;
}
