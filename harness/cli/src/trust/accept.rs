//! `sandproof accept`: brings a policy up to date with an authentic run.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use sandproof_attestations::accept::{
    self, Amendment, Change, Effect, PolicyText, Refusal, Request, WAIVER_DAYS,
};
use sandproof_attestations::gate::Decision;
use sandproof_attestations::{Policy, date};
use serde_json::json;

use super::input;
use super::output::shown;
use crate::terminal::{fact, print, print_json};

const EXAMPLES: &str = "\
Examples:
  sandproof accept sandproof-out/attestation.dsse.json --policy gate.toml
  sandproof accept sandproof-out/attestation.dsse.json --policy gate.toml \\
    --reason 'the tests need a writable root' --expires 2027-06-30

Writes the run's target, limits and allowances into the policy, adds waivers for its findings and
doubts, and drops those that it does not use. Exits 0 once the policy allows the run, 1 if the run is
refused, and 2 if --reason is needed or an input cannot be read. Only with 0 is the policy changed.";

/// Bring a policy up to date with an authentic run
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An envelope, a Sigstore bundle or a fleet.intoto.jsonl, or `-` for stdin. Several are shards of one run
    #[arg(value_name = "ATTESTATION", required = true)]
    files: Vec<PathBuf>,
    /// The policy to change. With --pub, one that is not there is made
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Why the new waivers are needed
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The last day of the new waivers [default: in 90 days]
    #[arg(long, value_name = "DATE", value_parser = date::parse)]
    expires: Option<Timestamp>,
    /// A public key to trust beside the policy's, this once (repeatable)
    #[arg(long = "pub", value_name = "KEY")]
    public: Vec<PathBuf>,
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// Writes the policy only if it then allows the run.
pub fn run(args: Args) -> Result<ExitCode> {
    let at = Timestamp::now();
    let expires = args.expires.map_or_else(|| date::days_after(at, WAIVER_DAYS), Ok)?;
    ensure!(expires > at, "--expires is {}, which has passed", date::show(expires));
    let name = shown(&args.policy);
    let file = if args.public.is_empty() || args.policy.symlink_metadata().is_ok() {
        PolicyText::read(&args.policy)?
    } else {
        PolicyText::empty(&args.policy)
    };
    let policy =
        Policy::parse(&file.text, file.folder()).with_context(|| format!("cannot read {name}"))?;
    let keys = &input::trusted_keys(&args.public, &policy)?;
    let documents = &input::documents(&args.files)?;

    let request = Request { documents, keys, reason: args.reason.as_deref(), expires, at };
    match accept::amend(&file.text, file.folder(), &request) {
        Ok(Amendment { text, changes }) => {
            let is_written = !changes.is_empty() && !args.dry_run;
            if is_written {
                file.write(&text).with_context(|| format!("cannot write {name}"))?;
            }
            let outcome = match (is_written, changes.is_empty()) {
                (true, _) => "is up to date now, and allows this run. Review it, and commit it",
                (false, true) => "is up to date already, and allows this run",
                (false, false) => "is unchanged, as this was a dry run",
            };
            show(&args, &changes, &[], is_written, &format!("{name} {outcome}.\n"))?;
            Ok(ExitCode::SUCCESS)
        }
        Err(Refusal::Denied(decision)) => {
            let reasons = lasting_reasons(&decision);
            let mut text =
                format!("REFUSED: {name} is unchanged, as `accept` does not mend this:\n");
            text.extend(reasons.iter().map(|reason| format!("  - {reason}\n")));
            show(&args, &[], &reasons, false, &text)?;
            Ok(ExitCode::FAILURE)
        }
        Err(Refusal::NeedsReason(changes)) => {
            show(&args, &changes, &[], false, "")?;
            let count = changes.iter().filter(|change| change.needs_reason).count();
            let need = if count == 1 { "needs" } else { "need" };
            bail!(
                "{count} of these changes {need} a reason, so {name} is unchanged; \
                 say why with --reason TEXT"
            )
        }
        Err(Refusal::Unreadable(error)) => Err(anyhow!("{name} is unchanged: {error}")),
    }
}

fn lasting_reasons(decision: &Decision) -> Vec<&String> {
    decision.reasons.iter().filter(|reason| !decision.mendable.contains(reason)).collect()
}

fn show(
    args: &Args,
    changes: &[Change],
    reasons: &[&String],
    is_written: bool,
    ending: &str,
) -> Result<()> {
    if args.json {
        let policy = args.policy.to_string_lossy();
        return print_json(
            &json!({"policy": policy, "written": is_written, "changes": changes, "reasons": reasons}),
        );
    }
    let line = |change: &Change| {
        let label = match change.effect {
            Effect::Looser => "looser",
            Effect::Tighter => "tighter",
            Effect::Changed => "changed",
        };
        fact(label, &change.text)
    };
    print(&(String::from_iter(changes.iter().map(line)) + ending))
}
