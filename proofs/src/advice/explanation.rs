//! What `explain` and the manual say of a proof's findings and their cures.

use sandproof_attestations::run::Severity;

use crate::checks::proof::Proof;
use crate::rig::Expected;
use crate::run::cures::{TOOLS, with_limits};
use crate::words::distinct;

impl Proof {
    /// The id and the severity of each kind of finding that it can have.
    pub fn findings(&self) -> impl Iterator<Item = (String, Severity)> {
        self.faults.iter().map(|fault| (format!("{}/{}", self.id, fault.name), fault.severity))
    }

    /// What makes it hold at the default limits, with any tool.
    pub fn general_cure(&self) -> String {
        let cures = distinct(self.faults.iter().map(|fault| fault.cure));
        with_limits(&cures.join(" "), &Expected::default())
    }

    /// The same in the terms of each known tool, under the tool's name.
    pub fn tool_cures(&self) -> impl Iterator<Item = (&'static str, String)> {
        TOOLS.iter().filter_map(|tool| {
            let cures = distinct(self.faults.iter().filter_map(|fault| tool.cure(self.id, fault)));
            let text = with_limits(&cures.join(" "), &Expected::default());
            (!cures.is_empty()).then_some((tool.name.as_str(), text))
        })
    }
}

#[test]
fn every_tool_s_cure_is_for_a_real_finding() {
    for tool in TOOLS.iter() {
        for (key, cure) in &tool.cures {
            let key = &key.trim_end_matches(" without root").to_owned();
            let is_its = |proof: &Proof| proof.id == key || proof.findings().any(|it| it.0 == *key);
            assert!(crate::checks::catalogue::CATALOGUE.iter().any(is_its), "{}: {key}", tool.name);
            assert!(!with_limits(cure, &Expected::default()).contains('$'), "{cure}");
        }
    }
}
