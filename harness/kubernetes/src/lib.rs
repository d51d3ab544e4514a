//! Pods for sandproof: manifests, their harmless copies, and the cluster that runs them.
//!
//! This crate is a part of sandproof, and its items may change in any release.

#![forbid(unsafe_code)]

mod admin_policy;
#[cfg_attr(not(feature = "client"), path = "no_api.rs")]
mod api;
mod client;
mod cluster;
mod controllers;
mod cure;
mod guest;
mod job_watch;
mod jobs;
mod json;
mod manifest;
mod pod;
mod pod_facts;
mod policy;
mod progress;
mod sandbox_template;
mod template;
mod wire;
mod yaml;

pub use client::{Client, Node};
pub use cluster::Cluster;
pub use cure::Bounds;
pub use guest::{Files, Guest};
pub use manifest::{Manifest, Unsafe, is_name};
pub use pod::Pod;
pub use pod_facts::{PodFacts, without_secrets};
pub use policy::{Opening, Review};
pub use progress::{Refusal, helper_hint};
pub use template::{Template, WITNESS_HOME};
pub use wire::Stream;
