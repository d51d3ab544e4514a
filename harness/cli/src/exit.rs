//! Exit codes, and which error earns which.

use std::process::ExitCode;

use console::style;
use sandproof_attestations::run::{Outcome, Proof};
use sandproof_proofs::Interrupted;
use sandproof_secrets::learn_line;

use crate::terminal::{harmless_lines, note};

/// A proof is broken, the gate denies, or a replay differs.
pub const REFUTED: u8 = 1;
/// Bad usage, or input that cannot be read.
pub const USAGE: u8 = 2;
/// Nothing is known to be broken, but it could not all be measured.
pub const UNDECIDED: u8 = 3;
/// As a shell reports Ctrl-C.
pub const INTERRUPTED: u8 = 130;

/// An error of the host or the target, not of what the user typed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Undecided(anyhow::Error);

/// Marks an error as one that leaves the question open.
pub fn undecided(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    if error.is::<Interrupted>() { error } else { Undecided(error).into() }
}

/// Prints an error, which may quote a plugin, and returns its code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    let lines = harmless_lines(&format!("{error:#}"));
    note(format_args!("{} {}", label(), lines.join("\n  ")));
    ExitCode::from(match () {
        () if error.is::<Interrupted>() => INTERRUPTED,
        () if error.is::<Undecided>() => UNDECIDED,
        () => USAGE,
    })
}

/// Prints what clap has to say, and returns its code. Its errors quote the arguments.
pub fn report_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        // Help or the version, whose reader may have seen enough.
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    std::env::args_os().for_each(|word| learn_line(&word.to_string_lossy()));
    let text = harmless_lines(&error.render().to_string()).join("\n");
    match text.strip_prefix("error:") {
        Some(rest) => note(format_args!("{}{rest}", label())),
        None => note(text),
    }
    ExitCode::from(USAGE)
}

fn label() -> impl std::fmt::Display {
    style("error:").for_stderr().red().bold()
}

/// The code that these results earn by themselves.
pub fn of_proofs(proofs: &[Proof]) -> u8 {
    let any = |outcome| proofs.iter().any(|proof| proof.outcome == outcome);
    match () {
        () if any(Outcome::Broken) => REFUTED,
        () if any(Outcome::Inconclusive) || !any(Outcome::Held) => UNDECIDED,
        () => 0,
    }
}
