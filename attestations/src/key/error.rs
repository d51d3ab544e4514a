//! Why some text is not a usable key.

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
    #[error(
        "the key is encrypted; give one with no passphrase, as `sandproof keygen NAME` makes, \
         or have its own tool sign through --sign-cmd"
    )]
    Encrypted,
    /// A key of an algorithm or a curve that is not read.
    #[error(
        "it is {0}, and only Ed25519 and ECDSA P-256 are read; `sandproof keygen NAME` makes a pair"
    )]
    Algorithm(&'static str),
    /// A certificate.
    #[error("it is a certificate; give the bare key")]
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

impl KeyError {
    pub(super) const RSA: Self = Self::Algorithm("an RSA key");
    pub(super) const OTHER_CURVE: Self =
        Self::Algorithm("an ECDSA key that does not name the curve P-256");
    pub(super) const OTHER: Self = Self::Algorithm("another kind of key");

    /// For a PEM label that neither half is read from.
    pub(super) fn of_label(label: &str) -> Self {
        match label.split(' ').next() {
            Some("ENCRYPTED") => Self::Encrypted,
            Some("RSA") => Self::RSA,
            Some("CERTIFICATE") => Self::Certificate,
            _ => Self::OTHER,
        }
    }
}

pub(super) fn damaged<E>(_: E) -> KeyError {
    KeyError::Damaged
}
