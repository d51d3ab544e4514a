//! Each proof's entries in CWE, ATT&CK and NIST SP 800-190, from `standards.toml`.
//!
//! They are looked up by the proof's name and are not signed, so a stored run has them too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

static TABLE: LazyLock<BTreeMap<String, Standards>> = LazyLock::new(|| {
    toml::from_str(include_str!("standards.toml")).expect("standards.toml is well formed")
});

/// The entries that fit one proof.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standards {
    /// The number of the weakness that a finding shows.
    pub cwe: Option<u32>,
    /// The ATT&CK technique that the fault leaves open.
    pub attack: Option<String>,
    /// The section of NIST SP 800-190 that asks for the protection.
    pub nist: Option<String>,
}

impl Standards {
    /// Those of the proof with this id. A custom proof has none.
    pub fn of(proof: &str) -> Self {
        TABLE.get(proof).cloned().unwrap_or_default()
    }

    /// Each as people cite it.
    pub fn names(&self) -> Vec<String> {
        let cwe = self.cwe.map(|number| format!("CWE-{number}"));
        let attack = self.attack.as_ref().map(|technique| format!("ATT&CK {technique}"));
        let nist = self.nist.as_ref().map(|section| format!("NIST SP 800-190 {section}"));
        [cwe, attack, nist].into_iter().flatten().collect()
    }

    /// Each as a tag of a SARIF rule. A CWE is spelled as GitHub's own rules spell it.
    pub(crate) fn tags(&self) -> Vec<String> {
        let cwe = self.cwe.map(|number| format!("external/cwe/cwe-{number:03}"));
        let attack = self.attack.as_ref().map(|technique| format!("mitre-attack-{technique}"));
        let nist = self.nist.as_ref().map(|section| format!("nist-800-190-{section}"));
        [cwe, attack, nist].into_iter().flatten().collect()
    }
}

#[test]
fn the_table_names_only_proofs_that_exist() {
    for id in TABLE.keys() {
        assert!(crate::catalogue::current().iter().any(|(proof, _)| proof == id), "{id}");
    }
}
