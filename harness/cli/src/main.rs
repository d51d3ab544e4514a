//! The `sandproof` binary: arguments, terminal output and wiring.
//!
//! It is also the sandbox's guest, the embedded runtime's helper, the proofs' executor, the
//! outside, the canary and the witness in a pod. Its first argument says which, before any thread starts.

#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full or closed pipe")]

mod commands;
mod config;
mod exit;
mod manifest;
mod own_secrets;
mod progress;
mod signals;
mod stdin;
mod target;
mod terminal;
mod trust;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    sandproof_sandbox::set_small_guest(include_bytes!(concat!(env!("OUT_DIR"), "/guest.deflate")));
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match args.first().and_then(|first| first.to_str()) {
        Some("__guest") => sandproof_guest::main(&args[1..]),
        Some("__jail") => sandproof_sandbox::jail_main(&args[1..]),
        Some(sandproof_proofs::STAGE_ARGUMENT) => sandproof_proofs::stage_main(),
        Some(sandproof_proofs::CANARY_ARGUMENT) => sandproof_proofs::canary_main(),
        Some(sandproof_proofs::AGENT_ARGUMENT) => sandproof_proofs::agent_main(),
        Some(sandproof_proofs::HOLDER_ARGUMENT) => sandproof_proofs::holder_main(),
        Some(sandproof_proofs::ENTRY_ARGUMENT) => sandproof_proofs::entry_main(),
        Some(sandproof_proofs::WITNESS_ARGUMENT) => sandproof_proofs::witness_main(),
        Some(sandproof_protocol::pod::POD_ARGUMENT) => sandproof_guest::pod_main(&args[1..]),
        _ => harness(),
    }
}

fn harness() -> ExitCode {
    own_secrets::take_from_environment();
    match commands::Cli::try_parse() {
        Ok(cli) => {
            signals::reset().and_then(|()| cli.run()).unwrap_or_else(|error| exit::report(&error))
        }
        Err(error) => exit::report_usage(&error),
    }
}
