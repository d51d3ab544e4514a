//! What the cluster refuses is reported in its own words, and however a run ends, nothing stays.

use std::process::Stdio;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::desk::Done;
use crate::site::{Site, eventually, ids};
use crate::trials;

const PROVE: &str = "prove --key ci.pem --kubernetes pod.yaml --witness-namespace {witness}";

pub fn trials() -> Vec<Trial> {
    trials![Cluster:
        each_refusal_ends_the_run_with_the_cluster_s_reason,
        a_platform_that_allows_no_witness_leaves_doubts,
        a_quota_with_room_for_a_few_pods_is_enough,
        a_copy_takes_no_traffic_and_outlives_no_signal,
    ]
}

fn each_refusal_ends_the_run_with_the_cluster_s_reason() {
    let site = Site::new();
    for (spec, container, reason) in [
        (json!({"hostPID": true}), json!({}), "violates PodSecurity"),
        (json!({}), json!({"image": "127.0.0.1:1/absent:1"}), "ImagePull"),
        (json!({"nodeSelector": {"pool": "none"}}), json!({}), "didn't match Pod's node affinity"),
        (
            json!({"volumes": [{"name": "scratch", "secret": {"secretName": "absent"}}]}),
            json!({}),
            "\"absent\" not found",
        ),
        (json!({"hostPid": true}), json!({}), "unknown field"),
    ] {
        site.change(spec, container);
        site.run(PROVE).exits(3).says(reason);
    }
    site.change(json!({}), json!({}));
    site.kubectl("create quota none --hard pods=0");
    eventually("the quota", 30, || {
        site.kubectl("get quota none -o json").json()["status"]["hard"].is_object()
    });
    site.run(PROVE).exits(3).says("exceeded quota");
    site.kubectl("delete quota none");
    site.kubectl("delete rolebinding sandproof -n {witness}");
    site.run(PROVE).exits(3).says("is forbidden");
    site.run("doctor --kubernetes pod.yaml --witness-namespace {witness}")
        .exits(3)
        .says("create jobs in witness");
}

/// An admission policy refuses the witness in the words of GKE Autopilot.
fn a_platform_that_allows_no_witness_leaves_doubts() {
    let site = Site::new();
    site.apply(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {witness}}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {witness}}}
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]
  validations: [{expression: 'false', message: '[denied by autogke-disallow-hostnamespaces]'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {witness}}
spec: {policyName: {witness}, validationActions: [Deny]}",
    );
    eventually("the policy", 30, || {
        let trial = "kubectl -n {witness} create job trial --image none --dry-run=server";
        Done::of(&mut site.in_reach(trial)).stderr.contains("autogke")
    });
    let run = site.witness(&["non-root", "network-egress", "deadline-kill"], "");
    let with_no_doubt = site.witness(&["non-root"], "--nodes all");
    site.kubectl("delete validatingadmissionpolicy,validatingadmissionpolicybinding {witness}");
    with_no_doubt.done.exits(0).says("the run goes on with no witness pod. GKE Autopilot");
    assert!(run.json["proofs"].to_string().contains("GKE Autopilot allows no witness pod"));
    assert!(ids(&run.json["proofs"], "held").contains(&"non-root"));
    // `network-egress` is decided, since its canary moves to the workload's namespace.
    assert_eq!(ids(&run.json["proofs"], "inconclusive"), ["deadline-kill"]);
    assert!(run.json["target"]["pod"]["witness_namespace"].is_null());
}

fn a_quota_with_room_for_a_few_pods_is_enough() {
    let site = Site::new();
    site.kubectl("create quota few --hard pods=2");
    eventually("the quota", 30, || {
        site.kubectl("get quota few -o json").json()["status"]["hard"].is_object()
    });
    site.witness(&["deadline-kill", "busy-loop"], "").finds(&[]);
}

fn a_copy_takes_no_traffic_and_outlives_no_signal() {
    let site = Site::new();
    let service = |publishes| {
        let spec = json!({"selector": {"egress": "deny"}, "ports": [{"port": 80}], "publishNotReadyAddresses": publishes});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front", "namespace": "{sandbox}"}, "spec": spec})
    };
    site.apply(&service(true).to_string());
    site.run(PROVE).exits(2).says("Service front").says("--as-is");
    site.apply(&service(false).to_string());
    for (signal, pods) in [(Signal::INT, 1), (Signal::INT, 5), (Signal::KILL, 3)] {
        let child = site.command(PROVE).stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the pods' start", 120, || site.things().matches(" 1/1 ").count() >= pods);
        let slices = site.kubectl("get endpointslices -o json").stdout;
        assert!(!slices.contains("\"ready\": true"), "{slices}");
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ended = child.wait_with_output().unwrap().status;
        match signal {
            Signal::INT => assert_eq!((ended.code(), site.things()), (Some(130), String::new())),
            _ => eventually("their end", 120, || site.things().is_empty()),
        }
    }
}
