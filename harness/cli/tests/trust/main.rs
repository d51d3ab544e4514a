//! Keys, signing, the gate and reports, through the binary.

mod accept;
mod bulk;
mod commands;
#[path = "../desk/mod.rs"]
mod desk;
#[path = "../../../../attestations/tests/fixture/fleet.rs"]
mod fleet;
mod fleets;
mod publishing;
mod sign_cmd;
