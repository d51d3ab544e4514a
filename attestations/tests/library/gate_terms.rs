//! The gate on what a run chose for itself: its profile, limits, catalogue and calibration.

use sandproof_attestations::run::{Layer, NamedFile, Outcome, Proof, Run, Terms, TrialOutcome};

use crate::case::{assert_allowed, assert_denied, gate, parse_policy};
use crate::full::{
    calibrated, hardened, later_proofs, limited, mark, of_catalogue_1, sound, statement_of, terms,
    trial,
};

fn usual() -> Run {
    sound(Terms::of_profile("container"))
}

#[test]
fn a_policy_replaces_the_accepted_profiles() {
    assert_allowed(&gate("").runs([usual()]));
    assert_allowed(&gate("").runs([sound(hardened())]));
    let strict = gate("profiles = ['hardened']");
    assert_allowed(&strict.runs([sound(hardened())]));
    assert_denied(&strict.runs([usual()]), &["chose the profile `container`, not hardened"]);
    assert_denied(&strict.runs([of_catalogue_1()]), &["chose the profile `container`"]);
    assert_denied(&gate("").runs([sound(terms("nothing", &[], ""))]), &["profile `nothing`"]);
}

#[test]
fn a_mistake_in_the_new_settings_is_refused() {
    for (policy, message) in [
        ("profiles = ['hardend']", "did you mean `hardened`?"),
        ("profiles = []", "`profiles` is empty"),
        ("min_catalogue = 0", "at least 1"),
        ("[limits]\ndeadline = 'none'", "`deadline` cannot be \"none\""),
        ("[limits]\nopen_files = 0", "`open_files` is a whole number"),
    ] {
        let error = parse_policy(policy).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_withdrawn_limit_denies_unless_the_policy_withdraws_that_one() {
    let names = ["memory", "cpus", "pids", "scratch", "output"];
    for name in names {
        let run = || [sound(limited(&format!("{name} = 'none'")))];
        let reason = format!("withdrew the {name} limit");
        assert_denied(&gate("").runs(run()), &[&reason]);
        for accepted in names {
            let case = gate(&format!("[limits]\n{accepted} = 'none'"));
            assert_eq!(case.runs(run()).allowed, accepted == name);
        }
    }
    let any = "[limits]\nmemory = 'none'";
    assert_allowed(&gate(any).runs([sound(limited("memory = '64GiB'"))]));
    let required = gate(&format!("require = ['memory-capped']\n{any}"));
    assert_denied(&required.runs([sound(limited("memory = 'none'"))]), &["requires it to be held"]);
}

#[test]
fn a_policy_with_open_files_needs_that_limit_or_a_tighter_one() {
    let case = gate("[limits]\nopen_files = 1024");
    assert_allowed(&case.runs([sound(limited("open_files = 1024"))]));
    assert_denied(&case.runs([sound(limited("open_files = 1025"))]), &["1025 is looser"]);
    assert_denied(&case.runs([usual()]), &["no open_files limit"]);
    assert_allowed(&gate("").runs([sound(limited("open_files = 1048576"))]));
}

#[test]
fn a_promised_proof_must_be_listed_and_held_and_no_other() {
    let all = terms("hardened", &["crash-leaves-nothing"], "open_files = 64");
    for terms in [Terms::of_profile("container"), limited("cpus = 'none'"), all] {
        let (case, run) = (gate("[limits]\ncpus = 'none'"), sound(terms));
        for Proof { id, outcome, layer, .. } in &run.proofs {
            if *layer == Layer::Executor && *outcome != Outcome::Held {
                continue;
            }
            let (mut unlisted, mut excused, mut broken) = (run.clone(), run.clone(), run.clone());
            unlisted.proofs.retain(|proof| proof.id != *id);
            mark(&mut excused, id, Outcome::NotApplicable);
            mark(&mut broken, id, Outcome::Broken);
            let allows = |run| case.gate().judge_all([&statement_of(run)]).allowed;
            let is_spare = *outcome != Outcome::Held;
            assert_eq!(
                [unlisted, excused, broken].map(allows),
                [is_spare, is_spare, false],
                "{id}"
            );
        }
    }
}

#[test]
fn a_required_proof_must_be_listed_though_it_is_not_promised() {
    let case = gate("require = ['cpu-capped']\n[limits]\ncpus = 'none'");
    let left_out = sound(limited("cpus = 'none'"));
    let (mut unlisted, mut ran) = (left_out.clone(), left_out.clone());
    unlisted.proofs.retain(|proof| proof.id != "cpu-capped");
    assert_denied(&case.runs([unlisted]), &["cpu-capped is missing"]);
    mark(&mut ran, "cpu-capped", Outcome::Held);
    assert_allowed(&case.runs([left_out, ran]));
}

#[test]
fn terms_that_contradict_themselves_deny() {
    let case = gate("[limits]\ncpus = 'none'");
    let run = sound(terms("container", &["cpu-capped"], "cpus = 'none'"));
    assert_denied(&case.runs([run]), &["`cpu-capped` is in `promise`, but"]);
}

#[test]
fn shards_agree_on_profile_promise_and_limits() {
    let case = gate("[limits]\ncpus = 'none'");
    for (other, difference) in [
        (hardened(), "differ in profile"),
        (terms("container", &["crash-leaves-nothing"], ""), "differ in promise"),
        (limited("cpus = 'none'"), "differ in limits"),
        (limited("open_files = 64"), "differ in limits"),
    ] {
        assert_denied(&case.runs([usual(), sound(other)]), &[difference]);
    }
    let promising = |ids| sound(terms("container", ids, ""));
    assert_allowed(
        &case.runs([promising(&["non-root", "fork-bomb"]), promising(&["fork-bomb", "non-root"])]),
    );
}

#[test]
fn an_older_catalogue_is_noted_and_min_catalogue_denies_it() {
    let old = gate("require = ['fork-bomb']").runs([of_catalogue_1()]);
    assert!(old.allowed && old.notes[0].contains("catalogue 1, older than"), "{old:?}");
    assert_eq!(gate("min_catalogue = 2").runs([usual()]).notes, [""; 0]);
    assert_allowed(&gate("min_catalogue = 2").runs([usual()]));
    assert_denied(&gate("min_catalogue = 2").runs([of_catalogue_1()]), &["min_catalogue is 2"]);
}

#[test]
fn a_run_that_claims_catalogue_1_cannot_slip_past_require() {
    for id in later_proofs() {
        let (case, mut run) = (gate(&format!("require = ['{id}']")), of_catalogue_1());
        assert_denied(&case.runs([run.clone()]), &["which the run's catalogue 1 lacks"]);
        run.proofs.push(Proof::new(id, "core", Layer::Sandbox, Outcome::Held));
        assert_denied(&case.runs([run]), &["no proof of the attested catalogue", "lacks"]);
    }
    let promising = terms("container", &["non-root"], "");
    for terms in [hardened(), promising, limited("cpus = 'none'"), limited("open_files = 64")] {
        let mut run = of_catalogue_1();
        run.terms = terms;
        assert_denied(&gate("[limits]\ncpus = 'none'").runs([run]), &["claims catalogue 1, but"]);
    }
}

#[test]
fn a_calibration_of_another_catalogue_counts_for_nothing() {
    let case = gate("require_calibration = true");
    let old = || calibrated(of_catalogue_1(), Vec::new());
    assert_allowed(&case.runs([old()]));
    assert_allowed(&case.runs([calibrated(usual(), Vec::new()), usual()]));
    assert_denied(&case.runs([old(), usual()]), &["differ in catalogue"]);
    assert_denied(&case.runs([of_catalogue_1()]), &["none is attested"]);
    for id in later_proofs().chain(["all-is-well"]) {
        let run = calibrated(of_catalogue_1(), vec![trial(id, TrialOutcome::Caught)]);
        assert_denied(&case.runs([run]), &["which its catalogue 1 lacks"]);
    }
}

#[test]
fn a_missed_weakening_denies_with_or_without_a_policy() {
    for policy in ["", "max_age = '1d'", "require_calibration = true"] {
        // The second proof did not run on this target.
        for (run, id) in [(of_catalogue_1(), "non-root"), (usual(), "auth-required")] {
            let run = calibrated(run, vec![trial(id, TrialOutcome::Missed)]);
            assert_denied(&gate(policy).runs([run]), &["calibration missed its weakening"]);
        }
    }
}

#[test]
fn an_inconclusive_trial_is_a_note_and_is_no_calibration() {
    let run = || [calibrated(usual(), vec![trial("non-root", TrialOutcome::Inconclusive)])];
    let noted = gate("").runs(run());
    assert!(
        noted.allowed && noted.notes[0].contains("inconclusive for the weakening"),
        "{noted:?}"
    );
    let case = gate("require_calibration = true\nmay_be_uncalibrated = ['non-root']");
    assert_denied(&case.runs(run()), &["non-root held, but the trial of its weakening"]);
}

#[test]
fn shards_of_different_files_do_not_merge_behind_one_that_lists_none() {
    let with = |digest: &str| {
        let mut run = sound(hardened());
        run.target.files = Some([("./box".into(), NamedFile::Digest(digest.into()))].into());
        run
    };
    assert_allowed(&gate("").runs([sound(hardened()), with("1")]));
    let decision = gate("").runs([sound(hardened()), with("1"), with("2")]);
    assert_denied(&decision, &["they differ in the files that the target names"]);
}

#[test]
fn shards_of_different_plugins_do_not_merge_behind_one_that_lacks_them() {
    let with = |text: &str| Run { plugins: [("probe.js".into(), text.into())].into(), ..usual() };
    assert_allowed(&gate("").runs([usual(), with("1"), with("1")]));
    assert_denied(&gate("").runs([usual(), with("1"), with("2")]), &["they differ in plugins"]);
}
