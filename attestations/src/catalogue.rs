//! The names of the proofs that a run may hold. `catalogue.toml` lists them, with their profiles.
//!
//! The gate keeps its own list, so that an attestation cannot shorten it or relabel a proof.

use std::sync::LazyLock;

use crate::run::Layer;
use crate::run::tables::TABLES;
pub use crate::run::tables::VERSION;

/// The start of the id of each of the user's own proofs.
pub const CUSTOM_PREFIX: &str = "custom/";

/// The proofs of each version, from 1.
static VERSIONS: LazyLock<[Vec<(&str, Layer)>; VERSION as usize]> = LazyLock::new(|| {
    std::array::from_fn(|place| {
        let known = TABLES.proofs.iter().filter(|entry| entry.since as usize <= place + 1);
        known.map(|entry| (entry.id.as_str(), entry.layer)).collect()
    })
});

/// Every proof of catalogue [`VERSION`], in the order of a report.
pub fn current() -> &'static [(&'static str, Layer)] {
    &VERSIONS[VERSION as usize - 1]
}

/// The proofs of a catalogue version, if this release knows it.
pub fn proofs(version: u32) -> Option<&'static [(&'static str, Layer)]> {
    VERSIONS.get(version.checked_sub(1)? as usize).map(Vec::as_slice)
}

/// The proof in the id of a finding: `PROOF/KIND`, or `custom/NAME/KIND`.
pub(crate) fn proof_of(finding: &str) -> Option<&str> {
    let own = finding.strip_prefix(CUSTOM_PREFIX).unwrap_or(finding);
    let (_, kind) =
        own.split_once('/').filter(|(name, kind)| !name.is_empty() && !kind.is_empty())?;
    Some(&finding[..finding.len() - kind.len() - 1])
}
