//! `sandproof eval`: one request through the reference executor.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use sandproof_attestations::text;
use sandproof_executor::{Evaluate, Executor, Settings};
use sandproof_proofs::Interrupted;
use sandproof_protocol::{Body, Kind, Limits, MAX_REQUEST_BYTES};
use serde_json::Value;

use crate::config::ConfigArgs;
use crate::target::{self, RuntimeName};
use crate::{exit, signals, stdin, terminal};

const EXAMPLES: &str = r#"Example:
  echo '{"kind": "playground", "expression": "2 * 3", "plugin_sources": []}' | sandproof eval -

Exits 0 if the report's overall is "pass", and 1 if not."#;

/// The longest report that is indented.
const INDENTED_BYTES: usize = 16 << 20;

/// Run one request through the reference executor, and print its report
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The request as JSON, or - for stdin
    file: PathBuf,
    /// Where to run it [default: the best here]
    #[arg(long)]
    runtime: Option<RuntimeName>,
    /// The report is JSON with or without this
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    let path = if args.file == Path::new("-") { Path::new("/dev/stdin") } else { &args.file };
    let limit = MAX_REQUEST_BYTES as u64;
    let request = if path == Path::new("/dev/stdin") {
        stdin::read(limit)?
    } else {
        text::read(path, limit)?
    };
    let request = Body::check(request.into_bytes())
        .with_context(|| format!("{} is not one JSON request", path.display()))?;
    let report = signals::run(async |cancel| {
        let reference = target::reference(args.runtime.or(config.target.runtime)).await?;
        let runtime = reference.tuned(config.tuning()).runtime();
        let limits = config.limits(Limits::default().deadline);
        let settings =
            Settings { kinds: Kind::ALL.into(), ..Settings::strict(limits, reference.pin.clone()) };
        let executor = Executor::new(runtime.clone(), settings);
        let (report, ()) = tokio::join!(
            cancel.run_until_cancelled(executor.evaluate_body(request)),
            runtime.sweep()
        );
        executor.shut_down().await;
        Ok(report.ok_or(Interrupted)?)
    })?;
    print(&report)?;
    Ok(ExitCode::from(if report["overall"] == "pass" { 0 } else { exit::REFUTED }))
}

/// A long report is one line, since indenting makes deep values a hundred times longer.
fn print(report: &Value) -> Result<()> {
    if serde_json::to_writer_pretty(vec![0; INDENTED_BYTES].as_mut_slice(), report).is_ok() {
        return terminal::print_json(report);
    }
    terminal::print_json(&serde_json::value::to_raw_value(report)?)
}
