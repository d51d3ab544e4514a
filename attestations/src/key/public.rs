//! The half of a key that checks signatures.

use std::path::Path;

use p256::ecdsa::signature::Verifier;
use p256::pkcs8::{EncodePublicKey, LineEnding, SubjectPublicKeyInfoRef};
use ssh_key::HashAlg;
use ssh_key::public::{EcdsaPublicKey, Ed25519PublicKey, KeyData};

use super::algorithm::{Algorithm, refuse_openssh_rsa};
use super::armour::{self, Armoured, OPENSSH_LINE};
use super::error::{KeyError, damaged};
use crate::text::ReadError;

/// A key that checks signatures. It is never a weak one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(super) Point);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Point {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(p256::ecdsa::VerifyingKey),
}

impl Point {
    fn from_spki(bytes: &[u8]) -> Result<Self, KeyError> {
        let info = SubjectPublicKeyInfoRef::try_from(bytes).map_err(damaged)?;
        match Algorithm::of_identifier(&info.algorithm)? {
            Algorithm::Ed25519 => info.try_into().map(Self::Ed25519).map_err(damaged),
            Algorithm::P256 => info.try_into().map(Self::P256).map_err(damaged),
        }
    }

    fn from_openssh(bytes: &[u8]) -> Result<Self, KeyError> {
        refuse_openssh_rsa(bytes)?;
        match ssh_key::PublicKey::from_bytes(bytes).map_err(damaged)?.key_data() {
            KeyData::Ed25519(point) => {
                ed25519_dalek::VerifyingKey::from_bytes(&point.0).map(Self::Ed25519)
            }
            KeyData::Ecdsa(EcdsaPublicKey::NistP256(point)) => {
                p256::ecdsa::VerifyingKey::from_sec1_point(point).map(Self::P256)
            }
            KeyData::Ecdsa(_) => return Err(KeyError::OTHER_CURVE),
            _ => return Err(KeyError::OTHER),
        }
        .map_err(damaged)
    }
}

impl PublicKey {
    /// Parses SPKI PEM or an OpenSSH public key line.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let Armoured { label, bytes } = Armoured::find(text)?;
        let point = match label {
            "PUBLIC KEY" => Point::from_spki(&bytes)?,
            OPENSSH_LINE => Point::from_openssh(&bytes)?,
            _ if label.contains("PRIVATE") => return Err(KeyError::Private),
            _ => return Err(KeyError::of_label(label)),
        };
        // P-256 has no point of small order but the identity, which does not parse.
        match point {
            Point::Ed25519(key) if key.is_weak() => Err(KeyError::Weak),
            _ => Ok(Self(point)),
        }
    }

    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        armour::read(path, Self::parse)
    }

    /// How its private half signs.
    pub fn algorithm(&self) -> Algorithm {
        match self.0 {
            Point::Ed25519(_) => Algorithm::Ed25519,
            Point::P256(_) => Algorithm::P256,
        }
    }

    /// The fingerprint that `ssh-keygen -l` prints.
    pub fn id(&self) -> String {
        let data = match self.0 {
            Point::Ed25519(key) => KeyData::Ed25519(Ed25519PublicKey(key.to_bytes())),
            Point::P256(key) => KeyData::Ecdsa(EcdsaPublicKey::NistP256(key.to_sec1_point(false))),
        };
        data.fingerprint(HashAlg::Sha256).to_string()
    }

    /// The key as SPKI PEM.
    pub fn to_pem(&self) -> String {
        let pem = match self.0 {
            Point::Ed25519(key) => key.to_public_key_pem(LineEnding::LF),
            Point::P256(key) => key.to_public_key_pem(LineEnding::LF),
        };
        pem.expect("a point always encodes")
    }

    /// A signature as an envelope holds it, if these bytes have the shape of one of this key's.
    /// For P-256 that is DER, as cosign has it, and PKCS#11 gives the two numbers side by side.
    pub(crate) fn stored_form(&self, signature: &[u8]) -> Option<Vec<u8>> {
        match self.0 {
            Point::Ed25519(_) => ed25519_dalek::Signature::from_slice(signature)
                .ok()
                .map(|signature| signature.to_bytes().into()),
            Point::P256(_) => {
                ecdsa(signature).map(|signature| signature.to_der().as_bytes().into())
            }
        }
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self.0 {
            Point::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Point::P256(key) => {
                ecdsa(signature).is_some_and(|signature| key.verify(message, &signature).is_ok())
            }
        }
    }
}

fn ecdsa(bytes: &[u8]) -> Option<p256::ecdsa::Signature> {
    use p256::ecdsa::Signature;
    Signature::from_der(bytes).or_else(|_| Signature::from_slice(bytes)).ok()
}
