//! The gate on services, monitors and levels of evidence.

use sandproof_attestations::Policy;
use sandproof_attestations::run::{EvidenceLevel, Outcome, Run, Target, TargetKind};

use crate::case::{assert_allowed, assert_denied, gate};
use crate::full::{mark, sound, statement_of, terms};

fn witnessed() -> Run {
    let mut run = sound(terms("container", &[], ""));
    run.proofs.iter_mut().for_each(|proof| proof.evidence_level = Some(EvidenceLevel::Witnessed));
    run
}

#[test]
fn a_policy_can_ask_that_proofs_are_witnessed() {
    let with = |level| {
        let mut run = witnessed();
        mark(&mut run, "non-root", Outcome::Held).evidence_level = level;
        [run]
    };
    let (asks, probed) = ("evidence_level = 'witnessed'", Some(EvidenceLevel::Probed));
    assert_allowed(&gate(asks).runs([witnessed()]));
    assert_allowed(&gate("evidence_level = 'probed'").runs(with(probed)));
    assert_denied(&gate(asks).runs(with(probed)), &["non-root held on the probe's word"]);
    assert_denied(&gate(asks).runs(with(None)), &["non-root held with no evidence_level"]);
    assert_allowed(&gate(&format!("{asks}\nmay_be_probed = ['non-root']")).runs(with(probed)));
}

#[test]
fn settings_that_would_do_nothing_are_refused() {
    for (text, cause) in [
        ("may_be_probed = ['non-root']", "does nothing without"),
        ("evidence_level = 'seen'", "witnessed"),
        ("limits.monitor_pids = 'none'", "cannot be \"none\""),
    ] {
        let error = Policy::parse(text, "".as_ref()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_run_cannot_raise_its_monitor_s_limit() {
    let run = |limits| [sound(terms("own-kernel", &[], limits))];
    let policy = |limits| gate(&format!("profiles = ['own-kernel']\n[limits]\n{limits}"));
    assert_denied(&gate("").runs(run("")), &["the profile `own-kernel`"]);
    assert_allowed(&policy("").runs(run("")));
    assert_denied(&policy("").runs(run("monitor_pids = 1025")), &["monitor_pids limit of 1025"]);
    assert_denied(&policy("monitor_pids = 512").runs(run("")), &["monitor_pids limit of 1024"]);
    assert_allowed(&policy("monitor_pids = 2048").runs(run("monitor_pids = 2048")));
}

#[test]
fn a_service_is_pinned_with_its_api_and_is_excused_no_proof_of_the_sandbox() {
    let [piston, judge0] = ["piston", "judge0"].map(|api| Target::service("http://a", api));
    assert_ne!(piston.digest, judge0.digest);
    let hardened = terms("hardened", &[], "");
    for target in [piston, Target::new(TargetKind::RunCmd, Some("a".into()), None, None)] {
        assert_eq!(hardened.excuse("syscalls-filtered", &target), None);
        assert_eq!(
            hardened.excuse("output-flood", &target).is_some(),
            target.kind == TargetKind::RunCmd
        );
        let mut run = sound(terms("container", &[], ""));
        run.target = target;
        let written = serde_json::json!(statement_of(run));
        assert_eq!(written["predicate"]["sandproof"]["features"][0], "posted-source");
    }
}
