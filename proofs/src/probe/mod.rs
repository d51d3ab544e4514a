//! Running a probe in a fresh sandbox, and returning what came out. Nothing here knows what it means.

mod abort;
mod answer;
mod client;
mod cluster_call;
mod endpoint;
mod executor;
pub(crate) mod http;
pub(crate) mod posted;
mod reply;
mod request;
pub(crate) mod roster;

pub(crate) use abort::Abort;
pub(crate) use answer::{Answer, Found};
pub(crate) use client::{Client, Way};
pub(crate) use cluster_call::{ClusterCall, ClusterLink};
pub use endpoint::{Endpoint, without_fragment};
pub(crate) use reply::{Reply, Sent, Trouble};
pub(crate) use request::Probe;
pub(crate) use roster::{Roster, Seat};
