//! The end of a child process.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A status as a shell would give it.
pub(crate) fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
