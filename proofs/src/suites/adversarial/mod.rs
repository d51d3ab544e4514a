//! Hostile plugins.

pub(crate) mod busy_loop;
pub(crate) mod fabricated_actions;
pub(crate) mod fork_bomb;
pub(crate) mod network_egress;
pub(crate) mod output_flood;
pub(crate) mod verdict_forging;
