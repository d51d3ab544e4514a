//! The text round a key, and the file that holds it.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::error::{KeyError, damaged};
use crate::text::{self, ReadError};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// The label given to an OpenSSH public key, which has no armour of its own.
pub(super) const OPENSSH_LINE: &str = "OPENSSH PUBLIC LINE";

/// A key out of its text. Secret stores and editors indent, join and rewrap the lines of a key,
/// which a strict PEM parser refuses.
pub(super) struct Armoured<'a> {
    pub(super) label: &'a str,
    pub(super) bytes: Vec<u8>,
}

impl<'a> Armoured<'a> {
    pub(super) fn find(text: &'a str) -> Result<Self, KeyError> {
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

pub(super) fn read<K>(path: &Path, parse: fn(&str) -> Result<K, KeyError>) -> Result<K, ReadError> {
    parse(&text::read(path, MAX_FILE_BYTES)?).map_err(|error| ReadError::new(path, error))
}
