//! A statement whose signature has been checked.

use crate::digest::sha256;
use crate::envelope::{Envelope, PAYLOAD_TYPE};
use crate::key::PublicKey;
use crate::statement::{Statement, StatementError};
use crate::text::excerpt;

/// A statement that a trusted key signed. Whether it is good enough is for the gate to say.
#[derive(Clone, Debug, PartialEq)]
pub struct Attestation {
    statement: Statement,
    signers: Vec<PublicKey>,
    digest: String,
}

/// Why an envelope does not open.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// It carries no signature.
    #[error("it is not signed")]
    Unsigned,
    /// No signature is a trusted key's over these bytes.
    #[error("no trusted key signed it: it was changed after signing, or signed with another key")]
    Untrusted,
    /// It is signed, as something else.
    #[error("its payload type is `{0}`, not `{PAYLOAD_TYPE}`")]
    PayloadType(String),
    /// It is signed, but is no statement that this release reads.
    #[error(transparent)]
    Statement(#[from] StatementError),
}

impl Rejection {
    /// Whether a trusted key signed the envelope all the same.
    pub fn is_authentic(&self) -> bool {
        !matches!(self, Self::Unsigned | Self::Untrusted)
    }
}

impl Attestation {
    /// Checks the signatures against `keys`, and only then reads the bytes that they cover.
    pub fn open(envelope: &Envelope, keys: &[PublicKey]) -> Result<Self, Rejection> {
        if envelope.signature_count() == 0 {
            return Err(Rejection::Unsigned);
        }
        let signers = envelope.signers(keys);
        if signers.is_empty() {
            return Err(Rejection::Untrusted);
        }
        Ok(Self { statement: Self::peek(envelope)?, signers, digest: sha256(&envelope.payload) })
    }

    /// What an envelope says, with no signature checked: for a signer who is about to vouch for it.
    pub fn peek(envelope: &Envelope) -> Result<Statement, Rejection> {
        if envelope.payload_type != PAYLOAD_TYPE {
            return Err(Rejection::PayloadType(excerpt(&envelope.payload_type)));
        }
        Ok(Statement::from_payload(&envelope.payload)?)
    }

    /// What was signed.
    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    /// The trusted keys that signed it.
    pub fn signers(&self) -> &[PublicKey] {
        &self.signers
    }

    /// The `sha256:` digest of the signed statement, which further signatures do not change.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}
