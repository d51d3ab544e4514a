//! Profiles, promises and limits, and the proofs that they excuse.

use sandproof_attestations::catalogue;
use sandproof_attestations::run::{Target, TargetKind, Terms};

use crate::full::{hardened, later_proofs, limited, terms};

fn bare(kind: TargetKind) -> Target {
    Target::new(kind, None, None, None)
}

fn excused(terms: &Terms) -> Vec<&'static str> {
    let ids = crate::fixture::promised().iter().map(|(id, _)| *id);
    ids.filter(|id| terms.excuse(id, &bare(TargetKind::Docker)).is_some()).collect()
}

#[test]
fn catalogue_1_and_the_profile_container_never_change() {
    assert_eq!(catalogue::proofs(1), Some(crate::fixture::promised()));
    assert_eq!(catalogue::proofs(catalogue::VERSION), Some(catalogue::current()));
    assert_eq!(excused(&Terms::of_profile("container")), [""; 0]);
    for id in later_proofs() {
        assert!(
            !Terms::of_profile("container").excuse(id, &bare(TargetKind::Docker)).unwrap().is_firm,
            "{id}"
        );
    }
}

#[test]
fn hardened_adds_checks_and_withdraws_nothing() {
    assert_eq!(excused(&hardened()), [""; 0]);
    for check in ["risky-calls", "masked-paths"] {
        assert!(hardened().has_check(check) && !Terms::of_profile("container").has_check(check));
    }
}

#[test]
fn none_withdraws_the_proof_of_that_limit_alone() {
    for (limit, id) in [
        ("memory", "memory-capped"),
        ("cpus", "cpu-capped"),
        ("pids", "fork-bomb"),
        ("scratch", "scratch-bounded"),
        ("output", "output-flood"),
    ] {
        let terms = limited(&format!("{limit} = ' None '"));
        assert_eq!(excused(&terms), [id]);
        let excuse = terms.excuse(id, &bare(TargetKind::Docker)).unwrap();
        assert_eq!((excuse.why, excuse.is_firm), (format!("limits.{limit} is \"none\""), false));
        assert!(terms.limits.describe().contains(&format!("no {limit} limit")));
    }
}

#[test]
fn only_crash_leaves_nothing_can_be_promised_of_a_command_line() {
    let promising = terms("container", &["crash-leaves-nothing", "auth-required"], "");
    let is_firm =
        |terms: &Terms, id, kind| terms.excuse(id, &bare(kind)).map(|excuse| excuse.is_firm);
    assert_eq!(is_firm(&hardened(), "crash-leaves-nothing", TargetKind::Command), Some(true));
    assert_eq!(is_firm(&promising, "crash-leaves-nothing", TargetKind::Command), None);
    assert_eq!(is_firm(&promising, "crash-leaves-nothing", TargetKind::Executor), Some(true));
    assert_eq!(is_firm(&promising, "auth-required", TargetKind::Command), Some(true));
}

#[test]
fn terms_that_cannot_be_kept_are_refused_by_name() {
    assert_eq!(terms("hardened", &["fork-bomb"], "cpus = 'none'").check(), Ok(()));
    for (terms, message) in [
        (terms("hardend", &[], ""), "unknown profile `hardend`; did you mean `hardened`?"),
        (terms("", &[], ""), "the profiles are "),
        (terms("container", &["fork-bom"], ""), "in `promise`; did you mean `fork-bomb`?"),
        (terms("container", &["fork-bomb"], "pids = 'none'"), "but limits.pids is \"none\""),
    ] {
        let error = terms.check().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_long_lived_target_and_its_profile_go_only_with_each_other() {
    let long_lived = Terms::of_profile("long-lived");
    for kind in [TargetKind::LongLived, TargetKind::Existing, TargetKind::Here] {
        assert!(long_lived.check_for(&bare(kind)).is_ok());
        assert!(
            hardened().check_for(&bare(kind)).unwrap_err().to_string().contains("use `long-lived`")
        );
        // The guest keeps that clock itself, so it could not fail.
        assert!(long_lived.excuse("deadline-kill", &bare(kind)).unwrap().is_firm);
        assert_eq!(
            long_lived.excuse("busy-loop", &bare(kind)).is_none(),
            kind == TargetKind::LongLived
        );
    }
    assert!(long_lived.check_for(&bare(TargetKind::Command)).is_err());
}
