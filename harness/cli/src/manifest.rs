//! Reading the manifest that `--kubernetes` names.

use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use sandproof_attestations::text;
use sandproof_proofs::Kubernetes;

/// The most of a manifest, with room for a whole chart.
const LARGEST: u64 = 16 << 20;

/// stdin can be read only once.
fn stdin() -> Result<String> {
    static READ: OnceLock<Result<String, String>> = OnceLock::new();
    let read = || {
        let mut bytes = Vec::new();
        std::io::stdin().take(LARGEST + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST, "it is larger than {} MiB", LARGEST >> 20);
        Ok(text::decode(&bytes)?)
    };
    let read = READ.get_or_init(|| read().map_err(|error| format!("cannot read stdin: {error}")));
    read.clone().map_err(|why| anyhow!(why))
}

/// The pod in a file, or with `-` in stdin.
pub fn read(file: &str, container: Option<&str>) -> Result<Kubernetes> {
    let (name, text) = match file {
        "-" => ("stdin", stdin()?),
        _ => (file, text::read(Path::new(file), LARGEST)?),
    };
    Kubernetes::new(&text, container).with_context(|| name.to_owned())
}
