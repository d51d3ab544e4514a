//! `sandproof verify`: the gate. It works offline, and runs nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;
use sandproof_attestations::fleet::Roll;
use sandproof_attestations::gate::{Gate, Verification};
use sandproof_attestations::text::grouped;
use sandproof_attestations::{Attestation, Policy, Subject, date, vsa};
use serde_json::{Value, json};

use super::input::{self, STDIN};
use super::output::{self, decision_lines, facts_of_all, quoted};
use super::signer::SignArgs;
use crate::terminal::{fact, print, print_json};

const EXAMPLES: &str = "\
Examples:
  sandproof verify sandproof-out/attestation.dsse.json --pub ci.pub.pem
  sandproof verify attestation.dsse.json --policy gate.toml --commit \"$(git rev-parse HEAD)\"
  sandproof verify shard-*/attestation.dsse.json --policy gate.toml --subject app.tar
  sandproof verify sandproof-out/fleet.intoto.jsonl --policy gate.toml
  sandproof verify attestation.dsse.json --policy gate.toml --vsa vsa.json --key release.pem
  cosign download attestation \"$IMAGE\" | sandproof verify - --policy gate.toml --image \"$ID\"

Exits 0 if the gate allows, 1 if it denies, and 2 if an input cannot be read.";

/// Gate on attestations: check who signed them, and that what they say is good enough
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("signer", |flags| flags.requires("vsa")))]
pub struct Args {
    /// Envelopes, Sigstore bundles or .intoto.jsonl files, or `-` for stdin. Several are shards of one run, or nodes of one fleet
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A public key to trust (repeatable)
    #[arg(long = "pub", value_name = "KEY")]
    public: Vec<PathBuf>,
    /// The policy, with any keys that it names [default: the built-in gate]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A file that must be among the subjects (repeatable)
    #[arg(long, value_name = "FILE")]
    subject: Vec<PathBuf>,
    /// The commit that must have been tested, with a clean tree
    #[arg(long, value_name = "SHA", value_parser = commit)]
    commit: Vec<Subject>,
    /// The sandbox image that must have run
    #[arg(long, value_name = "DIGEST", value_parser = image)]
    image: Vec<Subject>,
    /// Judge age, waivers and keys as of this date, not now
    #[arg(long, value_name = "DATE", value_parser = date::parse)]
    at: Option<Timestamp>,
    /// Write the decision as a signed SLSA verification summary
    #[arg(long, value_name = "FILE")]
    vsa: Option<PathBuf>,
    #[command(flatten)]
    signer: SignArgs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn commit(text: &str) -> Result<Subject, &'static str> {
    let cure = "give the whole hash, as `git rev-parse HEAD` prints it";
    Some(Subject::commit(text, false)).filter(Subject::is_well_formed).ok_or(cure)
}

fn image(text: &str) -> Result<Subject, &'static str> {
    let digest = text.rsplit_once('@').map_or(text, |(_, digest)| digest);
    let cure = "give a digest, `sha256:` and 64 hexadecimal digits; a tag can move";
    Some(Subject::image(digest)).filter(Subject::is_well_formed).ok_or(cure)
}

/// Prints what was tested and the decision.
pub fn run(args: Args) -> Result<ExitCode> {
    let policy = input::read_policy(args.policy.as_deref())?;
    let keys = input::trusted_keys(&args.public, &policy)?;
    let documents = input::documents(&args.files)?;
    let mut subjects = [args.commit, args.image].concat();
    for file in &args.subject {
        subjects.push(Subject::file(file)?);
    }

    let gate =
        Gate { policy: &policy, subjects: &subjects, at: args.at.unwrap_or_else(Timestamp::now) };
    let verification = gate.verify(&documents, &keys);
    if let Some(path) = &args.vsa {
        let mut summary = vsa::unsigned(&gate, &documents, &verification);
        args.signer.find()?.sign(&mut summary).with_context(|| {
            format!(
                "the decision is {}, but its summary is not written",
                verification.decision.headline()
            )
        })?;
        let others = args.public.iter().chain(&args.subject).chain(&args.policy);
        let inputs = args.files.iter().map(|file| input::source(file));
        let inputs = inputs.chain(others.map(PathBuf::as_path)).chain(args.signer.files());
        output::write(path, &summary.to_json(), inputs)?;
    }
    drop(documents);
    let arguments = accept_arguments(&args.files, &args.public, args.policy.as_deref());
    if args.json {
        print_json(&to_json(&verification, &arguments))?
    } else {
        print(&to_lines(&verification, &policy, &arguments))?
    }
    Ok(if verification.decision.allowed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// With no policy, `accept` starts one.
fn accept_arguments(files: &[PathBuf], keys: &[PathBuf], policy: Option<&Path>) -> String {
    let word = |file: &PathBuf| if file.as_os_str() == STDIN { STDIN.into() } else { quoted(file) };
    let mut words = Vec::from_iter(files.iter().map(word));
    words.extend(keys.iter().map(|key| format!("--pub {}", quoted(key))));
    words.push(format!("--policy {}", quoted(policy.unwrap_or(Path::new("gate.toml")))));
    words.join(" ")
}

fn to_lines(verification: &Verification, policy: &Policy, arguments: &str) -> String {
    let mut text = String::new();
    for (_, together) in grouped(&verification.attestations, run_name) {
        text += &facts_of_all(&Vec::from_iter(together.iter().map(|it| it.statement())));
        let mut seen = HashSet::new();
        for key in together.iter().flat_map(|it| it.signers()).filter(|key| seen.insert(key.id())) {
            let owner = policy.owner(key).map(|owner| format!(" ({owner})")).unwrap_or_default();
            text += &fact("signed", &(key.id() + &owner));
        }
        text.push('\n');
    }
    text += &decision_lines(&verification.decision, arguments);
    let first = verification.attestations.first().filter(|_| verification.decision.allowed);
    text.extend(first.map(|first| first.statement().run().not_tested() + "\n"));
    text
}

/// What the nodes of one fleet share, and no other attestations do.
fn run_name(attestation: &Attestation) -> &str {
    let fleet = attestation.statement().run().fleet.as_ref();
    fleet.map_or(attestation.digest(), |fleet| &fleet.nonce)
}

fn to_json(verification: &Verification, arguments: &str) -> Value {
    let summary = |attestation: &Attestation| {
        let run = attestation.statement().run();
        let signers: Vec<_> = attestation.signers().iter().map(|key| key.id()).collect();
        json!({
            "result": run.result(),
            "target": run.target,
            "profile": run.terms.profile,
            "promise": run.terms.promise,
            "limits": run.terms.limits,
            "not_tested": run.not_tested(),
            "subjects": attestation.statement().subjects(),
            "started_at": run.started_at,
            "signers": signers,
        })
    };
    let mut document = json!(verification.decision);
    document["accept_command"] = json!(verification.decision.accept_command(arguments));
    document["attestations"] = verification.attestations.iter().map(summary).collect();
    if let Some(roll) = Roll::call(&input::runs(&verification.attestations)) {
        document["fleet"] = json!(roll.fleet);
    }
    document
}
