//! A pod under test, and the fleet of nodes on which it was tested.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::sha256;

/// The pod that `--kubernetes` named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pod {
    /// Where it ran.
    pub namespace: String,
    /// The container that was tested.
    pub container: String,
    /// Its labels, by which network policies select it.
    pub labels: BTreeMap<String, String>,
    /// `sha256:` of its spec as the manifest has it, with sorted keys. The spec itself may hold secrets.
    pub spec_digest: String,
    /// The kind and the name of the manifest's document: `Deployment/runner`.
    pub source: String,
    /// Its spec as the cluster admitted it, without commands, arguments and the values of variables.
    pub admitted: Option<Value>,
    /// The node on which it ran.
    pub node: Option<String>,
    /// The namespace of the witness pod, if there was one.
    pub witness_namespace: Option<String>,
    /// `--guest-image` as typed.
    pub guest_image: Option<String>,
}

impl Pod {
    /// A pod as its manifest has it, which has not run yet.
    pub fn new(
        source: impl Into<String>,
        namespace: impl Into<String>,
        container: impl Into<String>,
        labels: BTreeMap<String, String>,
        spec: &Value,
    ) -> Self {
        let mut spec = spec.clone();
        spec.sort_all_objects();
        Self {
            namespace: namespace.into(),
            container: container.into(),
            labels,
            spec_digest: sha256(spec.to_string().as_bytes()),
            source: source.into(),
            admitted: None,
            node: None,
            witness_namespace: None,
            guest_image: None,
        }
    }

    /// What enters the target's digest.
    pub(super) fn identity(&self) -> Value {
        json!({"pod": [self.namespace, self.container, self.labels, self.spec_digest]})
    }
}

/// The nodes that one `prove --nodes` chose. Each has a run of its own, with this same record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    /// The random value that its runs share.
    pub nonce: String,
    /// `--nodes` as typed: `all`, or a label selector.
    pub selector: String,
    /// The name of each node, sorted.
    pub nodes: Vec<String>,
}

impl Fleet {
    /// The fleet of these nodes.
    pub fn new(
        nonce: impl Into<String>,
        selector: impl Into<String>,
        mut nodes: Vec<String>,
    ) -> Self {
        nodes.sort();
        Self { nonce: nonce.into(), selector: selector.into(), nodes }
    }
}
