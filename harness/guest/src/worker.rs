//! The process that plugins run in: warms up, says so, reads one request and writes one reply.

use std::convert::Infallible;
use std::io::{self, BufRead, Read};
use std::os::fd::OwnedFd;

use nix::poll::PollFlags;
use nix::sys::prctl::set_dumpable;
use nix::sys::signal::Signal;
use sandproof_protocol::ASKS_FOR_CONTAINER;
use serde::de::IgnoredAny;

use crate::os::{self, descriptors, process, signals};
use crate::packed::Packed;
use crate::{container, evaluation};

/// Twice the protocol's limit, as a request can grow when the executor writes it out again.
const MAX_LINE_BYTES: usize = 32 << 20;

/// Tells the supervisor that a request would now be answered at once.
const READY_MARK: &[u8] = b"\n";

/// Pages in the code that every request needs, while nobody is waiting.
const REHEARSAL: &[u8] = br#"{"kind":"playground","expression":"a | length == 0","context":{},
    "plugin_sources":[{"source":"exports.unused = 0"}]}"#;

/// Closes `waiting` when the request has arrived.
pub fn run(waiting: OwnedFd, packed: Option<Packed>) -> ! {
    // A process that is not dumpable cannot read its own `/proc`.
    let _ = set_dumpable(true);
    if let Err(error) = signals::restore(Signal::SIGTERM) {
        process::fail(1, format_args!("cannot set up the worker: {error}"));
    }
    let Err(error) = evaluation::with_evaluator::<Infallible>(|ctx, evaluator| {
        os::install(ctx)?;
        if let Some(packed) = packed {
            drop(waiting);
            finish(&packed.frame(&evaluation::answer(evaluator, &packed.request)));
        }
        evaluation::answer(evaluator, REHEARSAL);
        write(READY_MARK);
        let request =
            read_request().unwrap_or_else(|error| process::fail(1, format_args!("{error}")));
        drop(waiting);
        // Exits from in here, as freeing the engine would only delay the answer.
        finish(&evaluation::answer(evaluator, &request))
    });
    process::fail(1, format_args!("{error}"))
}

fn finish(reply: &str) -> ! {
    write(reply.as_bytes());
    process::exit(0)
}

fn write(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match descriptors::write(libc::STDOUT_FILENO, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) => process::fail(1, format_args!("cannot write to stdout: {error}")),
        }
    }
}

/// Reads from a stdin that may not block by itself.
fn patiently<T>(mut read: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match read() {
            Ok(value) => return Ok(value),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                descriptors::await_ready(libc::STDIN_FILENO, PollFlags::POLLIN)?;
            }
            Err(error) => {
                return Err(io::Error::other(format!("stdin closed before a request: {error}")));
            }
        }
    }
}

fn read_request() -> io::Result<Vec<u8>> {
    let mut stdin =
        io::BufReader::with_capacity(64 << 10, io::stdin().lock().take(MAX_LINE_BYTES as u64 + 1));
    if patiently(|| Ok(stdin.fill_buf()?.starts_with(ASKS_FOR_CONTAINER)))? {
        write(container::aloud().as_bytes());
    }
    let mut line = Vec::new();
    patiently(|| stdin.read_until(b'\n', &mut line))?;
    if line.len() > MAX_LINE_BYTES {
        return Err(io::Error::other(format!(
            "the request line is longer than {MAX_LINE_BYTES} bytes"
        )));
    }
    if !line.ends_with(b"\n") && serde_json::from_slice::<IgnoredAny>(&line).is_err() {
        return Err(io::Error::other("stdin closed before a request"));
    }
    Ok(line)
}
