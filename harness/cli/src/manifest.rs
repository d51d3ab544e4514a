//! Reading the manifest that `--kubernetes` names.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use sandproof_attestations::text;
use sandproof_proofs::Kubernetes;

/// The most of a manifest, with room for a whole chart.
const LARGEST: u64 = 16 << 20;

/// stdin can be read only once.
fn stdin() -> Result<String> {
    static READ: OnceLock<Result<String, String>> = OnceLock::new();
    let read =
        READ.get_or_init(|| crate::stdin::read(LARGEST).map_err(|error| format!("{error:#}")));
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
