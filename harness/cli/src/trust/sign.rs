//! `sandproof sign`: one more signature on the same statement.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::{Attestation, Envelope, Policy};
use serde_json::json;

use super::input;
use super::output::{self, facts_of_all, shown};
use super::signer::SignArgs;
use crate::terminal::{fact, note, print, print_json};

const EXAMPLES: &str = "\
Examples:
  sandproof sign attestation.dsse.json --key reviewer.pem --pub ci.pub.pem
  sandproof sign attestation.dsse.json --key reviewer.pem --out reviewed.dsse.json
  sandproof sign attestation.dsse.json --sign-cmd ./ask-vault --sign-pub vault.pub.pem";

/// Add your signature to an attestation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The envelope, attestation.dsse.json, or those of a fleet, fleet.intoto.jsonl
    file: PathBuf,
    #[command(flatten)]
    signer: SignArgs,
    /// Sign only if this key has signed already (repeatable)
    #[arg(long = "pub", value_name = "KEY")]
    public: Vec<PathBuf>,
    /// Write here, and leave FILE as it is
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// Signs, and shows what was signed. Exits 1 if no key of `--pub` had signed.
pub fn run(args: Args) -> Result<ExitCode> {
    let document = Document::read(&args.file)?;
    let name = document.name();
    if document.bundled && args.out.is_none() {
        bail!(
            "{name} is a Sigstore bundle, which holds one signature only; \
             sign attestation.dsse.json, or write an envelope with --out FILE"
        );
    }
    if !args.public.is_empty() {
        let keys = input::trusted_keys(&args.public, &Policy::default())?;
        if let Err(reason) = input::open(&document, &keys)? {
            note(&reason);
            if args.json {
                print_json(&json!({"added": false, "reasons": [reason]}))?;
            }
            return Ok(ExitCode::FAILURE);
        }
    }

    let refuse = |cause: String| anyhow!("cannot sign {name}: {cause}");
    let signer = args.signer.find()?;
    let numbered = input::envelopes(&document)?.map_err(refuse)?;
    let mut envelopes: Vec<_> = numbered.into_iter().map(|(_, envelope)| envelope).collect();
    drop(document);
    let mut statements = Vec::new();
    for envelope in &envelopes {
        if args.public.is_empty() && envelope.signers(&[signer.public]).is_empty() {
            let cure = "to sign it all the same, name a key that has signed it with --pub";
            envelope.check_bulk().map_err(|bulk| refuse(format!("{bulk}; {cure}")))?;
        }
        // The key must not be led into signing some other kind of document.
        statements.push(Attestation::peek(envelope).map_err(|fault| refuse(fault.to_string()))?);
    }
    input::check_one_fleet(&args.file, &Vec::from_iter(statements.iter().map(|it| it.run())))?;
    let facts = facts_of_all(&Vec::from_iter(&statements));
    drop(statements);

    let (mut added, mut text) = (false, String::new());
    for envelope in &mut envelopes {
        added |= signer.sign(envelope).with_context(|| format!("cannot sign {name}"))?;
        let line = envelope.to_json();
        output::check_readable(line.len()).map_err(|size| refuse(size.to_string()))?;
        text += &line;
    }
    let out = args.out.as_ref().unwrap_or(&args.file);
    if added || args.out.is_some() {
        let keys = args.public.iter().map(PathBuf::as_path).chain(args.signer.files());
        output::check_fleet_readable(text.len()).map_err(|size| refuse(size.to_string()))?;
        output::write(out, &text, keys)?;
    }

    let id = signer.public.id();
    let count = envelopes.iter().map(Envelope::signature_count).min().unwrap_or(0);
    if args.json {
        let file = out.to_string_lossy();
        print_json(&json!({"added": added, "file": file, "keyid": id, "signatures": count}))?;
    } else {
        let done = if added { "is now signed" } else { "was already signed" };
        let plural = if count == 1 { "" } else { "s" };
        let outcome =
            format!("{} {done} with this key, and has {count} signature{plural}\n", shown(out));
        print(&[facts, fact("key id", &id), outcome].concat())?;
    }
    Ok(ExitCode::SUCCESS)
}
