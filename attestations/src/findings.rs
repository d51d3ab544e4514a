//! The kinds of finding that a policy can name. `findings.toml` lists them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalogue::{CUSTOM_PREFIX, proof_of};
use crate::text::{closest, excerpt};

/// The kind of finding that this release gives a custom proof.
const CUSTOM_KIND: &str = "unexpected";

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    toml::from_str(include_str!("findings.toml")).expect("findings.toml is well formed")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    kinds: BTreeMap<String, Vec<String>>,
    milder: Vec<Milder>,
}

/// What is left of a finding once it is partly cured.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Milder {
    pub(crate) graver: String,
    findings: Vec<String>,
    /// The graver one's subject, where that is not the milder one's.
    pub(crate) at: Option<String>,
}

/// The id of each kind of finding that any catalogue has had.
pub fn ids() -> impl Iterator<Item = String> {
    let proofs = TABLES.kinds.iter();
    proofs.flat_map(|(proof, kinds)| kinds.iter().map(move |kind| format!("{proof}/{kind}")))
}

/// The graver findings of which this one can be the rest.
pub(crate) fn graver_than(id: &str) -> impl Iterator<Item = &'static Milder> {
    TABLES.milder.iter().filter(move |milder| milder.findings.iter().any(|known| known == id))
}

/// Refuses a misspelled id. No list has the kinds of a custom proof, so there it refuses only a near miss.
pub(crate) fn check(id: &str) -> Result<(), String> {
    let proof = proof_of(id).unwrap_or_default();
    let kind = id.get(proof.len() + 1..).unwrap_or_default();
    let is_custom = proof.starts_with(CUSTOM_PREFIX);
    let listed = TABLES.kinds.get(proof).into_iter().flatten().map(String::as_str);
    let known = Vec::from_iter(listed.chain(is_custom.then_some(CUSTOM_KIND)));
    let cure = match closest(kind, known.iter().copied()) {
        _ if known.contains(&kind) => return Ok(()),
        Some(right) => format!("did you mean `{}/{right}`?", excerpt(proof)),
        None if is_custom => return Ok(()),
        None => format!("the findings of that proof are {}", known.join(", ")),
    };
    Err(format!("unknown finding `{}` in a waiver; {cure}", excerpt(id)))
}

#[test]
fn a_milder_finding_is_a_known_one_of_the_same_proof() {
    for Milder { graver, findings, .. } in &TABLES.milder {
        assert_eq!(check(graver), Ok(()));
        for id in findings {
            assert_eq!((check(id), proof_of(id)), (Ok(()), proof_of(graver)));
        }
    }
}
