//! `sandproof keygen`: a new key pair.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use sandproof_attestations::file::Staged;
use sandproof_attestations::{Algorithm, PrivateKey};
use serde_json::json;

use super::output::shown;
use crate::terminal::{fact, print, print_json};

const EXAMPLES: &str = "\
Examples:
  sandproof keygen release                     writes release.pem and release.pub.pem
  sandproof keygen release --algorithm p256    the same, for ECDSA P-256
  sandproof prove --key release.pem            signs with it";

/// Make a signing key, NAME.pem, and its public half, NAME.pub.pem
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The start of both file names. No file is ever overwritten
    name: PathBuf,
    /// The kind of key
    #[arg(long, value_enum, ignore_case = true, default_value = "ed25519")]
    algorithm: Kind,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Ed25519,
    #[value(aliases = ["p-256", "ecdsa", "ecdsa-p256"])]
    P256,
}

/// Writes both files or neither.
pub fn run(args: Args) -> Result<ExitCode> {
    if args.name.file_name().is_none() || args.name.to_string_lossy().ends_with('/') {
        bail!("`{}` is a folder; give a name for the key, as in keys/release", shown(&args.name));
    }
    let name = match args.name.extension() {
        Some(extension) if extension == "pem" => args.name.with_extension(""),
        _ => args.name,
    };
    if name.extension().is_some_and(|extension| extension == "pub") {
        bail!("the private key would have a public key's name; leave out `.pub`");
    }
    let (private_file, public_file) =
        (name.with_added_extension("pem"), name.with_added_extension("pub.pem"));
    if let Some(taken) =
        [&private_file, &public_file].into_iter().find(|file| file.is_symlink() || file.exists())
    {
        bail!("{} exists, and a key is never overwritten; choose another name", shown(taken));
    }

    let algorithm = match args.algorithm {
        Kind::Ed25519 => Algorithm::Ed25519,
        Kind::P256 => Algorithm::P256,
    };
    let key = PrivateKey::generate(algorithm).context("cannot get random bytes for a key")?;
    let create = |file: &PathBuf, pem: String, mode| {
        let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
        let staged = folder.and_then(|()| Staged::new(file, pem.as_bytes(), mode));
        staged.and_then(Staged::create).with_context(|| format!("cannot write {}", shown(file)))
    };
    create(&private_file, key.to_pem(), 0o600)?;
    create(&public_file, key.public().to_pem(), 0o666)
        .inspect_err(|_| drop(fs::remove_file(&private_file)))?;

    let (private, public, id) =
        (private_file.to_string_lossy(), public_file.to_string_lossy(), key.public().id());
    if args.json {
        print_json(&json!({"private_key": private, "public_key": public, "keyid": id}))?;
    } else {
        print(
            &[
                fact("private", &format!("{private} (keep it secret, and out of the repository)")),
                fact("public", &format!("{public} (give it to whoever verifies)")),
                fact("key id", &id),
            ]
            .concat(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
