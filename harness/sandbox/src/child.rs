//! Child processes, none of which gets our secrets.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

const SECRETS: [&str; 2] = ["SANDPROOF_TOKEN", "SANDPROOF_SIGNING_KEY"];

/// A command with this process's environment, less the executor's token and the signing key.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in SECRETS {
        command.env_remove(name);
    }
    command
}

/// A status as a shell would give it.
pub(crate) fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
