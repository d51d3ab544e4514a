//! Why a request has no answer.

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
    /// The queue, or the server's memory, is full.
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

pub(crate) fn violation(detail: impl ToString) -> Failure {
    Failure::new(FailReason::ProtocolViolation, detail.to_string())
}
