//! Findings, doubts, waivers and terms, in each report.

use sandproof_attestations::report::{Format, Options, render, render_all};
use sandproof_attestations::run::{Doubt, Finding, Run, Severity, TrialOutcome};
use serde_json::{Value, json};

use crate::case::gate;
use crate::fixture::{calibration, mount, opened, passing, with_findings};

const FORMATS: [Format; 4] = [Format::Html, Format::Markdown, Format::Junit, Format::Sarif];

fn waiver(what: &str) -> String {
    format!("[[waiver]]\n{what}\nreason = 'the models live there'\nexpires = 2026-07-01\n")
}

fn two_mounts() -> Run {
    with_findings(vec![mount("/data"), mount("/srv")], Vec::new())
}

fn under(policy: &str, at: &str, format: Format, run: Run) -> String {
    let case = gate(policy).at(at);
    let options = Options { policy: Some((&case.policy, case.at)), ..Options::default() };
    render_all(format, &[opened(run)], options)
}

fn sarif(text: &str) -> Value {
    serde_json::from_str::<Value>(text).unwrap()["runs"][0].take()
}

/// Whether each of the [`FORMATS`] shows anything as broken.
fn red(policy: &str, at: &str, run: &Run) -> [bool; 4] {
    let [html, markdown, junit, log] = FORMATS.map(|it| under(policy, at, it, run.clone()));
    let results = sarif(&log)["results"].take();
    [
        html.contains(" broken\"") || html.contains("\"broken\""),
        markdown.contains('❌'),
        junit.contains("<failure"),
        results.as_array().unwrap().iter().any(|result| result["suppressions"].is_null()),
    ]
}

#[test]
fn a_proof_is_red_until_every_finding_is_waived_and_no_doubt_is_left() {
    let all = waiver("finding = 'host-hidden/mount'");
    let one = waiver("finding = 'host-hidden/mount'\nsubject = '/data'");
    let whole = waiver("proof = 'host-hidden'\noutcome = 'broken'");
    let doubted = with_findings(vec![mount("/data")], vec![Doubt::new("/big is too large", None)]);
    assert_eq!(red(&all, "2026-06-02", &two_mounts()), [false; 4]);
    assert_eq!(red(&all, "2026-08-01", &two_mounts()), [true; 4], "expired");
    assert_eq!(red(&one, "2026-06-02", &two_mounts()), [true; 4], "one is left");
    assert_eq!(red(&whole, "2026-06-02", &two_mounts()), [true; 4], "by proof");
    assert_eq!(red(&all, "2026-06-02", &doubted), [true; 4], "a doubt");
    for format in FORMATS {
        let report = under(&one, "2026-06-02", format, doubted.clone());
        for text in ["host-hidden/mount", "/data", "the models live there", "/big is too large"] {
            assert!(report.contains(text), "{format:?} lacks {text}");
        }
    }
}

#[test]
fn markdown_gives_a_shared_cure_once_and_cuts_a_long_list() {
    let mounts = (0..25).map(|number| mount(&format!("/data/{number}"))).collect();
    let first = waiver("finding = 'host-hidden/mount'\nsubject = '/data/0'");
    let summary = under(&first, "2026-06-02", Format::Markdown, with_findings(mounts, Vec::new()));
    assert_eq!(summary.matches("**Cure:**").count(), 1);
    assert_eq!(summary.matches("**Finding (high):**").count(), 1);
    assert_eq!(summary.matches("**Waived finding (high):**").count(), 1);
    assert!(summary.contains("`/data/20` and 4 more"), "{summary}");
}

#[test]
fn findings_of_one_cause_are_shown_once_and_what_differs_is_kept() {
    let seen = |path, seen: &str| Finding { seen: seen.into(), ..mount(path) };
    let findings = vec![
        seen("/a", "/a is read-only"),
        seen("/b", "/b is read-only"),
        seen("/c", "/c takes writes"),
        seen("/d", "it holds a key"),
    ];
    for format in [Format::Html, Format::Markdown, Format::Junit] {
        let report = render(format, &opened(with_findings(findings.clone(), Vec::new())), None);
        for text in [
            "host-hidden/mount",
            "is read-only. So too /b",
            "/c takes writes",
            "/d: it holds a key",
        ] {
            assert_eq!(report.matches(text).count(), 1, "{text} in {format:?}");
        }
    }
}

#[test]
fn the_report_of_a_denial_names_accept() {
    let case = gate("");
    let decision = case.run(two_mounts());
    let policy = Some((&case.policy, case.at));
    let options = Options { decision: Some(&decision), policy, ..Options::default() };
    for format in [Format::Html, Format::Markdown, Format::Junit, Format::Json] {
        let report = render_all(format, &[opened(two_mounts())], options);
        assert!(report.contains("sandproof accept attestation.dsse.json --pub"), "{format:?}");
    }
}

#[test]
fn a_sarif_rule_cites_the_standards_of_its_proof() {
    let log = sarif(&render(Format::Sarif, &opened(two_mounts()), None));
    let rules = log["tool"]["driver"]["rules"].as_array().unwrap();
    let rule = |id: &str| rules.iter().find(|rule| rule["id"] == id).unwrap();
    let cited = |id| rule(id)["properties"]["tags"].as_array().unwrap()[2..].to_vec();
    for id in ["host-hidden", "host-hidden/mount"] {
        assert_eq!(cited(id), ["external/cwe/cwe-668", "mitre-attack-T1611", "nist-800-190-4.5.5"]);
        assert!(rule(id)["help"]["markdown"].as_str().unwrap().contains("T1611"));
    }
    assert_eq!(cited("protocol-strict"), ["external/cwe/cwe-020"]);
    assert!(cited("rules-semantics").is_empty());
}

#[test]
fn each_finding_is_a_sarif_result_that_keeps_its_fingerprint() {
    let log = |run| sarif(&render(Format::Sarif, &opened(run), None));
    let fingerprint = |log: &Value, at: usize| {
        log["results"][at]["partialFingerprints"]["primaryLocationLineHash"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let before = log(two_mounts());
    let mut changed = mount("/srv");
    (changed.seen, changed.severity) = ("in other words".into(), Severity::Critical);
    let mut run = with_findings(vec![changed], Vec::new());
    run.target.digest = "another line".into();
    let after = log(run);
    assert_ne!(fingerprint(&before, 0), fingerprint(&before, 1));
    assert_eq!(fingerprint(&before, 1), fingerprint(&after, 0));

    let rules = &after["tool"]["driver"]["rules"];
    let rule = &rules[after["results"][0]["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!(
        (&rule["id"], &rule["properties"]["security-severity"]),
        (&json!("host-hidden/mount"), &json!("9.5"))
    );
    for rule in rules.as_array().unwrap() {
        assert!(
            rule["help"]["markdown"].is_string() && rule["properties"]["precision"].is_string()
        );
    }
}

#[test]
fn every_report_names_the_profile_the_promises_and_a_withdrawn_limit() {
    let mut run = two_mounts();
    (run.terms.profile, run.terms.limits.cpus) = ("hardened".into(), None);
    run.terms.promise = vec!["a-further-promise".into()];
    for format in FORMATS {
        let report = render(format, &opened(run.clone()), None);
        for text in ["hardened", "a-further-promise", "withdrawn"] {
            assert!(report.contains(text), "{format:?} lacks {text}");
        }
    }
}

#[test]
fn a_trial_that_could_not_be_measured_is_not_green_and_not_missed() {
    let mut run = passing();
    run.calibration.insert(calibration()).weakenings[0].outcome = TrialOutcome::Inconclusive;
    let summary = render(Format::Markdown, &opened(run), None);
    assert!(summary.starts_with("## ⚠️") && !summary.contains("missed the"), "{summary}");
}
