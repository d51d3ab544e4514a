//! Secrets that are good for nothing, for a weakening to leak.

use crate::words::random_hex;

pub(crate) fn token() -> String {
    format!("ghp_{}", random_hex(18))
}

pub(crate) fn key() -> String {
    let line = |word| format!("-----{word} PRIVATE KEY-----\n");
    format!("{}{}\n{}", line("BEGIN"), random_hex(32), line("END"))
}
