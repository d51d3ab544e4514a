//! `sandproof diff`: what changed between two authentic attestations.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use console::style;
use sandproof_attestations::diff::Diff;
use sandproof_attestations::fleet;
use sandproof_attestations::report::render_diff;
use serde_json::json;

use super::{input, output};
use crate::exit;
use crate::terminal::{note, print, print_json};

const EXAMPLES: &str = "\
Examples:
  sandproof diff main.dsse.json sandproof-out/attestation.dsse.json --pub ci.pub.pem
  sandproof diff old.dsse.json new.dsse.json --policy gate.toml --markdown

Exits 1 if anything got worse or is no longer measured, or if a file is not authentic, and else 0.
A fault that both runs have is no change. To gate on a run, use `sandproof verify`.";

/// Show the findings and limits that are new, gone or changed between two attestations
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier attestation: an envelope, a Sigstore bundle or a fleet.intoto.jsonl
    old: PathBuf,
    /// The later one, of the same sandbox or another. Either may be `-`, for stdin
    new: PathBuf,
    /// A public key to trust (repeatable)
    #[arg(long = "pub", value_name = "KEY")]
    public: Vec<PathBuf>,
    /// Trust this policy's keys too; its rules and waivers are not used
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How to print it [default: text]
    #[arg(long, value_enum, ignore_case = true, group = "form")]
    format: Option<Format>,
    /// The same as --format markdown
    #[arg(long, group = "form")]
    markdown: bool,
    /// The same as --format json
    #[arg(long, group = "form")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

/// Compares nothing unless trusted keys signed both.
pub fn run(args: Args) -> Result<ExitCode> {
    let flag = args.json.then_some(Format::Json).or(args.markdown.then_some(Format::Markdown));
    let format = args.format.or(flag).unwrap_or(Format::Text);
    let keys = input::trusted_keys(&args.public, &input::read_policy(args.policy.as_deref())?)?;
    input::check_stdin_once([&args.old, &args.new])?;
    let open = |path| input::open(&input::document(path)?, &keys);
    let (old, new) = match (open(&args.old)?, open(&args.new)?) {
        (Ok(old), Ok(new)) => (old, new),
        (old, new) => {
            let reasons: Vec<_> = [old.err(), new.err()].into_iter().flatten().collect();
            match format {
                Format::Json => {
                    print_json(&json!({"result": "not-authentic", "reasons": reasons}))?
                }
                _ => reasons.iter().for_each(note),
            }
            return Ok(exit::REFUTED.into());
        }
    };
    for (path, attestations) in [(&args.old, &old), (&args.new, &new)] {
        input::check_one_fleet(path, &input::runs(attestations))?;
        if let Some(fault) =
            attestations.iter().flat_map(|it| it.statement().contradictions()).next()
        {
            bail!("{} contradicts itself: {fault}", output::shown(path));
        }
    }
    let diff = Diff::between_all(&input::runs(&old), &input::runs(&new));
    let is_worse = diff.effect().is_regression();
    match format {
        Format::Text => print(&text(&diff))?,
        Format::Markdown => print(&render_diff(&diff))?,
        Format::Json => print_json(&json!({
            "result": if is_worse { "worse" } else { "no-worse" },
            "old": fleet::digest(&old), "new": fleet::digest(&new), "changes": diff.changes,
        }))?,
    }
    Ok(if is_worse { exit::REFUTED.into() } else { ExitCode::SUCCESS })
}

fn text(diff: &Diff) -> String {
    let mut text = String::new();
    for (effect, changes) in diff.groups() {
        text += &format!("{}\n", style(effect.heading()).bold());
        let lines = changes.iter().map(|change| change.describe(str::to_owned, str::to_owned));
        text.extend(lines.map(|line| format!("  - {line}\n")));
        text.push('\n');
    }
    let headline = style(diff.headline()).bold();
    let is_worse = diff.effect().is_regression();
    text + &format!("{}\n", if is_worse { headline.red() } else { headline.green() })
}
