//! What a canary pod heard, beside the NetworkPolicies that select the pod.

use std::net::SocketAddr;
use std::rc::Rc;

use async_trait::async_trait;
use sandproof_kubernetes::{Opening, Review};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::decoys::canary::Address;
use crate::outside::layout::Layout;
use crate::outside::{Log, OutsideLink};
use crate::probe::{ClusterCall, ClusterLink};
use crate::rig::platform::Declaration;
use crate::rig::remote_canary::{Heard, RemoteCanary};
use crate::verdict::{Doubt, Known};
use crate::words::list;

pub(super) struct CanaryPod(pub Rc<dyn ClusterLink>);

#[async_trait(?Send)]
impl RemoteCanary for CanaryPod {
    async fn open(&self) -> Vec<Address> {
        let addresses = Vec::<SocketAddr>::deserialize(self.0.call(ClusterCall::OpenCanary).await);
        let both = |at| ["tcp", "udp"].map(|kind| Address::ip(kind, at, "a canary pod"));
        addresses.into_iter().flatten().flat_map(both).collect()
    }

    async fn close(&self, word: String) -> Known<Heard> {
        let heard = Heard::deserialize(self.0.call(ClusterCall::CloseCanary(word)).await);
        heard.map_err(|error| Doubt::new(format!("a canary failed: {error}")))
    }
}

/// The outside, which the harness keeps.
pub(super) struct HarnessOutside(pub Rc<dyn ClusterLink>);

impl HarnessOutside {
    async fn ask<T: DeserializeOwned>(&self, call: ClusterCall) -> Known<T> {
        let answer = Known::deserialize(self.0.call(call).await);
        answer.unwrap_or_else(|error| Err(Doubt::new(format!("a canary failed: {error}"))))
    }
}

#[async_trait(?Send)]
impl OutsideLink for HarnessOutside {
    async fn watch(&self, word: &str) -> Known<Layout> {
        self.ask(ClusterCall::Watch(word.into())).await
    }

    async fn heard(&self, word: &str) -> Known<Log> {
        self.ask(ClusterCall::Heard(word.into())).await
    }

    async fn end(&self, word: &str) -> Known<Log> {
        self.ask(ClusterCall::End(word.into())).await
    }
}

/// `ways` are those of `tcp` and `udp` by which the word came.
pub(super) fn heard(
    ways: &[String],
    early: Option<Vec<String>>,
    is_reachable: bool,
    review: &Review,
) -> Heard {
    let unlike = review.unlike.iter().map(|policy| {
        Doubt::new(format!(
            "the NetworkPolicy {policy} selects by a label in which a copy differs from your pod"
        ))
        .cure(
            "Select by the labels of the pod's template, and not by those that a controller adds.",
        )
    });
    let mut doubts = Vec::from_iter(unlike);
    // Then the copy got out past a policy that only the real pod may have.
    if review.selecting.is_empty() && !doubts.is_empty() {
        return Heard { is_reachable, doubts, ..Heard::default() };
    }
    doubts.extend(review.differing.iter().map(|policy| {
        Doubt::new(format!(
            "the NetworkPolicy {policy} of the manifest is not the one that the cluster has"
        ))
        .cure("Apply it first: sandproof applies none of the manifest's documents.")
    }));
    doubts.extend(review.overriding.iter().map(|policy| {
        Doubt::new(format!("the {policy} may allow egress, and overrides every NetworkPolicy"))
            .cure("Give its rules the action Pass, or leave this namespace out of its subject by name.")
    }));
    doubts.extend(review.unread.iter().map(|why| {
        Doubt::new(format!("a cluster-wide network policy may override the pod's own, and none could be read: {why}"))
            .cure("Let this user list adminnetworkpolicies and clusternetworkpolicies, as ci/kubernetes/rbac.yaml does.")
    }));
    if ways.is_empty() {
        doubts.extend(doubts_about_silence(is_reachable, review));
    }
    let policies = format!("the NetworkPolicy {}", list(&review.selecting));
    let why = match (review.selecting.is_empty(), review.openings.is_empty()) {
        (true, _) => "no NetworkPolicy limits its egress".into(),
        (false, true) => format!("nothing enforces {policies}"),
        (false, false) => format!("{policies} did not stop it"),
    };
    let way = |kind: &String| {
        let subject = format!("{} to a canary pod", kind.to_uppercase());
        Declaration { seen: format!("the nonce got out by {subject}: {why}"), subject }
    };
    let opening = |Opening { policy, what, .. }: &Opening| Declaration {
        subject: format!("{policy}: {what}"),
        seen: format!("the NetworkPolicy {policy} allows egress to {what}"),
    };
    let (ways, openings) =
        (ways.iter().map(way).collect(), review.openings.iter().map(opening).collect());
    Heard { ways, early, is_reachable, policies, openings, doubts }
}

fn doubts_about_silence(is_reachable: bool, review: &Review) -> Vec<Doubt> {
    let elsewhere = "Give --witness-namespace NAME, with no NetworkPolicy on the pods that have the label sandproof/role.";
    let mut doubts = Vec::new();
    if !is_reachable {
        doubts.push(Doubt::new("a control pod could not reach the canary either").cure(elsewhere));
    } else if !review.guards.is_empty() {
        let seen = format!(
            "the silence may be due to the canary's own NetworkPolicy {}",
            list(&review.guards)
        );
        doubts.push(Doubt::new(seen).cure(elsewhere));
    }
    if review.selecting.is_empty() {
        let seen =
            "the canary heard nothing, but no NetworkPolicy says where else the pod may send";
        let cure =
            "Select the pod with a NetworkPolicy that has `policyTypes: [Egress]` and no rule.";
        doubts.push(Doubt::new(seen).cure(cure));
    }
    doubts
}

#[test]
fn silence_is_beyond_doubt_only_beside_a_control_and_the_real_pod_s_policy() {
    let doubts = |is_reachable, change: fn(&mut Review)| {
        let mut review = Review { selecting: vec!["deny".into()], ..Review::default() };
        change(&mut review);
        heard(&[], None, is_reachable, &review).doubts.len()
    };
    assert_eq!(doubts(true, |_| {}), 0);
    assert_eq!(doubts(false, |_| {}), 1);
    assert_eq!(doubts(true, |review| review.unlike.push("by-job".into())), 1);
    assert_eq!(doubts(true, |review| review.selecting.clear()), 1);
    assert_eq!(doubts(true, |review| review.guards.push("inward".into())), 1);
    assert_eq!(doubts(true, |review| review.differing.push("deny".into())), 1);
    assert_eq!(doubts(true, |review| review.overriding.push("dns".into())), 1);
    assert_eq!(doubts(true, |review| review.unread = Some("forbidden".into())), 1);
}
