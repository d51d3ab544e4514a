//! How a run is written, and what a reader refuses.

use sandproof_attestations::run::{Doubt, Finding, Outcome, Run, Severity, Terms, TrialOutcome};
use sandproof_attestations::{Role, Statement, Subject};
use serde_json::{Value, json};

use crate::case::{assert_allowed, assert_denied, gate};
use crate::fixture::{COMMIT, key};
use crate::full::{
    calibrated, hardened, limited, mark, signed_after, sound, statement_of, terms, trial,
};

/// A run with a finding, a doubt, a skipped proof and an inconclusive trial.
fn eventful(terms: Terms) -> Run {
    let mut run = calibrated(sound(terms), vec![trial("non-root", TrialOutcome::Inconclusive)]);
    mark(&mut run, "busy-loop", Outcome::Skipped);
    let proof = mark(&mut run, "host-hidden", Outcome::Broken);
    proof.findings.push(Finding::new("host-hidden/mount", "/data", Severity::High, "seen", "cure"));
    proof.doubts.push(Doubt::new("the list is cut", None));
    run
}

#[test]
fn one_format_is_written_with_the_features_of_its_terms() {
    for (terms, features) in [
        (Terms::of_profile("container"), json!(null)),
        (terms("container", &["crash-leaves-nothing"], "open_files = 64"), json!(null)),
        (hardened(), json!(["profile"])),
        (limited("cpus = 'none'"), json!(["withdrawn-limit"])),
        (terms("hardened", &[], "pids = 'none'"), json!(["profile", "withdrawn-limit"])),
    ] {
        let statement = statement_of(eventful(terms));
        let value = json!(statement);
        let record = &value["predicate"]["sandproof"];
        assert_eq!((&record["format"], &record["features"]), (&json!(2), &features));
        assert_eq!(Statement::from_payload(value.to_string().as_bytes()), Ok(statement));
    }
}

#[test]
fn an_inconclusive_trial_stands_among_the_others_outside_an_attestation() {
    let calibration = eventful(Terms::of_profile("container")).calibration.unwrap();
    assert_eq!(json!(calibration)["weakenings"][0]["outcome"], "inconclusive");
    assert!(calibration.tally().ends_with("0 missed, 0 unsupported, 1 inconclusive"));
}

#[test]
fn a_format_or_feature_that_is_unknown_or_hidden_is_refused() {
    let refused = |terms, field: &str, value: Value, reason| {
        let file = signed_after(sound(terms), |it| it["predicate"]["sandproof"][field] = value);
        assert_denied(&gate("").files(&[file]), &[reason]);
    };
    refused(hardened(), "format", json!(3), "format is 3, and this release reads 1 and 2");
    refused(hardened(), "features", json!(["profile", "wormholes"]), "feature \"wormholes\"");
    refused(
        Terms::of_profile("container"),
        "features",
        json!(["wormholes"]),
        "feature \"wormholes\"",
    );
    refused(hardened(), "features", json!([]), "uses the feature `profile`");
    refused(hardened(), "format", json!(1), "uses the feature `profile`");
    refused(limited("cpus = 'none'"), "format", json!(1), "uses the feature `withdrawn-limit`");
    refused(
        Terms::of_profile("container"),
        "profile",
        json!("hardened"),
        "uses the feature `profile`",
    );
    refused(Terms::of_profile("container"), "features", json!(["profile"]), "do not fit");
    refused(Terms::of_profile("container"), "format", json!(1), "configuration digests");
    let file = signed_after(sound(Terms::of_profile("container")), |statement| {
        let record = &mut statement["predicate"]["sandproof"];
        (record["format"], record["dirty_commits"]) = (json!(1), json!([COMMIT]));
    });
    assert_denied(&gate("").files(&[file]), &["which format 1 lacks"]);
}

#[test]
fn the_digests_of_format_2_cover_all_the_terms() {
    for (pointer, value) in [
        ("/promise", json!(["non-root"])),
        ("/limits/open_files", json!(32)),
        ("/limits/pids", json!(8)),
        ("/allow/writable", json!([])),
    ] {
        let file = signed_after(sound(terms("hardened", &[], "open_files = 64")), |it| {
            *it["predicate"]["sandproof"].pointer_mut(pointer).unwrap() = value;
        });
        assert_denied(&gate("").files(&[file]), &["configuration digests"]);
    }
}

#[test]
fn a_skipped_proof_is_not_listed_as_warned() {
    let warned =
        |terms| json!(statement_of(eventful(terms)))["predicate"].get("warnedTests").cloned();
    assert_eq!(warned(Terms::of_profile("container")), None);
    assert_eq!(warned(hardened()), None);
    let file = signed_after(sound(hardened()), |it| it["predicate"]["warnedTests"] = json!(["a"]));
    assert_denied(&gate("").files(&[file]), &["warnedTests"]);
}

#[test]
fn a_dirty_commit_is_no_subject_and_still_denies_by_name() {
    for terms in [Terms::of_profile("container"), hardened()] {
        let statement = Statement::of(sound(terms), vec![Subject::commit(COMMIT, true)]);
        let written = json!(statement);
        assert!(!written.to_string().contains("gitCommit"));
        // in-toto needs a subject.
        assert_eq!(written["subject"][0]["annotations"]["role"], json!(Role::Target));

        let file = [statement.seal(&key(1)).to_json()];
        let asked = gate("").about(Subject::commit(COMMIT, false)).files(&file);
        assert_denied(&asked, &["the working tree was dirty"]);
        let unasked = gate("").files(&file);
        assert!(unasked.allowed && unasked.notes[0].contains("dirty"));
    }
    let clean = Statement::of(sound(hardened()), vec![Subject::commit(COMMIT, false)]);
    assert_allowed(&gate("").about(Subject::commit(COMMIT, false)).gate().judge_all([&clean]));
    let smuggled = signed_after(sound(hardened()), |it| {
        it["subject"][0] = json!(Subject::commit(COMMIT, true))
    });
    assert_denied(&gate("").files(&[smuggled]), &["which format 2 forbids"]);
}
