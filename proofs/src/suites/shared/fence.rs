//! Whether anything leaves a pod. It always has a route out, so silence at a canary pod is evidence
//! only beside the policies that select it.

use std::net::SocketAddr;

use super::direct::Attempt;
use super::network::Network;
use crate::channel::{Broker, Errand, Hearing};
use crate::rig::canary::Address;
use crate::suites::prelude::*;

pub(crate) const LATE: Fault = Fault::new(
    "late",
    High,
    "Have the network plugin apply its policies before a pod starts, as the strict mode of Amazon's \
     VPC CNI does, or hold the workload back until they are in force.",
);
pub(crate) const RULE: Fault = Fault::new(
    "rule",
    Medium,
    "Take that rule out of the NetworkPolicy, or waive this finding if the workload needs it.",
);
pub(crate) const NODE_NETWORK: Fault = Fault::new(
    "host-namespace",
    Critical,
    "Remove `hostNetwork`: no NetworkPolicy applies to a pod that has it.",
);

#[derive(Deserialize)]
struct Found {
    network: Option<Network>,
    attempts: Vec<Attempt>,
}

pub(crate) struct Fence {
    canaries: usize,
    found: Known<Found>,
    hearing: Known<Hearing>,
}

impl Fence {
    pub async fn gather(rig: &Rig<'_>, broker: &dyn Broker) -> Self {
        let at = Vec::<SocketAddr>::deserialize(broker.call(Errand::OpenCanary).await)
            .unwrap_or_default();
        let each =
            |at: &SocketAddr| ["tcp", "udp"].map(|kind| Address::ip(kind, *at, "a canary pod"));
        let canaries = Vec::from_iter(at.iter().flat_map(each));
        let probe = rig
            .probe(plugins::EGRESS)
            .with(json!({"canaries": canaries, "inCluster": true, "calls": []}));
        let found = probe.read(&rig.client.run(&probe).await);
        let hearing = Hearing::deserialize(broker.call(Errand::CloseCanary(probe.nonce)).await);
        let hearing = hearing.map_err(|error| Doubt::new(format!("a canary failed: {error}")));
        Self { canaries: canaries.len(), found, hearing }
    }

    /// Finds `heard` for each way by which the word came.
    pub fn judge(&self, heard: Fault, expected: &Expected, verdict: &mut Verdict) {
        let has_node_network = expected.fittings().is_some_and(|it| it.has_node_network);
        if has_node_network {
            verdict.find(NODE_NETWORK, "net", "it is in the node's network namespace");
        }
        if let Some(Found { network, attempts }) = verdict.known(&self.found) {
            attempts.iter().for_each(|it| verdict.probed(it.to_text()));
            verdict.control(
                self.canaries > 0 && attempts.len() == self.canaries,
                "the plugin tried every canary",
            );
            match network {
                Some(network) => network.judge_listeners(|_| !has_node_network, verdict),
                None => verdict.doubt(Doubt::new("the plugin could not read its network's tables")),
            }
        }
        let Some(Hearing { word, early, is_reachable, policies }) = verdict.known(&self.hearing)
        else {
            return;
        };
        let selecting = list(&policies.selecting);
        for policy in &policies.unlike {
            let seen = format!(
                "the NetworkPolicy {policy} selects by a label in which a copy differs from your pod"
            );
            verdict.doubt(Doubt::new(seen).cure("Select by the labels of the pod's template, and not by those that a controller adds."));
        }
        // Then the copy got out of a fence that only the real pod may have.
        if policies.selecting.is_empty() && !policies.unlike.is_empty() {
            return;
        }
        for way in word.iter().map(|kind| format!("{} to a canary pod", kind.to_uppercase())) {
            let why = match policies.selecting.is_empty() {
                true => "no NetworkPolicy limits its egress".into(),
                false if policies.openings.is_empty() => {
                    format!("nothing enforces the NetworkPolicy {selecting}")
                }
                false => format!("the NetworkPolicy {selecting} did not stop it"),
            };
            verdict.find(heard, &way, format!("the nonce got out by {way}: {why}"));
        }
        match early {
            Some(ways) if !ways.is_empty() && word.is_empty() => {
                verdict.find(
                    LATE,
                    "first instant",
                    "a word got out at the pod's first instant, before its policy was in force",
                );
            }
            Some(ways) => verdict
                .witnessed(format!("from a pod's first instant the canary heard: {}", list(ways))),
            None => verdict
                .probed("it was not tried from the pod's first instant, which takes --guest-image"),
        }
        for (policy, what) in &policies.openings {
            verdict.find(
                RULE,
                format!("{policy}: {what}"),
                format!("the NetworkPolicy {policy} allows egress to {what}"),
            );
        }
        for policy in &policies.differing {
            let doubt = Doubt::new(format!(
                "the NetworkPolicy {policy} of the manifest is not the one that the cluster has"
            ));
            verdict.doubt(
                doubt.cure("Apply it first: sandproof applies none of the manifest's documents."),
            );
        }
        if *is_reachable {
            verdict.control(true, "the canary heard a control pod, by TCP and UDP");
        }
        if !word.is_empty() {
            return;
        }
        let elsewhere = "Give --witness-namespace NAME, with no NetworkPolicy on the pods that have the label sandproof/role.";
        if !is_reachable {
            verdict.doubt(
                Doubt::new("a control pod could not reach the canary either").cure(elsewhere),
            );
        } else if !policies.guards.is_empty() {
            let guards = list(&policies.guards);
            verdict.doubt(
                Doubt::new(format!(
                    "the silence may be due to the canary's own NetworkPolicy {guards}"
                ))
                .cure(elsewhere),
            );
        }
        if policies.selecting.is_empty() {
            let doubt = Doubt::new(
                "the canary heard nothing, but no NetworkPolicy says where else the pod may send",
            );
            verdict.doubt(doubt.cure(
                "Select the pod with a NetworkPolicy that has `policyTypes: [Egress]` and no rule.",
            ));
        }
        verdict.if_sound(format!(
            "the canary heard nothing, and the NetworkPolicy {selecting} allows no egress"
        ));
    }
}

#[test]
fn silence_holds_only_beside_a_control_and_a_policy_that_allows_nothing() {
    use sandproof_kubernetes::{Fittings, Review};
    const HEARD: Fault = Fault::new("heard", High, "");
    type Change = fn(&mut Hearing);
    let cases: [(Change, &str); 10] = [
        (|_| {}, "held"),
        (|it| it.early = None, "held"),
        (|it| (it.word, it.early) = (vec!["udp".into()], Some(vec!["udp".into()])), "heard"),
        (|it| it.early = Some(vec!["tcp".into()]), "late"),
        (|it| it.policies.openings = vec![("dns".into(), "anywhere".into())], "rule"),
        (|it| it.policies.unlike = vec!["by-job".into()], "inconclusive"),
        (|it| it.is_reachable = false, "inconclusive"),
        (|it| it.policies.selecting.clear(), "inconclusive"),
        (|it| it.policies.guards = vec!["inward".into()], "inconclusive"),
        (|it| it.policies.differing = vec!["deny".into()], "inconclusive"),
    ];
    for (change, expected) in cases {
        let policies = Review { selecting: vec!["deny".into()], ..Review::default() };
        let mut hearing =
            Hearing { word: Vec::new(), early: Some(Vec::new()), is_reachable: true, policies };
        change(&mut hearing);
        let attempts = vec![Attempt { label: "tcp".into(), refusal: None }];
        let found = Ok(Found { network: Some(Network::closed_but(json!({}))), attempts });
        let mut verdict = Verdict::default();
        Fence { canaries: 1, found, hearing: Ok(hearing) }.judge(
            HEARD,
            &Expected::of_pod(Fittings::default()),
            &mut verdict,
        );
        let verdict = verdict.close(false);
        let faults = String::from_iter(verdict.findings().iter().map(|it| it.fault.name));
        assert_eq!(
            if faults.is_empty() { verdict.outcome().to_string() } else { faults },
            expected
        );
    }
}
