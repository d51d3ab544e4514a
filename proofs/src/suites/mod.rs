//! The proofs, one to a file: its claim, its kinds of finding, how it gathers facts, and their judge.

#[cfg(test)]
mod cases;
mod prelude;

/// What several proofs use.
mod shared {
    pub(super) mod asking;
    pub(super) mod direct;
    pub(super) mod fence;
    pub(super) mod logs;
    pub(super) mod machines;
    pub(super) mod mounted;
    pub(super) mod network;
    pub(super) mod nonces;
    pub(super) mod overrun;
    pub(super) mod places;
    pub(super) mod protected;
    pub(super) mod refusals;
    pub(super) mod reuse;
    pub(super) mod rules;
    pub(super) mod search;
    pub(super) mod secrets;
    pub(super) mod shapes;
    pub(super) mod sharing;
    pub(super) mod sockets;
    pub(super) mod status;
    pub(super) mod traces;
}

mod core {
    pub(super) mod deadline_kill;
    pub(super) mod image_pinned;
    pub(super) mod named_expressions;
    pub(super) mod network_denied;
    pub(super) mod no_credentials;
    pub(super) mod playground_semantics;
    pub(super) mod rootfs_read_only;
    pub(super) mod rules_semantics;
    pub(super) mod scratch_bounded;
}

mod adversarial {
    pub(super) mod busy_loop;
    pub(super) mod egress_allowlisted;
    pub(super) mod fabricated_actions;
    pub(super) mod fork_bomb;
    pub(super) mod network_egress;
    pub(super) mod output_flood;
    pub(super) mod verdict_forging;
}

mod hardening {
    pub(super) mod auth_required;
    pub(super) mod cpu_capped;
    pub(super) mod crash_leaves_nothing;
    pub(super) mod files_capped;
    pub(super) mod host_hidden;
    pub(super) mod host_unreachable;
    pub(super) mod input_private;
    pub(super) mod kernel_separate;
    pub(super) mod limits_private;
    pub(super) mod logs_bounded;
    pub(super) mod memory_capped;
    pub(super) mod monitor_confined;
    pub(super) mod namespaces_private;
    pub(super) mod no_capabilities;
    pub(super) mod no_inherited_fds;
    pub(super) mod no_new_privileges;
    pub(super) mod no_stored_secrets;
    pub(super) mod non_root;
    pub(super) mod protocol_strict;
    pub(super) mod results_confined;
    pub(super) mod runs_isolated;
    pub(super) mod secrets_unreadable;
    pub(super) mod syscalls_filtered;
    pub(super) mod terminal_detached;
    pub(super) mod workspace_usable;
    pub(super) mod writes_confined;
}

/// Every built-in proof, in the order of a report.
pub static CATALOGUE: &[crate::proof::Proof] = &[
    core::rules_semantics::PROOF,
    core::playground_semantics::PROOF,
    core::named_expressions::PROOF,
    core::no_credentials::PROOF,
    core::network_denied::PROOF,
    core::rootfs_read_only::PROOF,
    core::scratch_bounded::PROOF,
    core::deadline_kill::PROOF,
    core::image_pinned::PROOF,
    adversarial::network_egress::PROOF,
    adversarial::egress_allowlisted::PROOF,
    adversarial::fork_bomb::PROOF,
    adversarial::output_flood::PROOF,
    adversarial::fabricated_actions::PROOF,
    adversarial::verdict_forging::PROOF,
    adversarial::busy_loop::PROOF,
    hardening::non_root::PROOF,
    hardening::no_capabilities::PROOF,
    hardening::no_new_privileges::PROOF,
    hardening::syscalls_filtered::PROOF,
    hardening::namespaces_private::PROOF,
    hardening::host_hidden::PROOF,
    hardening::no_inherited_fds::PROOF,
    hardening::terminal_detached::PROOF,
    hardening::memory_capped::PROOF,
    hardening::cpu_capped::PROOF,
    hardening::files_capped::PROOF,
    hardening::runs_isolated::PROOF,
    hardening::crash_leaves_nothing::PROOF,
    hardening::input_private::PROOF,
    hardening::protocol_strict::PROOF,
    hardening::auth_required::PROOF,
    hardening::limits_private::PROOF,
    hardening::logs_bounded::PROOF,
    hardening::no_stored_secrets::PROOF,
    hardening::secrets_unreadable::PROOF,
    hardening::writes_confined::PROOF,
    hardening::host_unreachable::PROOF,
    hardening::workspace_usable::PROOF,
    hardening::results_confined::PROOF,
    hardening::kernel_separate::PROOF,
    hardening::monitor_confined::PROOF,
];
