//! What the reports say. Other programs read them back in the interop tests.

use sandproof_attestations::report::{Format, render};
use sandproof_attestations::run::{Outcome, Run, TrialOutcome};
use serde_json::Value;

use crate::case::gate;
use crate::fixture::{
    HOSTILE, attestation, calibration, failing, hostile, hostile_findings, opened, passing,
};

const FORMATS: [Format; 5] =
    [Format::Html, Format::Markdown, Format::Junit, Format::Sarif, Format::Json];

/// [`failing`], with one proof of each outcome and no more.
fn short() -> Run {
    let mut run = failing();
    run.proofs.retain(|proof| proof.outcome != Outcome::Held || proof.id == "non-root");
    run
}

#[test]
fn the_markdown_summary_leads_with_the_verdict_and_the_cures() {
    let decision = gate("").run(failing());
    insta::assert_snapshot!(render(Format::Markdown, &attestation(short()), Some(&decision)));
}

#[test]
fn junit_tells_broken_from_inconclusive() {
    insta::assert_snapshot!(render(Format::Junit, &attestation(short()), None));
}

#[test]
fn the_json_report_holds_the_run_as_it_was_signed() {
    let report: Value =
        serde_json::from_str(&render(Format::Json, &attestation(hostile()), None)).unwrap();
    assert_eq!((&report["result"], &report["nonce"]), (&"FAILED".into(), &HOSTILE.into()));
    assert_eq!(serde_json::from_value::<Run>(report).unwrap(), hostile());
}

#[test]
fn no_report_can_command_a_terminal_or_a_ci_runner() {
    let decision = gate("").run(hostile());
    for format in FORMATS {
        let report = render(format, &attestation(hostile()), Some(&decision))
            + &render(format, &opened(hostile_findings()), None);
        assert!(report.contains("owned"), "{format:?}");
        for danger in [
            "\u{1b}",
            "\u{9b}",
            "\u{7}",
            "\0",
            "\r",
            "\u{202e}",
            "\u{200b}",
            "\u{ffff}",
            "::error::",
            "##[",
            "##vso[",
        ] {
            assert!(!report.contains(danger), "{format:?} holds {danger:?}");
        }
    }
}

#[test]
fn every_report_says_that_a_passing_run_was_weakened() {
    let weakened = attestation(Run { weakening: Some("auth-off".into()), ..passing() });
    for format in FORMATS {
        assert!(render(format, &weakened, None).contains("auth-off"), "{format:?}");
    }
    assert!(render(Format::Html, &weakened, None).contains("verdict inconclusive"));
    assert!(render(Format::Html, &attestation(passing()), None).contains("verdict held"));
}

#[test]
fn a_passing_run_with_loosened_limits_says_so() {
    let mut run = passing();
    run.terms.limits.memory_bytes = Some(1 << 30);
    for format in [Format::Html, Format::Markdown] {
        assert!(
            render(format, &attestation(run.clone()), None)
                .contains("1 GiB is looser than the default")
        );
    }
}

#[test]
fn a_passing_run_is_not_green_when_calibration_missed_or_the_gate_denies() {
    let mut run = Run { calibration: Some(calibration()), ..passing() };
    let sound = attestation(run.clone());
    assert!(render(Format::Markdown, &sound, None).starts_with("## ✅"));
    let denial = gate("targets = ['docker']").run(run.clone());
    assert!(render(Format::Markdown, &sound, Some(&denial)).starts_with("## ❌ sandproof DENIED"));

    run.calibration.as_mut().unwrap().weakenings[4].outcome = TrialOutcome::Missed;
    let summary = render(Format::Markdown, &attestation(run), None);
    assert!(summary.starts_with("## ⚠️") && summary.contains("missed the weakening"), "{summary}");
}
