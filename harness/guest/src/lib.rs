//! What runs inside a sandproof sandbox: init, QuickJS and the rule language.
//!
//! The guest is no security boundary. It hands plugins raw OS primitives on purpose, so that the
//! proofs test the sandbox round it.

#![allow(unsafe_code)]

mod container;
mod error;
mod evaluation;
mod init;
mod language;
mod limits;
mod os;
mod packed;
mod pod;
mod reply;
mod request;
mod syntax_error;
mod worker;

use std::ffi::OsString;

pub use limits::{MAX_EXPRESSION_BYTES, MAX_GLOB_UNITS, MAX_NESTING};
pub use pod::pod_main;

/// Becomes the guest. `args` is `[--sent FOLDER] [--packed REQUEST FILE] [--watchdog-ms N]
/// [--note TEXT] [--announce | --unheard]`, and the note is ignored.
///
/// This forks, so the process must have a single thread.
pub fn main(args: &[OsString]) -> ! {
    init::run(args)
}

/// The reply to one request, computed in this process. Plugins get no OS primitives and no deadline.
pub fn answer(request: &[u8]) -> String {
    evaluation::with_evaluator(|_, evaluator| Ok(evaluation::answer(evaluator, request)))
        .unwrap_or_else(|error| reply::failure(&error))
}

/// The reply to a playground request for `expression`, with no plugins.
pub fn evaluate(expression: &str, context: &serde_json::Value) -> String {
    let request =
        serde_json::json!({"kind": "playground", "expression": expression, "context": context});
    answer(request.to_string().as_bytes())
}
