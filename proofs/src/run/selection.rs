//! Choosing among the proofs.

use anyhow::anyhow;

use crate::checks::catalogue::CATALOGUE;
use crate::checks::custom::CustomProof;
use crate::checks::proof::Suite;
use crate::words::unknown;

/// Which proofs to run: those of these suites and these ids, or all when both are empty.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names of suites; `custom` is the user's own proofs.
    pub suites: Vec<String>,
    /// Ids of proofs.
    pub only: Vec<String>,
}

impl Selection {
    /// Refuses a name that selects nothing.
    pub fn check(&self, custom: &[CustomProof]) -> anyhow::Result<()> {
        if custom.is_empty() && self.suites.iter().any(|name| name == "custom") {
            return Err(anyhow!(
                "the suite custom is your own proofs; give them with --plugins DIR"
            ));
        }
        let suites = || Suite::ALL.map(Suite::name).into_iter().chain(["custom"]);
        if let Some(suite) = self.suites.iter().find(|name| !suites().any(|known| known == *name)) {
            return Err(unknown("suite", suite, suites()));
        }
        let ids = || CATALOGUE.iter().map(|proof| proof.id).chain(custom.iter().map(|c| c.id()));
        match self.only.iter().find(|id| !ids().any(|known| known == *id)) {
            Some(id) => Err(unknown("proof", id, ids())),
            None => Ok(()),
        }
    }

    pub(crate) fn has(&self, id: &str, suite: &str) -> bool {
        (self.suites.is_empty() && self.only.is_empty())
            || self.suites.iter().any(|name| name == suite)
            || self.names(id)
    }

    pub(crate) fn names(&self, id: &str) -> bool {
        self.only.iter().any(|name| name == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_id_suggests_the_right_one() {
        let selection = Selection { only: vec!["fork-bom".into()], ..Selection::default() };
        assert!(selection.check(&[]).unwrap_err().to_string().ends_with("did you mean fork-bomb?"));
    }
}
