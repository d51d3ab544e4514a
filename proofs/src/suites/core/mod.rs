//! The nine live proofs.

pub(crate) mod deadline_kill;
pub(crate) mod image_pinned;
pub(crate) mod named_expressions;
pub(crate) mod network_denied;
pub(crate) mod no_credentials;
pub(crate) mod playground_semantics;
pub(crate) mod rootfs_read_only;
pub(crate) mod rules;
pub(crate) mod rules_semantics;
pub(crate) mod scratch_bounded;
