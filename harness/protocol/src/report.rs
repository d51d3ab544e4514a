//! What an executor answers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::reply::Answer;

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
                        let (names, proposals) = matches.into_json();
                        (names, None, proposals)
                    }
                    Answer::Computed(result) => (result, None, json!([])),
                    Answer::Error(error) => (Value::Null, Some(error), json!([])),
                };
                let mut report = json!({
                    "overall": "pass",
                    "evaluation_ok": error.is_none(),
                    "result": null,
                    "evaluation_error": error,
                    "proposals": null,
                    "sandbox_image_ref": provenance.image_ref,
                    "sandbox_image_digest": provenance.image_digest,
                    "isolation": provenance.isolation,
                });
                // `json!` would copy them.
                (report["result"], report["proposals"]) = (result, proposals);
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

impl Isolation {
    /// That of a sandbox which a command line or a manifest protects. We applied nothing, so we claim nothing.
    pub const UNCLAIMED: Self = Self {
        network_disabled: false,
        read_only_rootfs: false,
        non_root: false,
        capabilities_dropped: false,
        no_new_privileges: false,
        input_mount_read_only: true,
        docker_socket_exposed: false,
        resource_limits: ResourceLimits {
            memory_mb: None,
            cpus: None,
            pids_limit: None,
            wall_clock_ms: None,
        },
    };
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
