//! Ed25519 keys, in the forms that OpenSSL and OpenSSH write.
//!
//! No error quotes the text of a key.

use std::io;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::pkcs8::spki::SubjectPublicKeyInfoRef;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    ALGORITHM_OID, EncodePrivateKey, EncodePublicKey, KeypairBytes, ObjectIdentifier,
    PrivateKeyInfoRef,
};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use ssh_key::HashAlg;
use ssh_key::public::{Ed25519PublicKey, KeyData};

use crate::text::{self, ReadError};

const MAX_FILE_BYTES: u64 = 64 << 10;
const RSA: &str = "an RSA";
const ECDSA: &str = "an ECDSA (P-256 or similar)";
const OTHER: &str = "another kind of";

/// Why some text is not a usable key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// Nothing that looks like a key.
    #[error("it holds no key in PEM or OpenSSH form; `sandproof keygen NAME` makes a pair")]
    Missing,
    /// More than one key.
    #[error("it holds several keys; put each in a file of its own")]
    Several,
    /// A key that does not decode.
    #[error("the key is cut short or damaged; copy it again, with its BEGIN and END lines")]
    Damaged,
    /// A key that needs a passphrase.
    #[error("the key is encrypted; give one with no passphrase, as `sandproof keygen NAME` makes")]
    Encrypted,
    /// Not Ed25519.
    #[error("it is {0} key, and only Ed25519 is read; `sandproof keygen NAME` makes a pair")]
    Algorithm(&'static str),
    /// A certificate.
    #[error("it is a certificate; give the bare Ed25519 key")]
    Certificate,
    /// The secret half, where the public one is needed.
    #[error("it is a private key; give the public one (NAME.pub.pem), and keep this one secret")]
    Private,
    /// The public half, where the secret one is needed.
    #[error("it is a public key; signing needs the private one (NAME.pem)")]
    Public,
    /// A point of small order.
    #[error("it is a weak key, for which anyone can forge signatures; make a new pair")]
    Weak,
}

/// A key that checks signatures. It is never a weak one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

/// A key that signs.
#[derive(Clone, Debug)]
pub struct PrivateKey(SigningKey);

impl PublicKey {
    /// Parses SPKI PEM or an OpenSSH public key line.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let armoured = Armoured::find(text)?;
        let key = match armoured.label {
            "PUBLIC KEY" => {
                let info = SubjectPublicKeyInfoRef::try_from(&*armoured.bytes).map_err(damaged)?;
                only_ed25519(info.algorithm.oid)?;
                VerifyingKey::try_from(info).map_err(damaged)?
            }
            OPENSSH_LINE => {
                only_openssh_ed25519(&armoured.bytes)?;
                let key = ssh_key::PublicKey::from_bytes(&armoured.bytes).map_err(damaged)?;
                let point = key.key_data().ed25519().ok_or(KeyError::Algorithm(OTHER))?;
                VerifyingKey::from_bytes(&point.0).map_err(damaged)?
            }
            label if label.contains("PRIVATE") => return Err(KeyError::Private),
            label => return Err(unsupported(label)),
        };
        if key.is_weak() { Err(KeyError::Weak) } else { Ok(Self(key)) }
    }

    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::parse(&text::read(path, MAX_FILE_BYTES)?).map_err(|error| ReadError::new(path, error))
    }

    /// The fingerprint that `ssh-keygen -l` prints.
    pub fn id(&self) -> String {
        KeyData::Ed25519(Ed25519PublicKey(self.0.to_bytes()))
            .fingerprint(HashAlg::Sha256)
            .to_string()
    }

    /// The key as SPKI PEM.
    pub fn to_pem(&self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).expect("32 bytes always encode")
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl PrivateKey {
    /// A new key from the operating system's randomness.
    pub fn generate() -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        Ok(Self::from_seed(&seed))
    }

    /// The key with this secret seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// Parses PKCS#8 PEM or an OpenSSH private key.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let armoured = Armoured::find(text)?;
        match armoured.label {
            "PRIVATE KEY" => {
                let info = PrivateKeyInfoRef::try_from(&*armoured.bytes).map_err(damaged)?;
                only_ed25519(info.algorithm.oid)?;
                SigningKey::try_from(info).map(Self).map_err(damaged)
            }
            "OPENSSH PRIVATE KEY" => {
                only_openssh_ed25519(&armoured.bytes)?;
                let key = ssh_key::PrivateKey::from_bytes(&armoured.bytes).map_err(damaged)?;
                if key.is_encrypted() {
                    return Err(KeyError::Encrypted);
                }
                let pair = key.key_data().ed25519().ok_or(KeyError::Algorithm(OTHER))?;
                SigningKey::from_keypair_bytes(&pair.to_bytes()).map(Self).map_err(damaged)
            }
            label if label.contains("PUBLIC") => Err(KeyError::Public),
            label => Err(unsupported(label)),
        }
    }

    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::parse(&text::read(path, MAX_FILE_BYTES)?).map_err(|error| ReadError::new(path, error))
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// The key as PKCS#8 PEM. The public half is left out, as OpenSSL 3.0 cannot read it there.
    pub fn to_pem(&self) -> String {
        let pair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        pair.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode").to_string()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

/// The label given to an OpenSSH public key, which has no armour of its own.
const OPENSSH_LINE: &str = "OPENSSH PUBLIC LINE";

/// A key out of its text. Secret stores and editors indent, join and rewrap the lines of a key,
/// which a strict PEM parser refuses.
struct Armoured<'a> {
    label: &'a str,
    bytes: Vec<u8>,
}

impl<'a> Armoured<'a> {
    fn find(text: &'a str) -> Result<Self, KeyError> {
        let blocks =
            text.split("-----BEGIN ").skip(1).filter(|block| !block.starts_with("EC PARAMETERS"));
        let (label, body) = match only(blocks)? {
            Some(block) => {
                let (label, rest) = block.split_once("-----").ok_or(KeyError::Damaged)?;
                (label, rest.split_once("-----END ").ok_or(KeyError::Damaged)?.0)
            }
            None => {
                let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
                // The blob starts with the length of a short name, so with three zero bytes.
                let blobs =
                    lines.flat_map(str::split_whitespace).filter(|word| word.starts_with("AAAA"));
                (OPENSSH_LINE, only(blobs)?.ok_or(KeyError::Missing)?)
            }
        };
        if body.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(KeyError::Encrypted);
        }
        let digits: String =
            body.replace("\\r", "").replace("\\n", "").split_whitespace().collect();
        Ok(Self { label, bytes: BASE64_STANDARD.decode(digits).map_err(damaged)? })
    }
}

fn only<'a>(mut keys: impl Iterator<Item = &'a str>) -> Result<Option<&'a str>, KeyError> {
    let first = keys.next();
    if keys.next().is_some() { Err(KeyError::Several) } else { Ok(first) }
}

fn damaged<E>(_: E) -> KeyError {
    KeyError::Damaged
}

fn unsupported(label: &str) -> KeyError {
    match label.split(' ').next() {
        Some("ENCRYPTED") => KeyError::Encrypted,
        Some("RSA") => KeyError::Algorithm(RSA),
        Some("EC") => KeyError::Algorithm(ECDSA),
        Some("CERTIFICATE") => KeyError::Certificate,
        _ => KeyError::Algorithm(OTHER),
    }
}

fn only_ed25519(algorithm: ObjectIdentifier) -> Result<(), KeyError> {
    match algorithm.to_string().as_str() {
        _ if algorithm == ALGORITHM_OID => Ok(()),
        "1.2.840.113549.1.1.1" | "1.2.840.113549.1.1.10" => Err(KeyError::Algorithm(RSA)),
        "1.2.840.10045.2.1" => Err(KeyError::Algorithm(ECDSA)),
        _ => Err(KeyError::Algorithm(OTHER)),
    }
}

/// Names the algorithms that the OpenSSH parser is built without, and would call damaged. The name
/// is in clear near the start of both halves.
fn only_openssh_ed25519(bytes: &[u8]) -> Result<(), KeyError> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(128)]);
    if start.contains("ssh-ed25519") {
        Ok(())
    } else if start.contains("ssh-rsa") {
        Err(KeyError::Algorithm(RSA))
    } else if start.contains("ecdsa-sha2-") {
        Err(KeyError::Algorithm(ECDSA))
    } else {
        Ok(())
    }
}
