//! `--kubernetes`: a manifest's pod, and the copies of it that run on one node.

mod canary;
mod declared_rules;
mod evaluation;
pub(crate) mod link;
mod manifest;
pub(crate) mod node_pods;
mod on_node;
pub(crate) mod platform;
mod policies;
pub(crate) mod quota;

pub use manifest::Kubernetes;
pub(crate) use manifest::Reached;
pub(crate) use on_node::OnNode;
