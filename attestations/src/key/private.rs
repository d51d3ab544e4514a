//! The half of a key that signs.

use std::io;
use std::path::Path;

use ed25519_dalek::Signer;
use ed25519_dalek::pkcs8::KeypairBytes;
use p256::NistP256;
use p256::pkcs8::{AssociatedOid, EncodePrivateKey, LineEnding, PrivateKeyInfoRef};
use ssh_key::private::{EcdsaKeypair, KeypairData};

use super::algorithm::{Algorithm, refuse_openssh_rsa};
use super::armour::{self, Armoured};
use super::error::{KeyError, damaged};
use super::public::{Point, PublicKey};
use crate::text::ReadError;

/// A key that signs. The same message always gets the same signature.
#[derive(Clone, Debug)]
pub struct PrivateKey(Secret);

#[derive(Clone, Debug)]
enum Secret {
    Ed25519(ed25519_dalek::SigningKey),
    P256(p256::ecdsa::SigningKey),
}

impl Secret {
    fn from_pkcs8(bytes: &[u8]) -> Result<Self, KeyError> {
        let info = PrivateKeyInfoRef::try_from(bytes).map_err(damaged)?;
        match Algorithm::of_identifier(&info.algorithm)? {
            Algorithm::Ed25519 => info.try_into().map(Self::Ed25519).map_err(damaged),
            Algorithm::P256 => info.try_into().map(Self::P256).map_err(damaged),
        }
    }

    fn from_sec1(bytes: &[u8]) -> Result<Self, KeyError> {
        let key = sec1::EcPrivateKey::try_from(bytes).map_err(damaged)?;
        // With no name to go by, the secret of another curve could pass for one of ours.
        if key.parameters.and_then(sec1::EcParameters::named_curve) != Some(NistP256::OID) {
            return Err(KeyError::OTHER_CURVE);
        }
        Ok(Self::P256(p256::SecretKey::try_from(key).map_err(damaged)?.into()))
    }

    fn from_openssh(bytes: &[u8]) -> Result<Self, KeyError> {
        refuse_openssh_rsa(bytes)?;
        match ssh_key::PrivateKey::from_bytes(bytes).map_err(damaged)?.key_data() {
            KeypairData::Ed25519(pair) => {
                let key = ed25519_dalek::SigningKey::from_keypair_bytes(&pair.to_bytes());
                key.map(Self::Ed25519).map_err(damaged)
            }
            KeypairData::Ecdsa(EcdsaKeypair::NistP256 { public, private }) => {
                let key = p256::ecdsa::SigningKey::from_slice(private.as_slice()).ok();
                let key = key.filter(|key| key.verifying_key().to_sec1_point(false) == *public);
                key.map(Self::P256).ok_or(KeyError::Damaged)
            }
            KeypairData::Ecdsa(_) => Err(KeyError::OTHER_CURVE),
            KeypairData::Encrypted(_) => Err(KeyError::Encrypted),
            _ => Err(KeyError::OTHER),
        }
    }
}

impl PrivateKey {
    /// A new key from the operating system's randomness.
    pub fn generate(algorithm: Algorithm) -> io::Result<Self> {
        loop {
            let mut seed = [0; 32];
            getrandom::fill(&mut seed).map_err(io::Error::other)?;
            let key = match algorithm {
                Algorithm::Ed25519 => Some(Self::from_seed(&seed)),
                // One number in four billion is past the order of the curve.
                Algorithm::P256 => {
                    p256::ecdsa::SigningKey::from_slice(&seed).ok().map(Secret::P256).map(Self)
                }
            };
            if let Some(key) = key {
                return Ok(key);
            }
        }
    }

    /// The Ed25519 key with this secret seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Secret::Ed25519(ed25519_dalek::SigningKey::from_bytes(seed)))
    }

    /// Parses PKCS#8 PEM, SEC 1 PEM or an OpenSSH private key.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let Armoured { label, bytes } = Armoured::find(text)?;
        match label {
            "PRIVATE KEY" => Secret::from_pkcs8(&bytes).map(Self),
            "EC PRIVATE KEY" => Secret::from_sec1(&bytes).map(Self),
            "OPENSSH PRIVATE KEY" => Secret::from_openssh(&bytes).map(Self),
            _ if label.contains("PUBLIC") => Err(KeyError::Public),
            _ => Err(KeyError::of_label(label)),
        }
    }

    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        armour::read(path, Self::parse)
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(match &self.0 {
            Secret::Ed25519(key) => Point::Ed25519(key.verifying_key()),
            Secret::P256(key) => Point::P256(*key.verifying_key()),
        })
    }

    /// The key as PKCS#8 PEM.
    pub fn to_pem(&self) -> String {
        let pem = match &self.0 {
            // The public half is left out, as OpenSSL 3.0 cannot read it there.
            Secret::Ed25519(key) => KeypairBytes { secret_key: key.to_bytes(), public_key: None }
                .to_pkcs8_pem(LineEnding::LF),
            Secret::P256(key) => key.to_pkcs8_pem(LineEnding::LF),
        };
        pem.expect("32 bytes always encode").to_string()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        match &self.0 {
            Secret::Ed25519(key) => key.sign(message).to_bytes().into(),
            Secret::P256(key) => {
                let signature: p256::ecdsa::DerSignature = key.sign(message);
                signature.as_bytes().into()
            }
        }
    }
}
