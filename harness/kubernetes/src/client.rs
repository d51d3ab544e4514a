//! What is read of a cluster: its nodes, Services and NetworkPolicies.

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::admin_policy;
use crate::api::Api;
use crate::controllers::tells_apart;
use crate::json::{items, labels, name, selects, text};
use crate::manifest::Manifest;
use crate::policy::Review;
use crate::progress::said;
use crate::sandbox_template::SandboxTemplate;
use crate::wire::Collection;

/// What a run needs in each namespace that it uses: a group, a resource and verbs. An API server
/// may check a WebSocket as `get`, as `create`, or as both.
const NEEDS: [(&str, &str, &[&str]); 6] = [
    ("batch", "jobs", &["create", "delete"]),
    ("", "pods", &["list", "watch"]),
    ("", "pods/exec", &["get", "create"]),
    ("", "pods/attach", &["get", "create"]),
    ("", "events", &["list", "watch"]),
    ("networking.k8s.io", "networkpolicies", &["list"]),
];

/// From this release, `exec` can close a command's stdin alone.
const LEAST_MINOR: u32 = 30;

/// A hosted cluster may write its release as `29+`.
fn is_too_old(version: &Value) -> bool {
    let minor = text(&version["minor"]).trim_end_matches('+').parse::<u32>();
    version["major"] == "1" && minor.is_ok_and(|minor| minor < LEAST_MINOR)
}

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

    pub(crate) async fn require_version(&self) -> anyhow::Result<()> {
        let asked = Collection { path: "/version".into(), ..Collection::default() };
        // A proxy may keep it back. A cluster that cannot be reached shows that at the next call.
        let version = self.api.list(&asked).await.unwrap_or_default();
        let name = text(&version["gitVersion"]);
        anyhow::ensure!(
            !is_too_old(&version),
            "the cluster is {name}, and sandproof needs Kubernetes 1.{LEAST_MINOR} or later"
        );
        Ok(())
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

    /// Each permission that a run would lack. The first namespace is the pod's.
    pub async fn lacks(&self, namespaces: &[&str], is_fleet: bool) -> anyhow::Result<Vec<String>> {
        let each = |namespace| {
            NEEDS.into_iter().flat_map(move |(group, resource, verbs)| {
                verbs.iter().map(move |verb| [namespace, group, resource, verb])
            })
        };
        let services = namespaces.first().map(|namespace| [*namespace, "", "services", "list"]);
        let nodes = is_fleet.then_some(["", "", "nodes", "list"]);
        let lacks = async |[namespace, group, whole, verb]: [&str; 4]| {
            let (resource, part) = whole.split_once('/').unwrap_or((whole, ""));
            let asked = json!({"namespace": namespace, "group": group, "resource": resource, "subresource": part, "verb": verb});
            let review = json!({"spec": {"resourceAttributes": asked}});
            let answer =
                self.api.create(&Collection::of("selfsubjectaccessreviews", ""), &review).await?;
            let place = if namespace.is_empty() { "the cluster" } else { namespace };
            anyhow::Ok(
                (answer["status"]["allowed"] != true).then(|| format!("{verb} {whole} in {place}")),
            )
        };
        let all = namespaces.iter().copied().flat_map(each).chain(services).chain(nodes);
        Ok(try_join_all(all.map(lacks)).await?.into_iter().flatten().collect())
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
        let copy = labels(&its["labels"]);
        let is_unlike = |selector: &Value| tells_apart(selector, &copy, manifest);
        let mut review =
            Review::new((&copy, &own), (&labels(&theirs["labels"]), &others), in_file, is_unlike);
        if let Some(template) = SandboxTemplate::of(&manifest.document) {
            review.expect_policy_of(&template, &own);
        }
        match admin_policy::all(&self.api).await {
            Ok(all) => {
                let may_select = |selector: &Value| selects(selector, &copy) || is_unlike(selector);
                review.overriding =
                    admin_policy::overriding(&all, text(&its["namespace"]), may_select);
            }
            Err(error) => review.unread = Some(error.to_string()),
        }
        Ok(review)
    }
}

#[test]
fn only_a_release_that_is_known_to_be_old_is_refused() {
    let refused = ["29", "29+", "30", "100", ""]
        .map(|minor| is_too_old(&json!({"major": "1", "minor": minor})));
    assert_eq!(refused, [true, true, false, false, false]);
}
