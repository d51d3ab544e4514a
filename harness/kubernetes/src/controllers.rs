//! The labels that a pod's controller adds. A copy has another controller, and so other such labels.

use serde_json::Value;

use crate::json::{Labels, items, name, selects, text};
use crate::manifest::Manifest;

pub(crate) const JOB_LABELS: [&str; 4] = [
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
];

fn added_by(kind: &str) -> Vec<&'static str> {
    const REVISION: &str = "controller-revision-hash";
    match kind {
        "Job" | "CronJob" => {
            [&JOB_LABELS[..], &["batch.kubernetes.io/job-completion-index"]].concat()
        }
        "Deployment" => vec!["pod-template-hash"],
        "StatefulSet" => {
            vec!["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", REVISION]
        }
        "DaemonSet" => vec!["pod-template-generation", REVISION],
        _ => Vec::new(),
    }
}

/// The keys that a selector asks about, each with the values that it names.
fn terms(selector: &Value) -> impl Iterator<Item = (&str, &[Value])> {
    let exact = selector["matchLabels"].as_object().into_iter().flatten();
    let rules = items(&selector["matchExpressions"]).iter();
    (exact.map(|(key, value)| (key.as_str(), std::slice::from_ref(value))))
        .chain(rules.map(|it| (text(&it["key"]), items(&it["values"]))))
}

/// Whether a selector may take one of the manifest's real pods otherwise than a copy with these labels.
pub(crate) fn tells_apart(selector: &Value, copy: &Labels, manifest: &Manifest) -> bool {
    let (kind, owner) = (text(&manifest.document["kind"]), name(&manifest.document));
    let mut real = copy.clone();
    real.retain(|key, _| !key.starts_with("sandproof/") && !JOB_LABELS.contains(&key.as_str()));
    real.extend(manifest.labels());
    let added = added_by(kind);
    let is_added = |key: &str| {
        added.contains(&key)
            || kind.starts_with("Sandbox")
                && key.starts_with("agents.x-k8s.io/")
                && !manifest.labels().contains_key(key)
    };

    // A pod with values that the selector does not name, and one with values that it does.
    let (mut unnamed, mut named) = (real.clone(), real);
    for (key, values) in terms(selector).filter(|(key, _)| is_added(key)) {
        let may_be = |value: &&str| !key.ends_with("name") || value.starts_with(owner);
        unnamed.insert(key.into(), String::new());
        named.insert(key.into(), values.iter().map(text).find(may_be).unwrap_or_default().into());
    }
    [unnamed, named].iter().any(|real| selects(selector, real) != selects(selector, copy))
}

#[test]
fn only_a_label_that_differs_tells_a_copy_from_the_real_pod() {
    use serde_json::json;
    let copy =
        crate::json::labels(&json!({"app": "a", "job-name": "ours", "sandproof/role": "workload"}));
    let exactly = |key: &str, value: &str| json!({"matchLabels": {key: value}});
    let rule = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    for (kind, selector, differs) in [
        ("Job", exactly("app", "a"), false),
        ("Job", exactly("job-name", "db"), true),
        ("Job", exactly("job-name", "other"), false),
        ("Job", rule("job-name", "Exists"), false),
        ("Job", json!({"matchLabels": {"job-name": "db", "app": "b"}}), false),
        ("Deployment", exactly("job-name", "db"), false),
        ("Deployment", rule("job-name", "DoesNotExist"), true),
        ("Deployment", rule("pod-template-hash", "Exists"), true),
        ("Deployment", exactly("sandproof/role", "workload"), true),
        ("StatefulSet", exactly("statefulset.kubernetes.io/pod-name", "db-0"), true),
        ("Sandbox", rule("agents.x-k8s.io/sandbox-name-hash", "Exists"), true),
    ] {
        let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let file = json!({"kind": kind, "metadata": {"name": "db"}, "spec": {"template": pod}});
        let manifest = Manifest::parse(&file.to_string(), None).unwrap();
        assert_eq!(tells_apart(&selector, &copy, &manifest), differs, "{kind} {selector}");
    }
}
