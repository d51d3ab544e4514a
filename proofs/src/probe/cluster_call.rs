//! Asking for what only a cluster's client can do. The proofs may run elsewhere, in a witness pod.

use async_trait::async_trait;
use sandproof_plugins::{self as plugins, Plugin};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The plugins that leave nothing behind and meet no limit, and so can take turns in one pod.
const TIDY: [Plugin; 14] = [
    plugins::CPU,
    plugins::ECHO,
    plugins::EGRESS,
    plugins::ENVIRONMENT,
    plugins::FILTERS,
    plugins::HOST,
    plugins::NAMESPACES,
    plugins::OPEN_FILES,
    plugins::ROOT_MOUNT,
    plugins::SCRATCH,
    plugins::STATUS,
    plugins::STORED_SECRETS,
    plugins::SYSCALLS,
    plugins::TALKS,
];

#[derive(Serialize, Deserialize)]
pub(crate) enum ClusterCall {
    /// Gives the report for a request, from a pod of its own or the one that is shared.
    Evaluate {
        request: Value,
        is_tidy: bool,
    },
    /// Starts a canary pod, and gives its addresses.
    OpenCanary,
    /// Says what it has heard of this word, and removes that pod.
    CloseCanary(String),
    /// The three calls to the outside of `[network]`, each with its word.
    Watch(String),
    Heard(String),
    End(String),
}

#[async_trait(?Send)]
pub(crate) trait ClusterLink {
    /// What fails in the cluster ends the whole run, so this never returns without an answer.
    async fn call(&self, call: ClusterCall) -> Value;
}

pub(super) fn is_tidy(plugin: Plugin) -> bool {
    TIDY.iter().any(|it| it.name == plugin.name)
}
