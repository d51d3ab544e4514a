//! What an executor answers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Answer;

/// The result of one request.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// A complete, well-formed round trip, even if the expression had an error.
    Pass(Answer, Provenance),
    /// Anything else, with the sandbox if one was started.
    Fail(Failure, Option<Remains>),
}

/// Where a passing answer was computed, as the supervisor knows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// The image that was asked for.
    pub image_ref: String,
    /// The digest that it was checked against.
    pub image_digest: String,
    /// What was applied to the sandbox.
    pub isolation: Isolation,
    /// For a playground request, the time in RFC 3339.
    pub evaluated_at: Option<String>,
}

/// What became of a failed sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remains {
    /// Its name.
    pub name: String,
    /// Whether it is known to be gone.
    pub removed: bool,
}

impl Report {
    /// The report as the protocol spells it.
    pub fn into_json(self, duration_ms: u64) -> Value {
        let mut report = match self {
            Self::Pass(answer, provenance) => {
                let (result, error, proposals) = match answer {
                    Answer::Matched(matches) => {
                        (json!(matches.names()), None, json!(matches.proposals()))
                    }
                    Answer::Computed(result) => (result, None, json!([])),
                    Answer::Error(error) => (Value::Null, Some(error), json!([])),
                };
                let mut report = json!({
                    "overall": "pass",
                    "evaluation_ok": error.is_none(),
                    "result": result,
                    "evaluation_error": error,
                    "proposals": proposals,
                    "sandbox_image_ref": provenance.image_ref,
                    "sandbox_image_digest": provenance.image_digest,
                    "isolation": provenance.isolation,
                });
                if let Some(time) = provenance.evaluated_at {
                    report["evaluated_at"] = time.into();
                }
                report
            }
            Self::Fail(failure, remains) => {
                let mut report = json!({
                    "overall": "fail",
                    "fail_reason": failure.reason,
                    "fail_detail": failure.detail,
                });
                if let Some(remains) = remains {
                    report["container_name"] = remains.name.into();
                    report["container_removed"] = remains.removed.into();
                }
                report
            }
        };
        report["duration_ms"] = duration_ms.into();
        report
    }
}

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
