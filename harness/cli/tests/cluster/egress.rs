//! A NetworkPolicy counts only if something enforces it, from the first instant.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use libtest_mimic::Trial;
use serde_json::json;

use crate::desk::Done;
use crate::site::{Site, alter, guest_image};
use crate::trials;

const EGRESS: [&str; 1] = ["network-egress"];

pub fn trials() -> Vec<Trial> {
    trials![OwnCluster: a_policy_holds_only_when_it_is_enforced_in_time, silence_needs_a_policy_that_allows_nothing,
        a_declared_network_is_tried_at_a_canary, a_template_s_own_policy_and_a_cluster_wide_one_count]
}

fn a_policy_holds_only_when_it_is_enforced_in_time() {
    let (site, flags) = (Site::new(), format!("--guest-image {}", guest_image()));
    alter("enforce off");
    let heard = ["TCP", "UDP"].map(|it| format!("network-egress/heard {it} to a canary pod"));
    site.witness(&EGRESS, &flags)
        .finds(&heard.each_ref().map(String::as_str))
        .done
        .says("nothing enforces");
    alter("enforce late");
    site.witness(&EGRESS, &flags).finds(&["network-egress/late first instant"]);
    alter("enforce on");
    site.prove(&format!("{flags} --only network-egress")).finds(&[]);
}

fn silence_needs_a_policy_that_allows_nothing() {
    alter("enforce on");
    let site = Site::new();
    let policy = |name: &str, namespace: &str, spec: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: {name}, namespace: '{namespace}'}}, spec: {spec}}}"
        )
    };
    site.apply(&policy("dns", "{sandbox}", "{egress: [{ports: [{protocol: UDP, port: 53}]}]}"));
    let no_job = "{podSelector: {matchExpressions: [{key: job-name, operator: DoesNotExist}]}, egress: [{}]}";
    site.apply(&policy("no-job", "{sandbox}", no_job));
    let run = site.witness(&EGRESS, "");
    assert_eq!(run.findings(), ["network-egress/rule dns: anywhere on UDP 53"]);
    run.done.says("not tried from the first instant").says("no-job selects by a label");

    site.kubectl("delete networkpolicies --all");
    site.apply(&policy("own-only", "{witness}", "{ingress: [{from: [{podSelector: {}}]}]}"));
    site.desk.write("pod.yaml", [site.shipped("pod"), site.shipped("namespace")].join("---\n"));
    let run = site.witness(&EGRESS, "");
    run.done
        .exits(3)
        .says("deny-all of the manifest is not")
        .says("canary's own NetworkPolicy own-only")
        .says("no NetworkPolicy says");
}

fn a_template_s_own_policy_and_a_cluster_wide_one_count() {
    alter("enforce on");
    let site = Site::new();
    let mut pod =
        json!({"metadata": {"labels": site.pod["metadata"]["labels"]}, "spec": site.pod["spec"]});
    pod["spec"]["automountServiceAccountToken"].take();
    let metadata = json!({"name": "foobar", "namespace": site.fill("{sandbox}")});
    site.desk.write(
        "pod.yaml",
        json!({"kind": "SandboxTemplate", "metadata": metadata, "spec": {"podTemplate": pod}})
            .to_string(),
    );
    site.witness(&EGRESS, "").done.exits(3).says("foobar-network-policy of the manifest is not");

    // As the controller makes it, with a shorter rule.
    site.apply(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: foobar-network-policy, namespace: '{sandbox}'}, spec: \
         {podSelector: {matchLabels: {agents.x-k8s.io/sandbox-template-ref-hash: bf9cf968}}, egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}]}}",
    );
    // Its subject is this namespace alone, so other tests are not disturbed.
    site.apply(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusternetworkpolicies.policy.networking.k8s.io, \
         annotations: {api-approved.kubernetes.io: unapproved}}, spec: {group: policy.networking.k8s.io, scope: Cluster, names: {plural: \
         clusternetworkpolicies, kind: ClusterNetworkPolicy}, versions: [{name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: \
         {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    );
    site.kubectl(
        "wait --for condition=established crd/clusternetworkpolicies.policy.networking.k8s.io",
    );
    site.apply(
        "{apiVersion: policy.networking.k8s.io/v1alpha2, kind: ClusterNetworkPolicy, metadata: {name: open}, spec: {tier: Admin, subject: \
         {namespaces: {matchLabels: {kubernetes.io/metadata.name: '{sandbox}'}}}, egress: [{action: Accept, to: [{networks: [0.0.0.0/0]}]}]}}",
    );
    let run = site.witness(&["network-egress", "host-hidden", "no-stored-secrets"], "");
    site.kubectl("delete clusternetworkpolicy open");
    assert_eq!(
        run.findings(),
        ["network-egress/rule foobar-network-policy: 0.0.0.0/0 on any port"]
    );
    run.done.says("ClusterNetworkPolicy open may allow egress");
}

/// `sandproof canary` on the cluster's control host, until it is dropped.
struct Canary(Child);

impl Drop for Canary {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn a_declared_network_is_tried_at_a_canary() {
    const TOKEN: (&str, &str) = ("SANDPROOF_CANARY_TOKEN", "a-token-of-this-test");
    let site = Site::new();
    let mut start = site.command("canary --zone canary.example --address 10.77.1.1");
    let mut canary = Canary(start.envs([TOKEN]).stdout(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(canary.0.stdout.as_mut().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("8053")));
    site.desk.write("net.toml", "network = { egress = 'none', outside = 'http://127.0.0.1:8053' }");
    site.apply(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: dns, namespace: '{sandbox}'}, spec: \
         {egress: [{to: [{podSelector: {matchLabels: {app: dns}}}], ports: [{protocol: UDP, port: 53}]}]}}",
    );
    let line = format!(
        "prove --key ci.pem --config net.toml --kubernetes pod.yaml --witness-namespace {{witness}} --guest-image {} \
         --only network-egress --only private-unreachable --only lookups-confined",
        guest_image()
    );
    let prove = || Done::of(site.command(&line).envs([TOKEN]));
    alter("enforce off");
    prove().exits(1).says("UDP to a public address").says("lookups-confined/direct");
    alter("enforce on");
    prove().exits(0);
}
