//! Who signs: a key that is read here, or a command whose key is kept elsewhere.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use sandproof_attestations::envelope::{Full, MAX_SIGNATURES};
use sandproof_attestations::quantity::parse_duration;
use sandproof_attestations::run::Unit;
use sandproof_attestations::{Envelope, PrivateKey, PublicKey};

use super::sign_cmd::SignCommand;
use super::signing_key::SigningKey;

const USUAL_TIMEOUT: Duration = Duration::from_secs(30);

/// The type of the trial that a command signs first. No reader takes it for a statement.
const TRIAL_TYPE: &str = "application/vnd.sandproof.trial";

/// The flags of every command that signs.
#[derive(clap::Args, Default)]
#[group(id = "signer")]
pub struct SignArgs {
    /// The private key to sign with [default: SANDPROOF_SIGNING_KEY, else a local key]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
    /// Sign with this shell command: it reads the bytes on stdin, and prints their signature (Ed25519, or ECDSA P-256 over their SHA-256)
    #[arg(long, value_name = "CMD", requires = "sign_pub", conflicts_with = "key")]
    sign_cmd: Option<String>,
    /// The public key of --sign-cmd. Each signature is checked against it before use
    #[arg(long, value_name = "KEY", requires = "sign_cmd", conflicts_with = "key")]
    sign_pub: Option<PathBuf>,
    /// How long --sign-cmd may take for one signature [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    #[arg(requires = "sign_cmd", conflicts_with = "key")]
    sign_timeout: Option<Duration>,
}

impl SignArgs {
    /// The signer that the user named, else the local key.
    pub(super) fn find(&self) -> Result<Signer> {
        self.given()?.map_or_else(|| SigningKey::local().map(Signer::from), Ok)
    }

    /// The signer that the user named, if any.
    pub(super) fn given(&self) -> Result<Option<Signer>> {
        let (Some(line), Some(file)) = (&self.sign_cmd, &self.sign_pub) else {
            return Ok(SigningKey::given(self.key.as_deref())?.map(Signer::from));
        };
        ensure!(
            !line.trim().is_empty(),
            "--sign-cmd is empty; give a command that signs its stdin"
        );
        let timeout = self.sign_timeout.unwrap_or(USUAL_TIMEOUT);
        Ok(Some(Signer {
            public: PublicKey::read(file)?,
            public_file: Some(file.clone()),
            means: Means::Command(SignCommand { line: line.clone(), timeout }),
        }))
    }

    /// The file of the private key that signs, if it has one.
    pub fn key_file(&self) -> Option<PathBuf> {
        self.key.clone().or_else(|| SigningKey::local_file().filter(|_| self.sign_cmd.is_none()))
    }

    /// The key files that the flags name.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.key.iter().chain(&self.sign_pub).map(PathBuf::as_path)
    }
}

pub(super) struct Signer {
    pub(super) public: PublicKey,
    /// A file that holds the public key, if one is known.
    pub(super) public_file: Option<PathBuf>,
    means: Means,
}

enum Means {
    Key(Box<PrivateKey>),
    Command(SignCommand),
}

impl From<SigningKey> for Signer {
    fn from(SigningKey { private, public_file }: SigningKey) -> Self {
        Self { public: private.public(), public_file, means: Means::Key(private.into()) }
    }
}

impl Signer {
    /// Adds a signature. Returns false, and changes nothing, if this key has signed already.
    pub(super) fn sign(&self, envelope: &mut Envelope) -> Result<bool> {
        let command = match &self.means {
            Means::Key(private) => return Ok(envelope.sign(private)?),
            Means::Command(command) => command,
        };
        if !envelope.signers(&[self.public]).is_empty() {
            return Ok(false);
        }
        ensure!(envelope.signature_count() < MAX_SIGNATURES, Full);
        let printed = command.ask(&envelope.signed_bytes())?;
        let attached = envelope.attach(&self.public, &printed);
        attached
            .map(|()| true)
            .map_err(|fault| anyhow!("what --sign-cmd printed is refused: {fault}"))
    }

    /// Finds out before a long run whether a command can sign a statement of so many bytes.
    pub(super) fn try_out(&self, bytes: usize) -> Result<()> {
        if matches!(self.means, Means::Key(_)) {
            return Ok(());
        }
        let filler = b"Can this command sign? ".iter().copied().cycle().take(bytes).collect();
        self.sign(&mut Envelope::unsigned(TRIAL_TYPE, filler)).map(drop).with_context(|| {
            let size = Unit::Bytes.show(bytes as f64);
            format!("a trial signature of {size}, a statement's size, failed, so nothing was run")
        })
    }
}
