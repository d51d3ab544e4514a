//! The gate on pods, and on fleets of nodes.

use sandproof_attestations::envelope::Document;
use sandproof_attestations::gate::Decision;
use sandproof_attestations::run::{Fleet, Outcome, Run, Target, TargetKind, Terms};
use sandproof_attestations::{Subject, sha256, vsa};
use serde_json::{Value, json};

use crate::case::{Case, assert_allowed, assert_denied, gate, parse_policy};
use crate::fixture::key;
use crate::fleet::{attested, find, fleet, lines, pod, take_down};
use crate::full::{mark, sound};

fn for_pods(policy: &str) -> Case {
    gate(&format!("profiles = ['pod']\n{policy}"))
}

fn decide(policy: &str, runs: &[Run]) -> Decision {
    for_pods(policy).files(&[lines(runs, &key(1))])
}

fn record(run: &mut Run) -> &mut Fleet {
    run.fleet.as_mut().unwrap()
}

#[test]
fn a_pod_is_allowed_only_by_a_policy_that_names_its_profile() {
    assert_denied(&gate("").runs([pod("a")]), &["the profile `pod`"]);
    assert_allowed(&decide("targets = ['kubernetes']", &[pod("a")]));
    assert_denied(&decide("targets = ['docker']", &[pod("a")]), &["another target"]);
}

#[test]
fn a_pod_cannot_pass_under_the_name_of_another_profile() {
    let under = |profile: &str| {
        let mut run = sound(Terms::of_profile(profile));
        run.target = pod("a").target;
        run.proofs.iter_mut().for_each(|proof| proof.outcome = Outcome::Held);
        gate(&format!("profiles = ['{profile}']")).runs([run])
    };
    for profile in ["container", "hardened", "agent", "service"] {
        assert_denied(&under(profile), &["a pod cannot be proved under the profile"]);
    }
    assert_allowed(&under("own-kernel"));
}

#[test]
fn a_target_is_of_the_kind_kubernetes_exactly_when_it_records_a_pod() {
    let (mut bare, mut disguised) = (pod("a"), sound(Terms::of_profile("container")));
    bare.target = Target::new(TargetKind::Kubernetes, None, None, None);
    disguised.target.pod = pod("a").target.pod;
    disguised.target = disguised.target.collected_by(None);
    assert_denied(&decide("", &[bare]), &["records no pod"]);
    assert_denied(&gate("").runs([disguised]), &["records a pod, but is of the kind `command`"]);
}

#[test]
fn a_whole_fleet_is_allowed_in_any_order_and_in_any_number_of_files() {
    let mut runs = fleet(3);
    assert_allowed(&decide("nodes = 'all'", &runs));
    runs.reverse();
    assert_allowed(&for_pods("").files(&[&runs[..1], &runs[1..]].map(|it| lines(it, &key(1)))));
}

#[test]
fn a_node_that_is_left_out_denies_and_so_does_one_node_by_itself() {
    let runs = fleet(3);
    assert_denied(&decide("", &runs[1..]), &["missing the attestation of node-1"]);
    assert_denied(
        &decide("", &runs[..1]),
        &["missing the attestation of 2 nodes (node-2, node-3)"],
    );
}

#[test]
fn a_node_cannot_be_there_twice_or_stand_in_for_another() {
    let mut runs = fleet(2);
    runs.push(runs[0].clone());
    assert_denied(&decide("", &runs), &["node-1: it is doubled"]);
    runs[2].nonce = "a second try".into();
    assert_denied(&decide("", &runs), &["node-1: it is doubled"]);
    runs.remove(1);
    assert_denied(&decide("", &runs), &["node-1: it is doubled", "attestation of node-2"]);
}

#[test]
fn a_node_of_another_run_does_not_fill_a_gap() {
    type Edit = fn(&mut Run);
    let edits: [(&str, Edit); 7] = [
        ("differs in fleet nonce", |run| record(run).nonce = "yesterday".into()),
        ("differs in selector", |run| record(run).selector = "pool=a".into()),
        ("differs in list of nodes", |run| record(run).nodes.truncate(1)),
        ("differs in terms", |run| run.terms.limits.cpus = Some(0.5)),
        ("differs in target", |run| {
            run.target.pod.as_mut().unwrap().namespace = "other".into();
            run.target = run.target.clone().collected_by(None);
        }),
        ("is of no fleet", |run| run.fleet = None),
        ("not in the fleet's list", |run| run.target = pod("stranger").target),
    ];
    for (reason, edit) in edits {
        let mut runs = fleet(3);
        edit(&mut runs[2]);
        assert_denied(&decide("", &runs), &[reason, "missing the attestation of node-3"]);
    }
}

#[test]
fn a_proof_that_one_node_ran_does_not_count_for_another() {
    let mut runs = fleet(2);
    mark(&mut runs[1], "non-root", Outcome::Skipped);
    assert_denied(&decide("", &runs), &["on node-2: non-root was skipped"]);
}

#[test]
fn a_policy_pins_the_selector_and_then_wants_a_fleet() {
    let mut runs = fleet(1);
    record(&mut runs[0]).selector = "pool=a,zone=b".into();
    assert_allowed(&decide("nodes = 'pool=a, zone=b'", &runs));
    assert_denied(&decide("nodes = 'all'", &runs), &["chose its nodes by `pool=a,zone=b`"]);
    assert_denied(&decide("nodes = 'all'", &[pod("a")]), &["the run is no fleet"]);
    assert!(parse_policy("nodes = ' '").unwrap_err().to_string().contains("is empty"));
}

#[test]
fn a_waiver_covers_its_finding_on_any_node_and_no_other_finding() {
    let waiver = "[[waiver]]\nfinding = 'host-hidden/mount'\nsubject = '/data/1'\n\
                  reason = 'models'\nexpires = 2027-01-01";
    let mut runs = fleet(3);
    find(&mut runs[1], "host-hidden/mount", "/data/1");
    let decision = decide(waiver, &runs);
    assert_allowed(&decision);
    assert!(matches!(&decision.waivers[..], [line] if line.contains("(used)")), "{decision:?}");
    find(&mut runs[2], "host-hidden/mount", "/data/2");
    assert_denied(&decide(waiver, &runs), &["on node-3: host-hidden is broken"]);
    assert_denied(&decide("", &runs), &["`/data/1`", "`/data/2`"]);
}

#[test]
fn like_nodes_share_a_reason() {
    let mut runs = fleet(70);
    for run in &mut runs {
        find(run, "fork-bomb/unbounded", "pids");
    }
    runs[..8].iter_mut().for_each(|run| find(run, "host-hidden/mount", "/data"));
    let text = [lines(&runs, &key(1))];
    let reasons = ["on all 70 nodes: fork-bomb", "on 8 nodes (node-1, node-2, node-3 and 5 more)"];
    assert_denied(&for_pods("").files(&text), &reasons);
    assert_denied(&for_pods("").trusting(&[2]).files(&text), &["70 envelopes (1, 2, 3 and 67"]);
    let strict = for_pods("threshold = 2\nmax_age = '1d'").at("2026-07-01").files(&text);
    assert_denied(&strict, &["threshold", "on all 70 nodes: it is stale", reasons[0], reasons[1]]);
}

#[test]
fn nodes_that_are_down_deny_with_the_reason_of_the_cluster() {
    let mut runs = fleet(3);
    runs[1..].iter_mut().for_each(take_down);
    let reasons = decide("", &runs).reasons;
    assert_eq!(reasons.len(), runs[0].count(Outcome::Held));
    let is_folded = |it: &String| it.starts_with("on 2 nodes") && it.ends_with("is not ready");
    assert!(reasons.iter().all(is_folded), "{reasons:#?}");
}

#[test]
fn nodes_may_run_different_images_unless_one_is_asked_for() {
    let mut runs = fleet(2);
    runs[1].target.image = Some(sha256(b"for arm"));
    let decision = decide("", &runs);
    assert!(decision.allowed && decision.notes[0].contains("2 different images"), "{decision:?}");
    let case = for_pods("").about(Subject::image(&sha256(b"image")));
    assert_denied(&case.files(&[lines(&runs, &key(1))]), &["on node-2: the image"]);

    let (case, files) =
        (for_pods(""), [Document::parse(lines(&runs, &key(1)).as_bytes()).unwrap()]);
    let verification = case.gate().verify(&files, &case.keys);
    let signed = vsa::unsigned(&case.gate(), &files, &verification).signed_bytes();
    let summary: Value =
        serde_json::from_slice(signed.splitn(5, |byte| *byte == b' ').last().unwrap()).unwrap();
    assert_eq!(summary["subject"].as_array().unwrap().len(), 2);
    assert_eq!(summary["predicate"]["sandproof"]["fleet"], json!(runs[0].fleet));
}

#[test]
fn a_second_file_of_the_same_fleet_adds_its_signatures() {
    let files = [1, 2].map(|number| lines(&fleet(2), &key(number)));
    assert_allowed(&for_pods("threshold = 2").trusting(&[1, 2]).files(&files));
}

#[test]
fn a_run_judges_its_own_fleet_by_the_same_rules() {
    let (case, all) = (for_pods("nodes = 'all'"), attested(&fleet(2), &key(1)));
    assert_allowed(&case.gate().judge_all(all.iter().map(|it| it.statement())));
    assert_denied(&case.gate().judge_all([all[0].statement()]), &["attestation of node-2"]);
}
