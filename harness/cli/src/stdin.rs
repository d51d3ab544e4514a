//! Standard input, read where it is, since it cannot always be opened again by name.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use sandproof_attestations::text;

/// As [`text::read`] reads a file.
pub fn read(limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(limit + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() as u64 <= limit, "stdin is larger than the limit of {} MiB", limit >> 20);
    text::decode(&bytes).context("cannot read stdin")
}
