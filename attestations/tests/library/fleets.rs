//! A fleet's file, its reports, and its differences from another.

use sandproof_attestations::diff::{Diff, Effect};
use sandproof_attestations::envelope::{Document, MAX_FILE_BYTES, MAX_NODES, PAYLOAD_TYPE};
use sandproof_attestations::fleet::Overview;
use sandproof_attestations::report::{Format, Options, render_all};
use sandproof_attestations::run::{Outcome, Run, Severity};
use sandproof_attestations::{Envelope, sha256};
use serde_json::{Value, json};

use crate::case::gate;
use crate::fixture::{HOSTILE, key};
use crate::fleet::{attested, find, fleet, fleet_of, pod, take_down};
use crate::full::mark;

const FORMATS: [Format; 5] =
    [Format::Html, Format::Markdown, Format::Junit, Format::Sarif, Format::Json];

/// Two nodes have no limit on tasks, two are down, and five are sound.
fn mixed() -> Vec<Run> {
    let mut runs = fleet(9);
    runs[1..3].iter_mut().for_each(|run| find(run, "fork-bomb/unbounded", "pids"));
    runs[7..].iter_mut().for_each(take_down);
    runs
}

fn render(format: Format, runs: &[Run]) -> String {
    render_all(format, &attested(runs, &key(1)), Options::default())
}

#[test]
fn only_a_fleet_may_pass_the_limits_of_a_file() {
    let line = |payload: Value| {
        Envelope::seal(PAYLOAD_TYPE, payload.to_string().into(), &key(1)).to_json()
    };
    let (node, plain) = (line(json!({"predicate": {"sandproof": {"fleet": {}}}})), line(json!({})));
    let padded = |line: &str, bytes: u64| " ".repeat(bytes as usize) + line;
    let refusal = |text: String| Document::parse(text.as_bytes()).unwrap_err().to_string();

    assert!(Document::parse(node.repeat(MAX_NODES).as_bytes()).is_ok());
    assert!(refusal(node.repeat(MAX_NODES + 1)).contains("2000 for a fleet"));
    let large = padded(&node, MAX_FILE_BYTES / 2).repeat(2) + "\r\n";
    let document = Document::parse(large.as_bytes()).unwrap();
    assert_eq!((document.envelopes.unwrap().len(), document.digest), (2, sha256(large.as_bytes())));
    assert!(refusal(padded(&plain, MAX_FILE_BYTES / 2).repeat(2)).contains("limit of 16 MiB"));
    assert!(refusal(node.clone() + &padded(&node, MAX_FILE_BYTES)).contains("limit of 16 MiB"));
}

#[test]
fn the_worst_record_of_each_proof_is_that_of_one_node() {
    let mut runs = mixed();
    mark(&mut runs[2], "fork-bomb", Outcome::Broken).findings[0].severity = Severity::Critical;
    let whole = Overview::of(&runs).unwrap().whole;
    assert!(whole.proofs.iter().map(|it| &it.id).eq(runs[0].proofs.iter().map(|it| &it.id)));
    for (id, run) in [("fork-bomb", &runs[2]), ("non-root", &runs[7])] {
        let summary = format!("on {}: {}", run.node().unwrap(), run.proof(id).unwrap().summary);
        assert_eq!(whole.proof(id).unwrap().summary, summary);
    }
}

#[test]
fn like_nodes_fold_together_and_the_worst_come_first() {
    let runs = mixed();
    let overview = Overview::of(runs.iter().rev()).unwrap();
    let groups: Vec<_> = overview.groups.iter().map(|it| (it.nodes[0], it.nodes.len())).collect();
    assert_eq!(groups, [("node-2", 2), ("node-8", 2), ("node-1", 5)]);
    assert_eq!(overview.tally(), "5 PASSED, 4 FAILED");
}

#[test]
fn every_report_gives_a_finding_once_with_its_nodes_in_whatever_order_they_come() {
    let (runs, mut reversed) = (mixed(), mixed());
    reversed.reverse();
    for format in &FORMATS[..4] {
        let report = render(*format, &runs);
        assert_eq!(
            report.matches("on 2 nodes (node-2, node-3): it was seen").count(),
            1,
            "{report}"
        );
        assert!(report.contains("on 2 nodes (node-8, node-9)"), "{report}");
        assert!(report == render(*format, &reversed), "{format:?}");
    }
    let page = render(Format::Html, &runs);
    assert!(page.contains("4 of 9 nodes failed") && page.contains("verify fleet.intoto.jsonl"));
    assert_eq!(page.matches("class=\"mark broken\"").count(), 1);
    let json: Value = serde_json::from_str(&render(Format::Json, &runs)).unwrap();
    let node = &json["nodes"][1];
    assert_eq!((&node["name"], &node["result"]), (&json!("node-2"), &json!("FAILED")));
}

#[test]
fn the_report_of_a_fleet_with_a_node_left_out_is_not_green() {
    let runs = fleet(2);
    assert!(render(Format::Markdown, &runs).starts_with("## ✅"));
    assert!(render(Format::Markdown, &runs[..1]).starts_with("## ⚠️"));
    for format in FORMATS {
        assert!(render(format, &runs[..1]).contains("missing the attestation of node-2"));
    }
}

#[test]
fn a_finding_that_is_waived_on_one_node_does_not_hide_a_failure_on_another() {
    let case =
        gate("[[waiver]]\nfinding = 'fork-bomb/unbounded'\nreason = 'r'\nexpires = 2027-01-01");
    let options = Options { policy: Some((&case.policy, case.at)), ..Options::default() };
    let summary = |runs: &[Run]| render_all(Format::Markdown, &attested(runs, &key(1)), options);
    let mut runs = fleet(2);
    find(&mut runs[0], "fork-bomb/unbounded", "pids");
    assert!(summary(&runs).starts_with("## 🔵"));
    mark(&mut runs[1], "fork-bomb", Outcome::Inconclusive);
    assert!(summary(&runs).starts_with("## ❌"));
}

#[test]
fn the_report_of_a_pod_says_where_and_how_it_was_tested() {
    for format in [Format::Html, Format::Markdown, Format::Junit] {
        let report = render(format, &[pod("node-7")]);
        for fact in ["sandboxes", "app", "node-7", "witnesses", "registry.invalid/guest:1"] {
            assert!(report.contains(fact), "{format:?} lacks {fact}");
        }
    }
}

#[test]
fn the_name_of_a_node_stays_text() {
    let mut runs = fleet_of(&[HOSTILE.into(), "b".into()]);
    find(&mut runs[0], "fork-bomb/unbounded", "pids");
    let changes = diff(&fleet(2), &runs).changes;
    let lines = changes.iter().map(|change| change.describe(str::to_owned, str::to_owned));
    for text in FORMATS.map(|format| render(format, &runs)).into_iter().chain(lines) {
        assert!(["\u{1b}", "::error::", "##["].iter().all(|it| !text.contains(it)), "{text}");
    }
    for format in &FORMATS[..3] {
        assert!(!render(*format, &runs).contains("<script>"), "{format:?}");
    }
}

fn diff(old: &[Run], new: &[Run]) -> Diff {
    Diff::between_all(&Vec::from_iter(old), &Vec::from_iter(new))
}

#[test]
fn a_node_that_got_worse_is_worse_though_another_had_that_fault() {
    assert_eq!(diff(&mixed(), &mixed()).changes, []);
    let mut new = mixed();
    new[3..5].iter_mut().for_each(|run| find(run, "fork-bomb/unbounded", "pids"));
    let changes = diff(&mixed(), &new).changes;
    let seen = Vec::from_iter(changes.iter().map(|it| (it.effect, &*it.id, it.nodes.join(" "))));
    let worse = |id| (Effect::Worse, id, "node-4 node-5".to_owned());
    assert_eq!(seen, [worse("fork-bomb"), worse("fork-bomb/unbounded")]);
}

#[test]
fn nodes_may_come_and_go_but_not_be_left_out() {
    assert_eq!(diff(&fleet(3), &fleet(2)).effect(), Effect::Neutral);
    assert_eq!(diff(&fleet(3), &fleet(3)[..2]).effect(), Effect::Unmeasured);
    let mut narrowed = fleet(2);
    narrowed.iter_mut().for_each(|run| run.fleet.as_mut().unwrap().selector = "pool=a".into());
    assert_eq!(diff(&fleet(3), &narrowed).effect(), Effect::Unmeasured);

    let mut grown = fleet(3);
    find(&mut grown[2], "fork-bomb/unbounded", "pids");
    assert_eq!(diff(&fleet(2), &grown).effect(), Effect::Worse);
}

#[test]
fn a_fault_that_spreads_with_new_nodes_is_worse() {
    let broken = |share: usize, nodes| {
        let mut all = fleet(nodes);
        all.iter_mut().take(share).for_each(|run| find(run, "fork-bomb/unbounded", "pids"));
        all
    };
    assert_eq!(diff(&broken(1, 2), &broken(20, 20)).effect(), Effect::Worse);
    assert_eq!(diff(&broken(1, 2), &broken(1, 4)).effect(), Effect::Neutral);
    assert_eq!(diff(&broken(2, 2), &broken(4, 4)).effect(), Effect::Neutral);
}

#[test]
fn a_fleet_is_compared_with_one_pod() {
    let one = [pod("node-1")];
    assert_eq!(diff(&one, &fleet(3)).effect(), Effect::Better);
    assert_eq!(diff(&one, &mixed()).effect(), Effect::Worse);
    let changes = diff(&fleet(3), &one).changes;
    assert_eq!((changes[0].effect, changes[0].nodes.len()), (Effect::Unmeasured, 2));
}
