//! Live proofs that a sandbox holds, and the weakenings that break them.
//!
//! A [`Prover`] runs the [`CATALOGUE`] against a [`Candidate`]. Nothing here signs or prints: the
//! result is a [`Run`](sandproof_attestations::run::Run).

#![forbid(unsafe_code)]

mod advice;
mod agents;
mod calibration;
mod checks;
mod decoys;
mod masking;
mod outside;
mod peek;
mod probe;
mod rig;
mod run;
mod targets;
mod verdict;
mod weakening;
mod witness;
mod words;

pub use advice::{Change, CuredSettings, Fixed, Fixer, Variant, catalogue_page, measured};
pub use agents::name::AgentName;
pub use agents::session::{AGENT_ARGUMENT, agent_main};
pub use agents::settings::AgentSettings;
pub use calibration::CALIBRATION_DEADLINE;
pub use checks::catalogue::{CATALOGUE, WEAKENINGS, find_proof, find_weakening};
pub use checks::custom::CustomProof;
pub use checks::proof::{Proof, Suite};
pub use decoys::canary::{CANARY_ARGUMENT, canary_main};
pub use outside::canary_server::{CanaryAddress, CanaryServer, CanarySettings};
pub use outside::entry::{ENTRY_ARGUMENT, entry_main};
pub use outside::holder::{HOLDER_ARGUMENT, holder_main};
pub use probe::posted::Api;
pub use probe::{Endpoint, without_fragment};
pub use rig::enforced;
pub use run::cluster::{WITNESS_ARGUMENT, witness_main};
pub use run::prover::{Interrupted, Proved, Prover};
pub use run::scheduler::Notice;
pub use run::selection::Selection;
pub use targets::stage::STAGE_ARGUMENT;
pub use targets::{Candidate, Kubernetes, Reference, RuntimeKind};
pub use weakening::Weakening;

/// The process that hosts the reference executor for a run.
pub fn stage_main() -> std::process::ExitCode {
    targets::stage::serve_plan(find_weakening)
}

/// Refuses a `[network]` that lists a host which its outside does not have.
pub fn check_network(network: &sandproof_attestations::run::Network) -> anyhow::Result<()> {
    outside::Outside::check(network)
}
