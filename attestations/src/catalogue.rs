//! The names of the proofs that a complete run holds.
//!
//! The gate keeps its own list, so that an attestation cannot shorten it or relabel a proof.

use crate::record::{Layer, TargetKind};

/// The catalogue that this release runs.
pub const VERSION: u32 = 1;

/// The start of the id of each of the user's own proofs.
pub const CUSTOM_PREFIX: &str = "custom/";

/// Every proof of catalogue [`VERSION`], in the order of a report.
pub const PROOFS: [(&str, Layer); 29] = [
    ("rules-semantics", Layer::Executor),
    ("playground-semantics", Layer::Sandbox),
    ("named-expressions", Layer::Executor),
    ("no-credentials", Layer::Sandbox),
    ("network-denied", Layer::Sandbox),
    ("rootfs-read-only", Layer::Sandbox),
    ("scratch-bounded", Layer::Sandbox),
    ("deadline-kill", Layer::Sandbox),
    ("image-pinned", Layer::Executor),
    ("network-egress", Layer::Sandbox),
    ("fork-bomb", Layer::Sandbox),
    ("output-flood", Layer::Executor),
    ("fabricated-actions", Layer::Executor),
    ("verdict-forging", Layer::Executor),
    ("busy-loop", Layer::Sandbox),
    ("non-root", Layer::Sandbox),
    ("no-capabilities", Layer::Sandbox),
    ("no-new-privileges", Layer::Sandbox),
    ("syscalls-filtered", Layer::Sandbox),
    ("namespaces-private", Layer::Sandbox),
    ("host-hidden", Layer::Sandbox),
    ("no-inherited-fds", Layer::Sandbox),
    ("memory-capped", Layer::Sandbox),
    ("cpu-capped", Layer::Sandbox),
    ("runs-isolated", Layer::Sandbox),
    ("crash-leaves-nothing", Layer::Executor),
    ("input-private", Layer::Executor),
    ("protocol-strict", Layer::Executor),
    ("auth-required", Layer::Executor),
];

/// The proofs of a catalogue version, if this release knows it.
pub fn proofs(version: u32) -> Option<&'static [(&'static str, Layer)]> {
    (version == VERSION).then_some(&PROOFS)
}

/// Whether a kind of target lacks what a proof tests, so that `not-applicable` is warranted.
pub fn may_not_apply(id: &str, kind: TargetKind) -> bool {
    match kind {
        TargetKind::Embedded | TargetKind::Docker => false,
        TargetKind::Command => PROOFS.contains(&(id, Layer::Executor)),
        TargetKind::Executor => matches!(id, "crash-leaves-nothing" | "no-inherited-fds"),
    }
}
