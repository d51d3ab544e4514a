//! The crate's behaviour through its public API. These tests need no other program.

mod accept;
mod accept_layout;
mod case;
mod diffs;
mod envelopes;
#[path = "../fixture/mod.rs"]
mod fixture;
#[path = "../fixture/fleet.rs"]
mod fleet;
mod fleets;
mod formats;
mod full;
mod gate_agent;
mod gate_authenticity;
mod gate_default;
mod gate_findings;
mod gate_fleets;
mod gate_policy;
mod gate_services;
mod gate_terms;
mod keys;
mod keys_p256;
mod policy_files;
mod properties;
mod report_findings;
mod reports;
mod sample;
mod terms;
mod text;
