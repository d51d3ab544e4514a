//! `sandproof report`: renders an authentic attestation, whatever its result.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use sandproof_attestations::gate::Gate;
use sandproof_attestations::{date, report};

use super::{input, location, output};
use crate::terminal::{note, print};

const EXAMPLES: &str = "\
Examples:
  sandproof report attestation.dsse.json --pub ci.pub.pem --format html --out report.html
  sandproof report attestation.dsse.json --policy gate.toml --format markdown

Exits 0 once the report is written, also for a failed or denied run, and 1 if the attestation
is not authentic. To gate on a run, use `sandproof verify`.";

/// Render an attestation as HTML, Markdown, JUnit, SARIF or JSON
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An envelope, a Sigstore bundle or a fleet.intoto.jsonl, or `-` for stdin
    file: PathBuf,
    /// A public key to trust (repeatable)
    #[arg(long = "pub", value_name = "KEY")]
    public: Vec<PathBuf>,
    /// The kind of report [default: by the ending of --out, else markdown]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write here instead of to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Show this policy's decision and waived findings beside the result, and trust its keys
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Apply the policy as of this date, not now
    #[arg(long, value_name = "DATE", value_parser = date::parse, requires = "policy")]
    at: Option<Timestamp>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Html,
    #[value(alias = "md")]
    Markdown,
    Junit,
    Sarif,
    Json,
}

impl Args {
    fn format(&self) -> report::Format {
        let ending = self.out.as_ref().and_then(|out| out.extension()?.to_str());
        match (self.format.or(self.json.then_some(Format::Json)), ending) {
            (Some(Format::Html), _) | (None, Some("html" | "htm")) => report::Format::Html,
            (Some(Format::Junit), _) | (None, Some("xml")) => report::Format::Junit,
            (Some(Format::Sarif), _) | (None, Some("sarif")) => report::Format::Sarif,
            (Some(Format::Json), _) | (None, Some("json")) => report::Format::Json,
            (Some(Format::Markdown) | None, _) => report::Format::Markdown,
        }
    }
}

/// Renders nothing unless a trusted key signed.
pub fn run(args: Args) -> Result<ExitCode> {
    let policy = input::read_policy(args.policy.as_deref())?;
    let keys = input::trusted_keys(&args.public, &policy)?;
    let gate = Gate { policy: &policy, subjects: &[], at: args.at.unwrap_or_else(Timestamp::now) };
    let documents = [input::document(&args.file)?];
    let count = input::envelopes(&documents[0])?.map(|envelopes| envelopes.len());
    let verification = args.policy.is_some().then(|| gate.verify(&documents, &keys));
    let (decision, opened) = verification.map(|it| (it.decision, it.attestations)).unzip();
    // A fleet is too large to open twice without need.
    let opened = opened.filter(|opened| Ok(opened.len()) == count);
    let attestations =
        match opened.map_or_else(|| input::open(&documents[0], &keys), |it| Ok(Ok(it)))? {
            Ok(attestations) => attestations,
            Err(reason) => {
                note(reason);
                return Ok(ExitCode::FAILURE);
            }
        };
    drop(documents);
    let is_sarif = args.format() == report::Format::Sarif;
    let location = is_sarif.then(|| location::find(None, args.policy.as_deref())).flatten();
    let options = report::Options {
        decision: decision.as_ref(),
        policy: args.policy.is_some().then_some((&policy, gate.at)),
        location: location.as_deref(),
    };
    let text = report::render_all(args.format(), &attestations, options);
    match &args.out {
        Some(out) => {
            let others = args.public.iter().chain(&args.policy).map(PathBuf::as_path);
            output::write(out, &text, others.chain([input::source(&args.file)]))?;
        }
        None => print(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}
