//! All that one target provides to a proof: a channel, a witness, decoys, canaries and a ledger.
//!
//! A rig never tells a proof what kind of target it is, or whether a weakening is on.

mod assembly;
pub(crate) mod bridge;
pub(crate) mod canary;
mod decoys;
mod doorbells;
mod expected;
mod ledger;
mod monitors;
mod parts;
mod places;
mod seat;
pub(crate) mod sites;
mod steady;
mod supervisor;
pub(crate) mod survivors;
mod terminal;
mod together;

pub(crate) use assembly::{First, Ground, REPORT_ROOM, Rig, longest_reply};
pub(crate) use decoys::Decoys;
pub(crate) use doorbells::Doorbell;
pub use expected::enforced;
pub(crate) use expected::{Expected, Habits, InPod, View};
pub(crate) use ledger::{Ledger, Made};
pub(crate) use parts::{Change, Collector, Launched, Launcher, Need, Parts, Pinning, SecondImage};
pub(crate) use places::Furnishing;
pub(crate) use supervisor::Supervisor;
pub(crate) use terminal::Terminal;
