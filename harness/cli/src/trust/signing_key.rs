//! Where the signing key comes from: `--key`, else the environment, else a local key.

use std::env;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sandproof_attestations::file::{Staged, write_whole};
use sandproof_attestations::{Algorithm, PrivateKey, PublicKey};

use super::output::{quoted, shown};
use crate::own_secrets;
use crate::terminal::note;

/// The variable that holds the text of a private key.
pub(super) const VARIABLE: &str = "SANDPROOF_SIGNING_KEY";

const LOCAL: &str = "local.pem";

pub(super) struct SigningKey {
    pub(super) private: PrivateKey,
    /// A file that holds its public half, if one is known.
    pub(super) public_file: Option<PathBuf>,
}

impl SigningKey {
    /// The key that the user named, if any.
    pub(super) fn given(flag: Option<&Path>) -> Result<Option<Self>> {
        if let Some(path) = flag {
            let text = path.to_string_lossy();
            if text.contains("PRIVATE KEY-----") {
                bail!("--key takes the name of a file; the text of a key goes in {VARIABLE}");
            }
            let private = PrivateKey::read(path)?;
            let siblings = [path.with_extension("pub.pem"), path.with_added_extension("pub")];
            let public_file = siblings.into_iter().find(|file| holds(file, &private));
            return Ok(Some(Self { private, public_file }));
        }
        let Some(text) = own_secrets::signing_key() else { return Ok(None) };
        let Some(text) = text.to_str() else {
            bail!("{VARIABLE} is not text; set it to the PEM text of a key")
        };
        if text.trim().is_empty() {
            bail!(
                "{VARIABLE} is set but empty, which is how a missing CI secret looks; \
                 set it to the PEM text of a key, or unset it to use a local key"
            );
        }
        let private = PrivateKey::parse(text).with_context(|| {
            format!("cannot use {VARIABLE}, which takes the text of a key and not a path")
        })?;
        Ok(Some(Self { private, public_file: None }))
    }

    /// Where the local key is, if no variable takes its place.
    pub(super) fn local_file() -> Option<PathBuf> {
        Some(config_folder()?.join(LOCAL)).filter(|_| own_secrets::signing_key().is_none())
    }

    /// The key in the user's config folder, which is made on first use.
    pub(super) fn local() -> Result<Self> {
        let cure = format!("give a key with --key or {VARIABLE}");
        let folder = config_folder()
            .with_context(|| format!("there is no home folder for a local key; {cure}"))?;
        let (file, public_file) = (folder.join(LOCAL), folder.join("local.pub.pem"));
        let failed = || format!("cannot make a local key in {} ({cure})", shown(&folder));
        let made = !file.exists() && create(&folder, &file).with_context(failed)?;
        let private = PrivateKey::read(&file)?;
        if !holds(&public_file, &private) {
            write_whole(&public_file, private.public().to_pem()).with_context(failed)?;
        }
        if made {
            note(format_args!(
                "made a local signing key, {}; verify what it signs with --pub {}",
                shown(&file),
                quoted(&public_file)
            ));
        }
        Ok(Self { private, public_file: Some(public_file) })
    }
}

/// The public half of the key with which `prove` signs when it has no `--key`.
pub fn public_key() -> Result<PublicKey> {
    Ok(SigningKey::given(None)?.map_or_else(SigningKey::local, Ok)?.private.public())
}

fn holds(file: &Path, key: &PrivateKey) -> bool {
    file.is_file() && PublicKey::read(file).is_ok_and(|public| public == key.public())
}

fn config_folder() -> Option<PathBuf> {
    let configured = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".config"));
    let base = configured.into_iter().chain(usual).find(|folder| folder.is_absolute())?;
    Some(base.join("sandproof"))
}

/// Returns false if another run made the key first.
fn create(folder: &Path, file: &Path) -> io::Result<bool> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let key = PrivateKey::generate(Algorithm::Ed25519)?;
    match Staged::new(file, key.to_pem().as_bytes(), 0o600)?.create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true),
    }
}
