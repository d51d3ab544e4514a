//! AdminNetworkPolicy and ClusterNetworkPolicy, whose rules come before those of any NetworkPolicy.

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::api::Api;
use crate::json::{Labels, items, name, selects, text};
use crate::wire::Collection;

const GROUP: &str = "policy.networking.k8s.io";
const KINDS: [&str; 2] = ["adminnetworkpolicies", "clusternetworkpolicies"];
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// All that the cluster has. Most clusters know neither kind.
pub(crate) async fn all(api: &Api) -> anyhow::Result<Vec<Value>> {
    let get = async |path: String| api.list(&Collection { path, ..Collection::default() }).await;
    let groups = get("/apis".into()).await?;
    let versions = items(&groups["groups"]).iter().filter(|group| group["name"] == GROUP);
    let paths = versions
        .flat_map(|group| items(&group["versions"]))
        .map(|version| format!("/apis/{}", text(&version["groupVersion"])));
    let mut policies = Vec::new();
    for path in paths {
        let served = get(path.clone()).await?;
        let kinds = items(&served["resources"]).iter().map(|resource| text(&resource["name"]));
        let lists =
            kinds.filter(|kind| KINDS.contains(kind)).map(|kind| get(format!("{path}/{kind}")));
        policies.extend(
            try_join_all(lists).await?.iter().flat_map(|list| items(&list["items"]).to_vec()),
        );
    }
    Ok(policies)
}

/// Of a namespace's labels only its name is known, so no term about another rules it out.
fn may_select_namespace(selector: &Value, namespace: &str) -> bool {
    let by_name =
        items(&selector["matchExpressions"]).iter().filter(|rule| rule["key"] == NAMESPACE_NAME);
    let labels = Labels::from([(NAMESPACE_NAME.into(), namespace.into())]);
    selector["matchLabels"].get(NAMESPACE_NAME).is_none_or(|wanted| wanted == namespace)
        && selects(&json!({"matchExpressions": Vec::from_iter(by_name)}), &labels)
}

/// Those that may let something out of a pod, whatever its NetworkPolicies say.
pub(crate) fn overriding(
    policies: &[Value],
    namespace: &str,
    may_select_pod: impl Fn(&Value) -> bool,
) -> Vec<String> {
    let overrides = |policy: &&Value| {
        let (spec, pods) = (&policy["spec"], &policy["spec"]["subject"]["pods"]);
        let lets_out = |rule: &Value| rule["action"] != "Deny" && rule["action"] != "Pass";
        spec["tier"] != "Baseline"
            && items(&spec["egress"]).iter().any(lets_out)
            && [&spec["subject"]["namespaces"], &pods["namespaceSelector"]]
                .iter()
                .all(|selector| may_select_namespace(selector, namespace))
            && may_select_pod(&pods["podSelector"])
    };
    let mut names = Vec::from_iter(
        policies
            .iter()
            .filter(overrides)
            .map(|policy| format!("{} {}", text(&policy["kind"]), name(policy))),
    );
    names.sort();
    names.dedup();
    names
}

#[test]
fn only_a_rule_that_lets_out_and_may_apply_overrides() {
    let pod = Labels::from([("app".into(), "a".into())]);
    let namespaces = |key: &str, value: &str| json!({"namespaces": {"matchLabels": {key: value}}});
    let pods = |app: &str| json!({"pods": {"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": app}}}});
    for (tier, action, subject, count) in [
        (None, "Allow", json!({"namespaces": {}}), 1),
        (Some("Admin"), "Accept", namespaces("team", "unknown"), 1),
        (Some("Admin"), "Accept", namespaces(NAMESPACE_NAME, "jobs"), 1),
        (Some("Admin"), "Accept", namespaces(NAMESPACE_NAME, "other"), 0),
        (Some("Admin"), "Accept", pods("a"), 1),
        (Some("Admin"), "Accept", pods("b"), 0),
        (Some("Admin"), "Pass", pods("a"), 0),
        (Some("Baseline"), "Accept", pods("a"), 0),
    ] {
        let policy =
            json!({"spec": {"tier": tier, "subject": subject, "egress": [{"action": action}]}});
        let found =
            overriding(std::slice::from_ref(&policy), "jobs", |selector| selects(selector, &pod));
        assert_eq!(found.len(), count, "{policy}");
    }
}
