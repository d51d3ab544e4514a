//! `sandproof man`: the help of every command, as man pages.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sandproof man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Where to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(args: Args, command: clap::Command) -> Result<ExitCode> {
    fs::create_dir_all(&args.out)
        .and_then(|()| clap_mangen::generate_to(command, &args.out))
        .with_context(|| format!("cannot write to {}", args.out.display()))?;
    Ok(ExitCode::SUCCESS)
}
