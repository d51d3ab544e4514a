//! Running a probe in a fresh sandbox, and returning what came out. Nothing here knows what it means.

mod broker;
mod client;
mod endpoint;
mod executor;
mod http;
pub(crate) mod posted;
mod probe;
mod reply;

pub(crate) use broker::{Broker, Errand, Hearing};
pub(crate) use client::{Client, Way};
pub use endpoint::{Endpoint, without_fragment};
pub(crate) use probe::{Probe, sources};
pub(crate) use reply::{Reply, Sent, Trouble};
