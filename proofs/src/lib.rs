//! Live proofs that a sandbox holds, and the weakenings that break them.
//!
//! A [`Prover`] runs the [`CATALOGUE`] against a [`Candidate`]. Nothing here signs or prints: the
//! result is a [`Run`](sandproof_attestations::run::Run).

#![forbid(unsafe_code)]

mod calibration;
mod catalogue;
mod channel;
mod contact;
mod cures;
mod custom;
mod entry;
mod fix;
mod masking;
mod page;
mod pods;
mod proof;
mod proving;
mod rig;
mod scheduler;
mod session;
mod suites;
mod targets;
mod verdict;
mod witness;
mod words;

pub use calibration::CALIBRATION_DEADLINE;
pub use catalogue::{Selection, find_proof};
pub use channel::posted::Api;
pub use channel::{Endpoint, without_fragment};
pub use custom::CustomProof;
pub use fix::{Change, Fix};
pub use page::catalogue_page;
pub use pods::{WITNESS_ARGUMENT, witness_main};
pub use proof::{Proof, Suite};
pub use rig::canary::{CANARY_ARGUMENT, canary_main};
pub use rig::enforced;
pub use scheduler::Notice;
pub use session::{Interrupted, Proved, Prover};
pub use suites::CATALOGUE;
pub use targets::stage::{STAGE_ARGUMENT, stage_main};
pub use targets::weakening::{WEAKENINGS, Weakening, find_weakening};
pub use targets::{Candidate, Kubernetes, Reference, RuntimeKind};
