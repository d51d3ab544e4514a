//! Live proofs that a sandbox holds, and the weakenings that break them.
//!
//! A [`Session`] runs the [`CATALOGUE`] against a [`Target`], always through the protocol's HTTP
//! route. Nothing here signs or prints: the result is a [`Run`](sandproof_attestations::record::Run).

#![forbid(unsafe_code)]

mod calibration;
mod canary;
mod catalogue;
mod client;
mod cure;
mod custom;
mod finding;
mod lab;
mod probe;
mod proof;
mod scheduler;
mod session;
mod stage;
mod suites;
mod survivors;
mod target;
mod weakening;
mod witness;

pub use calibration::CALIBRATION_DEADLINE;
pub use canary::{CANARY_ARGUMENT, canary_main};
pub use catalogue::{CATALOGUE, Selection, catalogue_page, find_proof};
pub use client::Endpoint;
pub use cure::Tool;
pub use custom::CustomProof;
pub use proof::{Proof, Suite};
pub use scheduler::Event;
pub use session::{Interrupted, Session};
pub use stage::{STAGE_ARGUMENT, stage_main};
pub use target::{Reference, RuntimeKind, Target};
pub use weakening::{WEAKENINGS, Weakening, find_weakening};

/// Fresh random text of twice this many hex digits.
fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the kernel gives random bytes");
    hex::encode(random)
}
