//! The two algorithms, and the names that key files give them.

use std::fmt;

use p256::NistP256;
use p256::pkcs8::{AlgorithmIdentifierRef, AssociatedOid};

use super::error::KeyError;

/// How a key signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Pure Ed25519, over the whole message.
    Ed25519,
    /// ECDSA on the curve P-256, over the SHA-256 of the message.
    P256,
}

impl fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ed25519 => "Ed25519",
            Self::P256 => "ECDSA P-256",
        })
    }
}

impl Algorithm {
    /// That of a key in PKCS#8 or SPKI.
    pub(super) fn of_identifier(identifier: &AlgorithmIdentifierRef<'_>) -> Result<Self, KeyError> {
        match identifier.oid.to_string().as_str() {
            "1.3.101.112" => Ok(Self::Ed25519),
            "1.2.840.10045.2.1" if identifier.parameters_oid() == Ok(NistP256::OID) => {
                Ok(Self::P256)
            }
            "1.2.840.10045.2.1" => Err(KeyError::OTHER_CURVE),
            "1.2.840.113549.1.1.1" | "1.2.840.113549.1.1.10" => Err(KeyError::RSA),
            _ => Err(KeyError::OTHER),
        }
    }
}

/// Names RSA, which the OpenSSH parser is built without, and would call damaged. The name is in
/// clear near the start of both halves.
pub(super) fn refuse_openssh_rsa(bytes: &[u8]) -> Result<(), KeyError> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(128)]);
    if start.contains("ssh-rsa") { Err(KeyError::RSA) } else { Ok(()) }
}
