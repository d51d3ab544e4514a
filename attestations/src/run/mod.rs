//! What one run promised and what it saw: the `predicate.sandproof` extension of an attestation.

mod agent;
mod allowances;
mod calibration;
mod cause;
mod destination;
mod doubts;
mod limits;
mod network;
pub(crate) mod plain;
mod pod;
mod proof;
mod protect;
pub(crate) mod tables;
mod target;
mod terms;
mod whole;
mod worst;
mod writable;

pub use agent::Agent;
pub use allowances::Allowances;
pub use calibration::{Calibration, Trial, TrialOutcome};
pub use cause::Cause;
pub use destination::{Destination, ZONE};
pub use doubts::shared_doubts;
pub use limits::{Limits, LimitsTable};
pub use network::{Egress, Network, Whereabouts};
pub use plain::{Clock, Evidence, Figure, Layer, Outcome, Source, TestResult, Unit};
pub use pod::{Fleet, Pod};
pub use proof::{Doubt, EvidenceLevel, Extent, Finding, HostMount, Proof, Severity};
pub use protect::Protect;
pub use target::{Host, Target, TargetKind};
pub use terms::{Excuse, Terms, TermsError};
pub(crate) use whole::FEATURES;
pub use whole::Run;
pub use writable::Writable;
