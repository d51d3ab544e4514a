//! The commands, one to a file. Those that sign and check attestations are in `trust`.

mod calibrate;
mod canary;
mod catalogue;
mod doctor;
mod eval;
mod fix;
mod fix_agent;
mod image;
mod init;
mod jobs;
mod man;
mod prove;
mod replay;
mod runs;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::signals;
use crate::terminal::print;
use crate::trust::{accept, diff, keygen, report, sign, verify};

const EXAMPLES: &str = "\
Examples:
  sandproof prove                                              test the reference executor
  sandproof prove --sandbox-cmd 'docker run --rm -i {image}'   test your own command line
  sandproof init --sandbox-cmd '...'                           write a config and a gate for it
  sandproof verify sandproof-out/attestation.dsse.json --pub ci.pub.pem

Exit codes: 0 all held, or the gate allows; 1 broken, denied or different; 2 bad usage or
unreadable input; 3 could not decide.";

/// Proves that a sandbox contains hostile code, and signs what it saw
#[derive(clap::Parser)]
#[command(name = "sandproof", bin_name = "sandproof", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(init::Args),
    Prove(Box<prove::Args>),
    Calibrate(calibrate::Args),
    Verify(verify::Args),
    Accept(accept::Args),
    Replay(replay::Args),
    Diff(diff::Args),
    Report(report::Args),
    Keygen(keygen::Args),
    Sign(sign::Args),
    Image(image::Args),
    Serve(serve::Args),
    Canary(canary::Args),
    Eval(eval::Args),
    List(catalogue::ListArgs),
    Explain(catalogue::ExplainArgs),
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(sandproof completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    Man(man::Args),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        use Command::{Calibrate, Eval, Init, Prove, Replay, Serve};
        if matches!(
            self.command,
            Init(_) | Prove(_) | Calibrate(_) | Replay(_) | Serve(_) | Eval(_)
        ) {
            signals::watch()?;
        }
        match self.command {
            Command::Init(args) => init::run(args),
            Command::Prove(args) => prove::run(*args),
            Command::Calibrate(args) => calibrate::run(args),
            Command::Verify(args) => verify::run(args),
            Command::Accept(args) => accept::run(args),
            Command::Replay(args) => replay::run(args),
            Command::Diff(args) => diff::run(args),
            Command::Report(args) => report::run(args),
            Command::Keygen(args) => keygen::run(args),
            Command::Sign(args) => sign::run(args),
            Command::Image(args) => image::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Canary(args) => canary::run(args),
            Command::Eval(args) => eval::run(args),
            Command::List(args) => catalogue::list(args),
            Command::Explain(args) => catalogue::explain(args),
            Command::Doctor(args) => doctor::run(args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "sandproof", &mut script);
                print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
            }
            Command::Man(args) => man::run(args, Self::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent_and_every_command_has_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                examples.contains(&format!("sandproof {}", command.get_name())),
                "{}",
                command.get_name()
            );
        }
    }
}
