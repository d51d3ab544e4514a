//! Running a program that is in the sandbox.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use sandproof_protocol::paths::{real, spell_bytes};
use serde::Deserialize;

use super::binding::milliseconds;

const MOST_PRINTED: u64 = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    words: Vec<String>,
    timeout_ms: f64,
}

/// The beginning of what it printed. It gets no input, and is killed when its time is up.
pub fn run(Order { words, timeout_ms }: &Order) -> io::Result<String> {
    let (program, arguments) = words.split_first().ok_or(Errno::EINVAL)?;
    let end = Instant::now() + milliseconds(*timeout_ms);
    // A sandbox may have no /dev/null.
    let mut command = Command::new(real(program));
    command
        .env("PATH", "/usr/bin:/bin")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    drop(child.stdin.take());
    while child.try_wait()?.is_none() {
        if Instant::now() > end {
            child.kill()?;
            child.wait()?;
            return Err(Errno::ETIMEDOUT.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let (stdout, mut printed) = (child.stdout.take().ok_or(Errno::EPIPE)?, Vec::new());
    fcntl(&stdout, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    // A child of its own may still hold the pipe open.
    let _ = stdout.take(MOST_PRINTED).read_to_end(&mut printed);
    Ok(spell_bytes(&printed))
}
