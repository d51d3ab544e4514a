//! `sandproof image`: the sandbox image, as files.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use sandproof_sandbox::Image;
use serde_json::json;

use crate::exit::undecided;
use crate::terminal::print;
use crate::{target, terminal};

/// Write the sandbox image as image.tar and rootfs/, and print its digest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sandproof image --out image && docker load -i image/image.tar")]
pub struct Args {
    /// Where to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let image = Image::build(&target::binary()?).map_err(undecided)?;
    image.export(&args.out)?;
    if args.json {
        terminal::print_json(&json!({"digest": image.digest(), "guest": image.guest_words()}))?;
    } else {
        print(&format!("{}\n", image.digest()))?;
    }
    Ok(ExitCode::SUCCESS)
}
