//! Ed25519 and ECDSA P-256 keys, in the forms that OpenSSL, OpenSSH and cosign write.
//!
//! The key alone decides the algorithm of a signature: nothing in an envelope can name another.
//! No error quotes the text of a key.

mod algorithm;
mod armour;
mod error;
mod private;
mod public;

pub use algorithm::Algorithm;
pub use error::KeyError;
pub use private::PrivateKey;
pub use public::PublicKey;
