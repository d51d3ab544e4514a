//! What the NetworkPolicies say, beside what a canary hears.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{Labels, items, name, selects, text};
use crate::sandbox_template::SandboxTemplate;

/// The policies that bear on one pod's silence at one canary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Those that select the pod for egress.
    pub selecting: Vec<String>,
    /// Each of their rules that lets something out.
    pub openings: Vec<Opening>,
    /// Those of the manifest that the cluster has otherwise, or not at all.
    pub differing: Vec<String>,
    /// Those that keep some pods from the canary.
    pub guards: Vec<String>,
    /// Those for egress that may select the real pod and not its copy, or the other way round.
    pub unlike: Vec<String>,
    /// The cluster-wide policies that may let something out, whatever those say.
    pub overriding: Vec<String>,
    /// Why the cluster-wide ones could not be read.
    pub unread: Option<String>,
}

/// One rule for egress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    /// The name of its policy.
    pub policy: String,
    /// Where it leads, in words.
    pub what: String,
    /// As the cluster has it.
    pub rule: Value,
}

/// The policies that select these labels, for `Egress` or `Ingress`.
fn governing<'a>(
    all: &'a [Value],
    way: &'a str,
    of: &'a Labels,
) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(move |it| is_for(it, way) && selects(&it["spec"]["podSelector"], of))
}

fn is_for(policy: &Value, way: &str) -> bool {
    items(&policy["spec"]["policyTypes"]).iter().any(|it| it == way)
}

/// A policy's spec with the defaults that the cluster fills in, and without what it leaves out.
fn normal(policy: &Value) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => {
                fields.retain(|key, it| match key.as_str() {
                    "protocol" => it != "TCP",
                    "matchLabels" => it.as_object().is_some_and(|it| !it.is_empty()),
                    _ => !it.is_null() && *it != json!([]),
                });
                fields.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    let mut spec = policy["spec"].clone();
    prune(&mut spec);
    let has = |way: &str, usually| match items(&spec["policyTypes"]) {
        [] => usually,
        ways => ways.iter().any(|it| it == way),
    };
    let pods = Some(&spec["podSelector"]).filter(|it| **it != json!({}));
    json!([
        pods,
        spec["ingress"],
        spec["egress"],
        has("Ingress", true),
        has("Egress", !spec["egress"].is_null())
    ])
}

/// Where a rule leads, in words that change only when the rule does.
fn describe(rule: &Value) -> String {
    let peer = |it: &Value| match it["ipBlock"]["cidr"].as_str() {
        Some(range) if items(&it["ipBlock"]["except"]).is_empty() => range.into(),
        _ => it.to_string(),
    };
    let port = |it: &Value| {
        let number =
            it["port"].as_str().map(String::from).or(it["port"].as_u64().map(|it| it.to_string()));
        let last = it["endPort"].as_u64().map(|last| format!("-{last}")).unwrap_or_default();
        format!("{} {}{last}", text(&it["protocol"]), number.unwrap_or("any".into()))
    };
    let all = |list: &Value, each: &dyn Fn(&Value) -> String, none: &str| match items(list) {
        [] => none.to_owned(),
        some => Vec::from_iter(some.iter().map(each)).join(", "),
    };
    format!("{} on {}", all(&rule["to"], &peer, "anywhere"), all(&rule["ports"], &port, "any port"))
}

impl Review {
    /// Each side is the labels of a pod, and the policies of its namespace. `tells_apart` says
    /// whether a selector may take the real pod otherwise.
    pub(crate) fn new<'a>(
        (pod, policies): (&Labels, &[Value]),
        (canary, theirs): (&Labels, &[Value]),
        in_file: impl Iterator<Item = &'a Value>,
        tells_apart: impl Fn(&Value) -> bool,
    ) -> Self {
        let names = |it: &Value| name(it).to_owned();
        let rules = |it: &Value| {
            Vec::from_iter(items(&it["spec"]["egress"]).iter().map(|rule| Opening {
                policy: names(it),
                what: describe(rule),
                rule: rule.clone(),
            }))
        };
        let is_applied = |it: &&Value| {
            policies.iter().any(|live| name(live) == name(it) && normal(live) == normal(it))
        };
        let admits_all = |rule: &Value| {
            let from = items(&rule["from"]);
            items(&rule["ports"]).is_empty()
                && (from.is_empty() || from.contains(&json!({"namespaceSelector": {}})))
        };
        let guards = || governing(theirs, "Ingress", canary);
        let is_open = guards().any(|it| items(&it["spec"]["ingress"]).iter().any(admits_all));
        let is_unlike =
            |it: &&Value| is_for(it, "Egress") && tells_apart(&it["spec"]["podSelector"]);
        Self {
            unlike: policies.iter().filter(is_unlike).map(names).collect(),
            selecting: governing(policies, "Egress", pod).map(names).collect(),
            openings: governing(policies, "Egress", pod).flat_map(rules).collect(),
            differing: in_file.filter(|it| !is_applied(it)).map(names).collect(),
            guards: guards().filter(|_| !is_open).map(names).collect(),
            ..Self::default()
        }
    }

    /// The policy that a template's controller makes must be there, select the copy, and have the template's rules.
    pub(crate) fn expect_policy_of(&mut self, template: &SandboxTemplate<'_>, policies: &[Value]) {
        let Some(wanted) = template.policy_name() else { return };
        let egress = |spec: &Value| normal(&json!({"spec": {"egress": spec["egress"]}}));
        let is_it = |live: &Value| {
            name(live) == wanted
                && (template.rules().is_null() || egress(template.rules()) == egress(&live["spec"]))
        };
        if !self.selecting.contains(&wanted) || !policies.iter().any(is_it) {
            self.differing.push(wanted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(name: &str, spec: Value) -> Value {
        json!({"metadata": {"name": name}, "spec": spec})
    }

    #[test]
    fn only_the_rules_of_policies_that_select_the_pod_are_openings() {
        let dns = json!([{"ports": [{"protocol": "UDP", "port": 53}]}]);
        let policies = [
            policy("deny", json!({"podSelector": {}, "policyTypes": ["Egress"]})),
            policy("dns", json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": dns})),
            policy(
                "others",
                json!({"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Egress"], "egress": [{}]}),
            ),
            policy(
                "inward",
                json!({"podSelector": {}, "policyTypes": ["Ingress"], "egress": [{}]}),
            ),
        ];
        let side = (&Labels::new(), &policies[..]);
        let review = Review::new(side, side, [].iter(), |_| false);
        assert_eq!(review.selecting, ["deny", "dns"]);
        assert_eq!(
            review.openings,
            [Opening {
                policy: "dns".into(),
                what: "anywhere on UDP 53".into(),
                rule: dns[0].clone()
            }]
        );
        assert_eq!(review.guards, ["inward"]);
    }

    #[test]
    fn a_policy_differs_by_its_meaning_and_not_by_its_defaults() {
        let live = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": [{"ports": [{"protocol": "TCP", "port": 1}]}]});
        let live = [policy("p", live)];
        for (name, spec, differs) in [
            (
                "p",
                json!({"podSelector": {"matchLabels": {}}, "ingress": [], "egress": [{"to": [], "ports": [{"port": 1}]}]}),
                false,
            ),
            ("p", json!({"egress": [{"ports": [{"port": 1}]}]}), false),
            ("q", json!({"egress": [{"ports": [{"port": 1}]}]}), true),
            ("p", json!({"egress": [{}]}), true),
            ("p", json!({"policyTypes": ["Egress"], "egress": [{"ports": [{"port": 1}]}]}), true),
        ] {
            let (side, file) = ((&Labels::new(), &live[..]), [policy(name, spec)]);
            assert_eq!(
                !Review::new(side, side, file.iter(), |_| false).differing.is_empty(),
                differs,
                "{file:?}"
            );
        }
    }
}
