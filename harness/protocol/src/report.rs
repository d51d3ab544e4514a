//! What an executor answers.

use serde::{Deserialize, Serialize};

/// Why an evaluation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailReason {
    /// The request has an unknown key, a wrong type or too much of something.
    ProtocolViolation,
    /// The operator has not enabled this kind of request.
    KindDisabled,
    /// An image reference came without its digest, or the other way round.
    SandboxImageNotConfigured,
    /// The image reference or digest is not well formed.
    SandboxImageRefInvalid,
    /// The image is missing, or is not the pinned one.
    ImageInspectionFailed,
    /// The supervisor's clock reached the deadline.
    SandboxTimeout,
    /// The guest ended by itself with a status other than 0.
    SandboxNonzeroExit,
    /// The kernel ended the guest for passing the memory limit.
    MemoryLimitExceeded,
    /// The guest wrote more than the output limit.
    OutputLimitExceeded,
    /// The guest's output is not exactly one reply.
    MalformedResponse,
    /// The executor or its runtime failed.
    ExecutorError,
    /// The queue is full.
    Overloaded,
    /// The matched rule names are not a list.
    ResultNotAList,
    /// A matched rule name is not a string.
    RuleNameNotAString,
    /// A matched rule name is not in the request's config.
    UnknownRule,
    /// A matched rule name is repeated.
    DuplicateRule,
}

/// A failed evaluation: the reason for programs, the detail for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    /// The `fail_reason` of the report.
    pub reason: FailReason,
    /// The `fail_detail` of the report.
    pub detail: String,
}

impl Failure {
    /// A failure with its explanation.
    pub fn new(reason: FailReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

/// The protections that a runtime applied to one sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    /// It has no network but its own loopback.
    pub network_disabled: bool,
    /// Its root is mounted read-only.
    pub read_only_rootfs: bool,
    /// It does not run as root.
    pub non_root: bool,
    /// It has no capabilities.
    pub capabilities_dropped: bool,
    /// It cannot gain privileges.
    pub no_new_privileges: bool,
    /// No writable mount carries the request, which arrives on stdin.
    pub input_mount_read_only: bool,
    /// A socket of the host is mounted in it.
    pub docker_socket_exposed: bool,
    /// Its limits.
    pub resource_limits: ResourceLimits,
}

/// The limits applied to one sandbox; `None` where there is none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceLimits {
    /// Memory, in MiB.
    pub memory_mb: Option<u64>,
    /// CPU rate, in cores.
    pub cpus: Option<f64>,
    /// Processes and threads.
    pub pids_limit: Option<u32>,
    /// The supervisor's deadline. A runtime leaves it to the executor.
    pub wall_clock_ms: Option<u64>,
}
