//! `sandproof init`: from a sandbox to a config and a gate.

mod draft;
mod survey;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use console::style;
use jiff::Timestamp;
use sandproof_attestations::accept::{self, Grounds};
use sandproof_attestations::date;
use sandproof_attestations::file::Staged;
use sandproof_attestations::quantity::toml_time;
use sandproof_attestations::run::{Cause, Proof, TargetKind};
use sandproof_attestations::text::{grouped, printable};
use sandproof_proofs::{Interrupted, Prover, Variant};
use sandproof_secrets::MASK;
use serde_json::json;

use self::draft::{CONFIG, Draft, KEY, POLICY};
use self::survey::{Survey, Surveyed};
use super::jobs::Jobs;
use super::runs::announce;
use crate::target::{self, HOW_TO_PASS, TargetArgs};
use crate::terminal::{self, fact, print};
use crate::{config, signals, trust};

const EXAMPLES: &str = "\
Examples:
  sandproof init -- docker run --rm --network none my-image
  sandproof init --sandbox-cmd 'docker run --rm -i --name {name} {image}' \\
    --stop-cmd 'docker kill {name}'
  sandproof init --profile agent --sandbox-cmd 'my-sandbox --project {workdir} -- {host_guest}'
  sandproof init --kubernetes sandbox.yaml --witness-namespace witness

Writes sandproof.toml, gate.toml and sandproof.pub.pem here, and overwrites nothing. Exits 0 once
they are written, also if there are findings.";

const FILES: [&str; 3] = [CONFIG, POLICY, KEY];

/// The reason in a waiver to paste.
const REASON: &str = "accepted when the gate was set up";

/// The most lines on what was seen of one cause.
const MOST_SEEN: usize = 3;

/// Test a sandbox, and write a config and a gate that fit it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What the sandbox promises: container, hardened, agent, own-kernel, service, pod or long-lived [default: the one that fits]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// How long one evaluation may take, such as 2s [default: 10s; 3s for --sandbox-cmd and --kubernetes; a --service's own default]
    #[arg(long, value_name = "TIME", value_parser = config::deadline)]
    deadline: Option<Duration>,
    #[command(flatten)]
    jobs: Jobs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut there = FILES.to_vec();
    there.retain(|name| Path::new(name).symlink_metadata().is_ok());
    ensure!(
        there.is_empty(),
        "init overwrites nothing, and this folder has {}; move that away, or use another folder",
        there.join(", ")
    );
    let choice = args.target.clone().choose()?;
    // A policy that is silent accepts 10 s, which is longer than most targets get.
    let deadline = toml_time(args.deadline.unwrap_or(choice.usual_deadline()).as_millis() as u64);
    let draft = Draft {
        target: args.target.joined(),
        profile: args
            .profile
            .clone()
            .or(choice.own_profile())
            .as_deref()
            .unwrap_or("hardened")
            .trim()
            .into(),
        limits: vec![("deadline", deadline)],
        variables: Vec::new(),
        network: Vec::new(),
    };
    draft.terms()?;
    Staged::new(Path::new(CONFIG), b"", 0o666).context("cannot write in this folder")?;
    // The sandbox may be any command, so the key is read before it can touch that.
    let key = trust::public_key()?;
    let mut prover = Prover::new(target::binary()?);
    prover.signing_key = trust::SignArgs::default().key_file();
    prover.jobs = args.jobs.jobs.into();

    let found = signals::run(async |cancel| {
        prover.cancel = cancel.clone();
        let target = choice.open().await?;
        announce(&target);
        let found = Survey { prover, target, draft }.run(args.profile.is_some()).await?;
        ensure!(!cancel.is_cancelled(), Interrupted);
        Ok(found)
    })?;
    create([found.draft.config()?, found.draft.policy(&found.run)?, key.to_pem()])?;

    let expires = date::days_after(Timestamp::now(), accept::WAIVER_DAYS)?;
    let grounds = &Grounds { reason: REASON, expires };
    if args.json { print_json(&found, grounds) } else { print(&text(&found, grounds)) }?;
    Ok(ExitCode::SUCCESS)
}

/// Makes all of the files, or none.
fn create(texts: [String; 3]) -> Result<()> {
    let stage = |(name, text): (_, String)| Staged::new(Path::new(name), text.as_bytes(), 0o666);
    let staged: Result<Vec<_>, _> = FILES.into_iter().zip(texts).map(stage).collect();
    for (made, file) in staged.context("cannot write in this folder")?.into_iter().enumerate() {
        if let Err(error) = file.create() {
            FILES[..made].iter().for_each(|name| drop(fs::remove_file(name)));
            return Err(error)
                .context(format!("cannot make {}, so nothing was written", FILES[made]));
        }
    }
    Ok(())
}

fn secret_left_out(draft: &Draft) -> Option<String> {
    let (_, flags) = draft.target.clone().masked();
    (!flags.is_empty()).then(|| {
        format!("{CONFIG} has {MASK} for a secret in {}. {HOW_TO_PASS}", flags.join(" and "))
    })
}

fn next_command() -> String {
    format!("sandproof prove --config {CONFIG} --policy {POLICY}")
}

fn accept_command(found: &Surveyed) -> Option<String> {
    let file =
        if found.run.fleet.is_some() { "fleet.intoto.jsonl" } else { "attestation.dsse.json" };
    (!found.failing.is_empty())
        .then(|| format!("sandproof accept sandproof-out/{file} --policy {POLICY}"))
}

fn print_json(found: &Surveyed, grounds: &Grounds<'_>) -> Result<()> {
    let terms = found.draft.terms()?;
    let waivers = found.failing.iter().map(|proof| accept::waiver(proof, grounds));
    terminal::print_json(&json!({
        "profile": terms.profile,
        "why": found.why,
        "target": found.run.target,
        "limits": terms.limits,
        "allow": terms.allow,
        "network": found.draft.network,
        "failing": found.failing,
        "waivers": Vec::from_iter(waivers),
        "hardened_adds": found.hardened_adds,
        "files": FILES,
        "secret_left_out": secret_left_out(&found.draft),
        "next_command": next_command(),
        "accept_command": accept_command(found),
    }))
}

fn text(found: &Surveyed, grounds: &Grounds<'_>) -> String {
    let Surveyed { draft, why, run, failing, hardened_adds } = found;
    let mut text = String::from_iter(failing.iter().map(|proof| faults(proof, grounds)));
    text += &format!("\n{}", fact("profile", &format!("{}: {why}", draft.profile)));
    for proof in hardened_adds {
        let cure = proof.cure.as_deref().unwrap_or_default();
        text += &fact("hardened", &format!("would add {}: {}. {cure}", proof.id, proof.summary));
    }
    text.extend(draft.limits.iter().map(|(key, value)| fact("limit", &format!("{key} = {value}"))));
    if !draft.variables.is_empty() {
        text += &fact("allowed", &format!("the image's own {}", draft.variables.join(", ")));
    }
    if !draft.network.is_empty() {
        text += &fact(
            "network",
            &format!(
                "it has a network or a proxy. Fill in the [network] that {CONFIG} has as a comment"
            ),
        );
    }
    text += &fact("wrote", &FILES.join(", "));
    text.extend(secret_left_out(draft).map(|advice| fact("secret", &advice)));
    if !failing.is_empty() {
        let ids = Vec::from_iter(failing.iter().map(|proof| proof.id.as_str())).join(", ");
        let advice = "Cure what you can, and let `accept` write the waivers of the rest";
        text += &fact("denied", &format!("for now, by {ids}. {advice}"));
        let line = run.target.command.as_ref().filter(|_| run.target.kind == TargetKind::Command);
        if run.target.pod.is_some()
            || run.target.agent.is_some()
            || line.is_some_and(|line| Variant::of_line(line, None).is_ok())
        {
            text += &fact("cure", &format!("sandproof prove --config {CONFIG} --fix"));
        }
    }
    text += &fact("next", &next_command());
    text.extend(accept_command(found).map(|command| fact("then", &(command + " --reason TEXT"))));
    text
}

/// A proof's one waiver, under each cause and doubt with its cure. Those are TOML comments.
fn faults(proof: &Proof, grounds: &Grounds<'_>) -> String {
    let comment = |line: String| format!("{}\n", style(format!("# {}", printable(&line))).dim());
    let mut text = String::from("\n");
    for (cure, causes) in grouped(&Cause::all(&proof.findings), |cause| cause.cure) {
        for cause in causes {
            let seen = cause.seen().into_iter().take(MOST_SEEN);
            text.extend(
                seen.map(|seen| comment(format!("{} ({}): {seen}", cause.id, cause.severity))),
            );
        }
        text += &comment(format!("cure: {cure}"));
    }
    for doubt in &proof.doubts {
        text += &comment(format!("{} could not see all: {}", proof.id, doubt.seen));
        text.extend(doubt.cure.iter().map(|cure| comment(format!("cure: {cure}"))));
    }
    text + &accept::waiver(proof, grounds)
}
