//! What is read of a cluster: its nodes, Services and NetworkPolicies.

use serde_json::Value;

use crate::api::Api;
use crate::json::{items, labels, name, text};
use crate::manifest::Manifest;
use crate::policy::Review;
use crate::progress::said;
use crate::wire::Collection;

/// A node that a selector chose.
pub struct Node {
    /// Its name.
    pub name: String,
    /// What the cluster says of it, if it is not ready.
    pub trouble: Option<String>,
}

/// The way to a cluster.
pub struct Client {
    pub(crate) api: Api,
}

impl Client {
    /// Reads the kubeconfig, and contacts nothing yet.
    pub async fn connect(context: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self { api: Api::connect(context).await? })
    }

    /// The namespace of the kubeconfig's context.
    pub fn usual_namespace(&self) -> &str {
        self.api.usual_namespace()
    }

    async fn all(&self, of: Collection) -> anyhow::Result<Vec<Value>> {
        Ok(items(&self.api.list(&of).await?["items"]).to_vec())
    }

    /// The nodes that a label selector chooses; all, if it is empty.
    pub async fn nodes(&self, selector: &str) -> anyhow::Result<Vec<Node>> {
        let all =
            self.all(Collection { labels: selector.into(), ..Collection::of("nodes", "") }).await?;
        let node = |it: &Value| {
            let ready = items(&it["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
            let trouble = ready
                .filter(|it| it["status"] != "True")
                .map(|it| format!("it is not ready: {}", said(it)));
            Node { name: name(it).into(), trouble }
        };
        Ok(all.iter().map(node).collect())
    }

    /// The Services of a namespace.
    pub async fn services(&self, namespace: &str) -> anyhow::Result<Vec<Value>> {
        self.all(Collection::of("services", namespace)).await
    }

    /// The NetworkPolicies that bear on a pod and on the canary that it tries, each given by its object.
    pub async fn review(
        &self,
        pod: &Value,
        canary: &Value,
        manifest: &Manifest,
    ) -> anyhow::Result<Review> {
        let [its, theirs] = [pod, canary].map(|it| &it["metadata"]);
        let policies =
            |it: &Value| self.all(Collection::of("networkpolicies", text(&it["namespace"])));
        let (own, others) = tokio::try_join!(policies(its), policies(theirs))?;
        let in_file = manifest.others("NetworkPolicy", text(&its["namespace"]));
        Ok(Review::new(
            (&labels(&its["labels"]), &own),
            (&labels(&theirs["labels"]), &others),
            in_file,
        ))
    }
}
