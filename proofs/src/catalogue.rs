//! Every proof, in order. `list`, `explain` and the catalogue's page all read this.

use anyhow::anyhow;
use sandproof_attestations::record::{Layer, TargetKind};
use sandproof_attestations::text::closest;
use sandproof_protocol::Limits;

use crate::cure::Tool;
use crate::finding::list;
use crate::proof::{Proof, Suite};
use crate::suites::{adversarial, core, hardening};
use crate::weakening::WEAKENINGS;

/// Every built-in proof.
pub static CATALOGUE: &[Proof] = &[
    core::rules_semantics::PROOF,
    core::playground_semantics::PROOF,
    core::named_expressions::PROOF,
    core::no_credentials::PROOF,
    core::network_denied::PROOF,
    core::rootfs_read_only::PROOF,
    core::scratch_bounded::PROOF,
    core::deadline_kill::PROOF,
    core::image_pinned::PROOF,
    adversarial::network_egress::PROOF,
    adversarial::fork_bomb::PROOF,
    adversarial::output_flood::PROOF,
    adversarial::fabricated_actions::PROOF,
    adversarial::verdict_forging::PROOF,
    adversarial::busy_loop::PROOF,
    hardening::non_root::PROOF,
    hardening::no_capabilities::PROOF,
    hardening::no_new_privileges::PROOF,
    hardening::syscalls_filtered::PROOF,
    hardening::namespaces_private::PROOF,
    hardening::host_hidden::PROOF,
    hardening::no_inherited_fds::PROOF,
    hardening::memory_capped::PROOF,
    hardening::cpu_capped::PROOF,
    hardening::runs_isolated::PROOF,
    hardening::crash_leaves_nothing::PROOF,
    hardening::input_private::PROOF,
    hardening::protocol_strict::PROOF,
    hardening::auth_required::PROOF,
];

/// The built-in proof of this id.
pub fn find_proof(id: &str) -> anyhow::Result<&'static Proof> {
    let ids = || CATALOGUE.iter().map(|proof| proof.id);
    CATALOGUE.iter().find(|proof| proof.id == id).ok_or_else(|| unknown("proof", id, ids()))
}

/// The error for a misspelt name, with the nearest right one.
pub(crate) fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> anyhow::Error {
    match closest(name, known) {
        Some(near) => anyhow!("there is no {what} {name:?}; did you mean {near}?"),
        None => anyhow!("there is no {what} {name:?}; `sandproof list` shows them all"),
    }
}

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
    pub fn check(&self, custom: &[crate::CustomProof]) -> anyhow::Result<()> {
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
            || self.only.iter().any(|name| name == id)
    }
}

/// Why a proof has nothing to test on this kind of target, if so.
pub(crate) fn inapplicable(proof: &Proof, kind: TargetKind) -> Option<&'static str> {
    match (kind, proof.id) {
        (TargetKind::Command, _) if proof.layer == Layer::Executor => {
            Some("the executor round a command line is ours, not yours")
        }
        (TargetKind::Executor, "crash-leaves-nothing" | "no-inherited-fds") => {
            Some("it would take killing or restarting your executor")
        }
        _ => None,
    }
}

/// The catalogue as a Markdown page.
pub fn catalogue_page() -> String {
    let mut page = String::from(include_str!("catalogue.md"));
    let mut line = |text: String| page.extend([text.as_str(), "\n"]);
    for suite in Suite::ALL {
        line(format!("\n## Suite `{suite}`"));
        for proof in CATALOGUE.iter().filter(|proof| proof.suite == suite) {
            let layer = if proof.layer == Layer::Sandbox { "sandbox" } else { "executor" };
            let plugins =
                proof.plugins.iter().map(|p| format!("[{0}](../adversarial-plugins/{0})", p.name));
            line(format!("\n### `{}`\n\n{}\n", proof.id, proof.claim));
            line(format!("- Layer: {layer}. Plugin: {}.", list(plugins)));
            line(format!("- Risk: {}", proof.risk));
            line(format!("- Control: {}.", proof.control));
            line(format!(
                "- Broken by: {}.",
                list(proof.weakenings().map(|w| format!("`{}`", w.name)))
            ));
            if !proof.cis.is_empty() {
                line(format!("- CIS: {}.", list(proof.cis)));
            }
            line(format!("- Cure: {}", proof.cure(Tool::Unknown, &Limits::default())));
        }
    }
    line("\n## Weakenings\n\n| weakening | what it does | must break |\n|---|---|---|".into());
    for weakening in WEAKENINGS {
        let breaks = list(weakening.breaks.iter().map(|id| format!("`{id}`")));
        line(format!("| `{}` | {} | {breaks} |", weakening.name, weakening.does));
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_knows_exactly_these_proofs() {
        let ours: Vec<_> = CATALOGUE.iter().map(|proof| (proof.id, proof.layer)).collect();
        assert_eq!(ours, sandproof_attestations::catalogue::PROOFS);
    }

    #[test]
    fn every_proof_has_a_weakening() {
        for proof in CATALOGUE {
            assert!(
                proof.weakenings().next().is_some(),
                "nothing shows that {} can fail",
                proof.id
            );
        }
    }

    #[test]
    fn every_weakening_names_real_proofs() {
        for weakening in WEAKENINGS {
            assert!(!weakening.breaks.is_empty());
            assert!(weakening.breaks.iter().all(|id| find_proof(id).is_ok()), "{}", weakening.name);
        }
    }

    #[test]
    fn a_misspelt_id_suggests_the_right_one() {
        let selection = Selection { only: vec!["fork-bom".into()], ..Selection::default() };
        assert!(selection.check(&[]).unwrap_err().to_string().ends_with("did you mean fork-bomb?"));
    }
}
