//! Telling a pod that is on its way from one that the cluster will not run.

use serde_json::Value;

use crate::json::{items, named, text};

/// Reasons for a container to wait that waiting does not cure.
const STUCK: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

/// What the cluster says of a limit that the end of another pod may lift.
const FULL: [&str; 4] = ["exceeded quota", "Insufficient", "Too many pods", "OutOf"];

/// Words of a refusal of one of our own pods, and what the user can do about it.
const HELPER_HINTS: [(&[&str], &str); 3] = [
    (
        &["ErrImage", "ImagePullBackOff"],
        "From Kubernetes 1.35 the kubelet wants pull credentials even for an image that it has. Copy the pod's \
         imagePullSecrets to that namespace under the same names, or give --guest-image an image that anyone may pull.",
    ),
    (
        &["autogke-"],
        "GKE Autopilot allows no witness pod. Leave out --witness-namespace, and waive what only a witness sees.",
    ),
    (
        &["security context constraint"],
        "On OpenShift a witness needs `oc adm policy add-scc-to-user privileged -z default` in its namespace.",
    ),
];

/// What to do, if this refusal of one of our own pods is a known rule of a platform.
pub fn helper_hint(refusal: &str) -> Option<&'static str> {
    let fits = |(signs, _): &(&[&str], _)| signs.iter().any(|sign| refusal.contains(sign));
    HELPER_HINTS.into_iter().find(fits).map(|(_, hint)| hint)
}

/// The cluster's reason for not running a pod.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);

impl Refusal {
    /// Whether it only has no room now.
    pub fn is_for_room(&self) -> bool {
        FULL.iter().any(|words| self.0.contains(words))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    /// It has a node, which has said nothing of it yet.
    Unclaimed,
    Waiting,
    Running,
    Refused(Refusal),
}

/// `reason: message` of a status, a state or an event.
pub(crate) fn said(it: &Value) -> String {
    let parts = [text(&it["reason"]), text(&it["message"]).trim()];
    Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ")
}

/// `warning` is the last one about the pod or its Job. Either may be null.
pub(crate) fn progress(pod: &Value, warning: &Value, container: &str) -> Progress {
    let refused = |it: &Value| Progress::Refused(Refusal(said(it)));
    let status = &pod["status"];
    let containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    for it in containers {
        let (waiting, ended) = (&it["state"]["waiting"], &it["state"]["terminated"]);
        if STUCK.contains(&text(&waiting["reason"])) && !said(waiting).contains("QPS exceeded") {
            return refused(waiting);
        } else if ended.is_object() && (ended["exitCode"] != 0 || it["name"] == container) {
            let (name, code) = (text(&it["name"]), &ended["exitCode"]);
            return Progress::Refused(Refusal(format!(
                "its container {name} ended with status {code}: {}",
                said(ended)
            )));
        }
    }
    let unscheduled =
        items(&status["conditions"]).iter().find(|it| it["reason"] == "Unschedulable");
    // A claim takes a moment to get its volume.
    let awaits_volume = |it: &Value| {
        ["unbound immediate", "ephemeral volume"].iter().any(|words| said(it).contains(words))
    };
    let is_lasting = ["not found", "no runtime for", "type check failed"]
        .iter()
        .any(|it| said(warning).contains(it));
    match text(&warning["reason"]) {
        _ if named(&status["containerStatuses"], container)["state"]["running"].is_object()
            && status["podIP"].is_string() =>
        {
            Progress::Running
        }
        _ if status["phase"] == "Failed" => refused(status),
        _ if let Some(it) = unscheduled.filter(|it| !awaits_volume(it)) => refused(it),
        // The Job's controller tries again after a conflict on a quota.
        "FailedCreate"
            if pod.is_null() && !said(warning).contains("Operation cannot be fulfilled") =>
        {
            refused(warning)
        }
        "FailedMount" | "FailedCreatePodSandBox" if is_lasting => refused(warning),
        _ if pod["spec"]["nodeName"].is_string() && status["startTime"].is_null() => {
            Progress::Unclaimed
        }
        _ => Progress::Waiting,
    }
}

#[test]
fn only_what_waiting_cannot_cure_is_a_refusal() {
    use serde_json::json;
    let state = |state: Value| json!({"status": {"podIP": "a", "containerStatuses": [{"name": "c", "state": state}]}});
    let waiting =
        |reason, message| state(json!({"waiting": {"reason": reason, "message": message}}));
    let unscheduled = |message| json!({"status": {"conditions": [{"reason": "Unschedulable", "message": message}]}});
    let event = |reason, message| json!({"reason": reason, "message": message});
    for (pod, warning, expected) in [
        (state(json!({"running": {}})), event("FailedMount", "not found"), "Running"),
        (waiting("ContainerCreating", ""), event("FailedMount", "timed out"), "Waiting"),
        (
            waiting("ContainerCreating", ""),
            event("FailedMount", "secret not found"),
            "secret not found",
        ),
        (waiting("ErrImagePull", "denied"), Value::Null, "ErrImagePull: denied"),
        (waiting("ErrImagePull", "pull QPS exceeded"), Value::Null, "Waiting"),
        (state(json!({"terminated": {"exitCode": 0}})), Value::Null, "ended with status 0"),
        (unscheduled("untolerated taint"), Value::Null, "untolerated taint"),
        (unscheduled("pod has unbound immediate PersistentVolumeClaims"), Value::Null, "Waiting"),
        (Value::Null, event("FailedCreate", "exceeded quota"), "exceeded quota"),
        (
            Value::Null,
            event("FailedCreate", "Operation cannot be fulfilled on resourcequotas"),
            "Waiting",
        ),
        (json!({"spec": {"nodeName": "n"}}), Value::Null, "Unclaimed"),
    ] {
        let found = format!("{:?}", progress(&pod, &warning, "c"));
        assert!(found.contains(expected), "{pod}: {found}");
    }
}

#[test]
fn a_helper_that_a_platform_refuses_gets_that_platform_s_cure() {
    for (refusal, cure) in [
        ("ErrImagePull: pull access denied", Some("imagePullSecrets")),
        ("[denied by autogke-disallow-hostnamespaces]", Some("--witness-namespace")),
        ("unable to validate against any security context constraint", Some("add-scc-to-user")),
        ("exceeded quota", None),
    ] {
        let hint = helper_hint(refusal);
        assert_eq!(hint.map(|hint| hint.contains(cure.unwrap())), cure.map(|_| true), "{refusal}");
    }
}
