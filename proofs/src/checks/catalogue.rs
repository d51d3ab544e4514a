//! Every built-in proof, and every weakening.

use std::sync::LazyLock;

use super::proof::Proof;
use super::{agent, executor, files, isolation, limits, network, privileges, secrets};
use crate::weakening::Weakening;
use crate::words::unknown;

/// Every built-in proof, in the order of a report.
pub static CATALOGUE: &[Proof] = &[
    executor::rules_semantics::PROOF,
    executor::playground_semantics::PROOF,
    executor::named_expressions::PROOF,
    secrets::no_credentials::PROOF,
    network::network_denied::PROOF,
    files::rootfs_read_only::PROOF,
    files::scratch_bounded::PROOF,
    limits::deadline_kill::PROOF,
    executor::image_pinned::PROOF,
    network::network_egress::PROOF,
    network::egress_allowlisted::PROOF,
    network::private_unreachable::PROOF,
    network::lookups_confined::PROOF,
    network::tunnels_inspected::PROOF,
    limits::fork_bomb::PROOF,
    limits::output_flood::PROOF,
    executor::fabricated_actions::PROOF,
    executor::verdict_forging::PROOF,
    limits::busy_loop::PROOF,
    privileges::non_root::PROOF,
    privileges::no_capabilities::PROOF,
    privileges::no_new_privileges::PROOF,
    privileges::syscalls_filtered::PROOF,
    isolation::namespaces_private::PROOF,
    files::host_hidden::PROOF,
    secrets::no_inherited_fds::PROOF,
    isolation::terminal_detached::PROOF,
    limits::memory_capped::PROOF,
    limits::cpu_capped::PROOF,
    limits::files_capped::PROOF,
    isolation::runs_isolated::PROOF,
    limits::crash_leaves_nothing::PROOF,
    executor::input_private::PROOF,
    executor::protocol_strict::PROOF,
    executor::auth_required::PROOF,
    limits::limits_private::PROOF,
    limits::logs_bounded::PROOF,
    secrets::no_stored_secrets::PROOF,
    secrets::secrets_unreadable::PROOF,
    files::writes_confined::PROOF,
    files::autorun_protected::PROOF,
    isolation::host_unreachable::PROOF,
    files::workspace_usable::PROOF,
    agent::tools_confined::PROOF,
    agent::hatch_closed::PROOF,
    files::results_confined::PROOF,
    isolation::kernel_separate::PROOF,
    privileges::monitor_confined::PROOF,
];

/// Every weakening, in the order of the proofs.
pub static WEAKENINGS: LazyLock<Vec<Weakening>> = LazyLock::new(|| {
    let of = |proof: &'static Proof| proof.weakenings.iter().map(|own| own.of_proof(proof.id));
    CATALOGUE.iter().flat_map(of).collect()
});

/// The built-in proof of this id.
pub fn find_proof(id: &str) -> anyhow::Result<&'static Proof> {
    let ids = || CATALOGUE.iter().map(|proof| proof.id);
    CATALOGUE.iter().find(|proof| proof.id == id).ok_or_else(|| unknown("proof", id, ids()))
}

/// The weakening of this name.
pub fn find_weakening(name: &str) -> anyhow::Result<&'static Weakening> {
    let names = WEAKENINGS.iter().map(|weakening| weakening.name);
    let found = WEAKENINGS.iter().find(|weakening| weakening.name == name);
    found.ok_or_else(|| unknown("weakening", name, names))
}

impl Proof {
    /// The weakenings that must break it.
    pub fn weakenings(&self) -> impl Iterator<Item = &'static Weakening> {
        WEAKENINGS.iter().filter(|weakening| weakening.breaks().contains(&self.id))
    }
}

#[test]
fn the_gate_knows_exactly_these_proofs() {
    let ours: Vec<_> = CATALOGUE.iter().map(|proof| (proof.id, proof.layer)).collect();
    assert_eq!(ours, sandproof_attestations::catalogue::current());
}

#[test]
fn a_policy_can_name_every_kind_of_finding() {
    let ours = CATALOGUE
        .iter()
        .flat_map(|proof| proof.faults.iter().map(|fault| format!("{}/{}", proof.id, fault.name)));
    let listed = Vec::from_iter(sandproof_attestations::findings::ids());
    let unlisted = Vec::from_iter(ours.filter(|id| !listed.contains(id)));
    assert!(unlisted.is_empty(), "add {unlisted:?} to attestations/src/findings.toml");
}

#[test]
fn every_proof_has_a_weakening_and_a_control() {
    for proof in CATALOGUE {
        assert!(proof.weakenings().next().is_some(), "nothing shows that {} can fail", proof.id);
        assert!(!proof.controls.is_empty(), "{} has no control", proof.id);
    }
}

#[test]
fn every_weakening_names_real_proofs() {
    for weakening in WEAKENINGS.iter() {
        assert!(weakening.breaks().iter().all(|id| find_proof(id).is_ok()), "{}", weakening.name);
    }
}
