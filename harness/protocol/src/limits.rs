//! What one evaluation may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The largest request body.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;

/// How deep a request's arrays and objects may nest.
pub(crate) const MAX_REQUEST_DEPTH: usize = 100;

/// How many keys and values a request may hold outside its context. A usual rule has 13.
pub(crate) const MAX_REQUEST_VALUES: usize = 500_000;

/// How many bytes the rules' names may take when each is counted once for each of its steps, since
/// every proposal repeats its rule's name.
pub(crate) const MAX_REPEATED_NAMES: usize = 16 << 20;

/// How long after its deadline a workload may take to be gone.
pub const GRACE: Duration = Duration::from_secs(3);

/// The resources of one evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Wall-clock time, from when the request line is written.
    pub deadline: Duration,
    /// Bytes of memory, across all processes.
    pub memory: u64,
    /// CPU rate, in cores.
    pub cpus: f64,
    /// Processes and threads.
    pub pids: u32,
    /// Bytes in each writable path.
    pub scratch: u64,
    /// Bytes on each of stdout and stderr.
    pub output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(10),
            memory: 256 << 20,
            cpus: 1.0,
            pids: 64,
            scratch: 8 << 20,
            output: 256 << 10,
        }
    }
}
