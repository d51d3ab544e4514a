//! All that one target provides to a proof: a way to run probes, a witness, decoys and its platform.
//!
//! A rig never tells a proof what kind of target it is, or whether a weakening is on.

mod assembly;
pub(crate) mod bridge_canary;
mod expected;
mod homes;
mod lanes;
mod monitors;
mod parts;
pub(crate) mod platform;
pub(crate) mod recorder;
pub(crate) mod remote_canary;
mod shared_facts;
mod shared_sandbox;
mod shared_turn;
mod stable_names;
pub(crate) mod survivors;

pub(crate) use assembly::{First, REPORT_ROOM, Rig, Setup, longest_reply};
pub use expected::enforced;
pub(crate) use expected::{Expected, View};
pub(crate) use homes::{MOVED, user_homes};
pub(crate) use lanes::Lane;
pub(crate) use parts::{
    Change, Collector, Covered, Launched, Launcher, Need, Parts, Pinning, SEARCH_DEADLINE,
    SecondImage,
};
pub(crate) use platform::Platform;
