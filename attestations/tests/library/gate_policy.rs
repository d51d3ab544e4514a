//! What a policy adds to the default gate, and that it loosens only what it names.

use sandproof_attestations::run::{
    Calibration, Layer, Outcome, Proof, Run, Target, TargetKind, TrialOutcome,
};
use sandproof_attestations::sha256;

use crate::case::{assert_allowed, assert_denied, gate};
use crate::fixture::{calibration, passing, proof};
use crate::gate_default::{changed, with};

fn command(line: &str) -> Target {
    Target::new(TargetKind::Command, Some(line.into()), None, None)
}

fn waiver(id: &str, outcome: &str) -> String {
    format!(
        "[[waiver]]\nproof = '{id}'\noutcome = '{outcome}'\nreason = 'shared runners'\nexpires = 2026-06-10\n"
    )
}

#[test]
fn a_stale_or_future_date_is_denied() {
    let at = |date| gate("max_age = '7d'").at(date).run(passing());
    assert_allowed(&at("2026-06-08T12:00:00Z"));
    assert_denied(&at("2026-06-08T12:00:01Z"), &["stale"]);
    assert_allowed(&at("2026-06-01T11:58:00Z"));
    assert_denied(&at("2026-06-01T11:50:00Z"), &["in the future"]);
    assert_denied(&gate("").at("2026-05-31").run(passing()), &["in the future"]);
    assert_allowed(&gate("").at("2036-01-01").run(passing()));
}

#[test]
fn the_reference_sandbox_cannot_be_tested_in_place_of_the_pinned_target() {
    let pinned = gate(&format!("targets = ['{}']", command("bwrap {guest}").digest));
    assert_allowed(&pinned.run(changed(|run| run.target = command("bwrap {guest}"))));
    assert_denied(&pinned.run(passing()), &["another target was tested: embedded"]);
    assert_denied(
        &pinned.run(changed(|run| run.target = command("bwrap  {guest}"))),
        &["another target"],
    );
    let stopped =
        Target::new(TargetKind::Command, Some("bwrap {guest}".into()), Some("true".into()), None);
    assert_denied(&pinned.run(changed(|run| run.target = stopped)), &["another target"]);
}

#[test]
fn a_kind_of_target_can_be_pinned() {
    assert_allowed(&gate("targets = ['docker', 'embedded']").run(passing()));
    assert_denied(&gate("targets = ['docker']").run(passing()), &["another target"]);
}

#[test]
fn a_required_proof_must_be_held_and_a_waiver_overrides_that() {
    let run =
        || Run { target: command("sandbox"), ..with("auth-required", Outcome::NotApplicable) };
    let require = "require = ['auth-required']\n";
    assert_allowed(&gate("").run(run()));
    assert_denied(&gate(require).run(run()), &["requires it to be held"]);
    assert_denied(&gate(require).run(with("auth-required", Outcome::Skipped)), &["was skipped"]);
    assert_allowed(
        &gate(&format!("{require}{}", waiver("auth-required", "not-applicable"))).run(run()),
    );
}

#[test]
fn may_skip_excuses_only_that_proof_and_only_a_skip() {
    let case = gate("may_skip = ['cpu-capped']");
    assert_allowed(&case.run(with("cpu-capped", Outcome::Skipped)));
    assert_denied(&case.run(with("fork-bomb", Outcome::Skipped)), &["fork-bomb was skipped"]);
    assert_denied(&case.run(with("cpu-capped", Outcome::Inconclusive)), &["inconclusive"]);
    assert_denied(
        &case.run(changed(|run| run.proofs.retain(|proof| proof.id != "cpu-capped"))),
        &["missing"],
    );
}

#[test]
fn limits_and_allowances_loosen_or_tighten_only_what_is_named() {
    let case = gate("[limits]\nmemory = '1GiB'\n[allow]\nenv = ['PYTHON_VERSION']");
    assert_allowed(&case.run(changed(|run| {
        run.terms.limits.memory_bytes = Some(1 << 30);
        run.terms.allow.env.push("PYTHON_VERSION".into());
    })));
    assert_denied(&case.run(changed(|run| run.terms.limits.pids = Some(65))), &["pids"]);
    assert_denied(&case.run(changed(|run| run.terms.allow.env.push("TOKEN".into()))), &["TOKEN"]);
    assert_denied(&gate("[limits]\npids = 32").run(passing()), &["pids"]);
    assert_denied(&gate("[allow]\nwritable = []").run(passing()), &["/tmp"]);
}

#[test]
fn a_pinned_custom_proof_must_be_there_unchanged_and_held() {
    let case = gate(&format!("[custom]\n'custom/no-gpu' = '{}'", sha256(b"plugin")));
    let run = |source: &[u8], outcome| {
        changed(|run| {
            run.proofs.push(Proof {
                digest: Some(sha256(source)),
                outcome,
                ..proof("custom/no-gpu", Layer::Executor)
            });
            run.target = command("sandbox");
        })
    };
    assert_allowed(&case.run(run(b"plugin", Outcome::Held)));
    assert_denied(&case.run(run(b"return true", Outcome::Held)), &["not the pinned proof"]);
    assert_denied(&case.run(run(b"plugin", Outcome::Skipped)), &["was skipped"]);
    assert_denied(&case.run(run(b"plugin", Outcome::NotApplicable)), &["marked not-applicable"]);
    assert_denied(&case.run(passing()), &["custom/no-gpu is missing"]);
}

#[test]
fn a_waiver_excuses_one_outcome_of_one_proof_and_is_always_shown() {
    let case = gate(&waiver("cpu-capped", "broken"));
    let used = case.run(with("cpu-capped", Outcome::Broken));
    assert_allowed(&used);
    assert_eq!(
        used.waivers,
        ["cpu-capped may be broken until 2026-06-10 23:59:59 UTC (used): shared runners"]
    );
    assert!(case.run(passing()).waivers[0].contains("(not used)"));
    assert_denied(&case.run(with("cpu-capped", Outcome::Inconclusive)), &["inconclusive"]);
    assert_denied(&case.run(with("fork-bomb", Outcome::Broken)), &["fork-bomb"]);
    let weakened =
        Run { weakening: Some("cpu-unlimited".into()), ..with("cpu-capped", Outcome::Broken) };
    assert_denied(&case.run(weakened), &["weakened"]);
}

#[test]
fn an_expired_waiver_excuses_nothing() {
    let at = |date| gate(&waiver("cpu-capped", "broken")).at(date);
    assert_allowed(&at("2026-06-10").run(with("cpu-capped", Outcome::Broken)));
    assert_denied(
        &at("2026-06-11T00:00:00Z").run(with("cpu-capped", Outcome::Broken)),
        &["its waiver expired"],
    );
    let unneeded = at("2026-06-11").run(passing());
    assert!(unneeded.allowed && unneeded.waivers[0].contains("(expired)"));
}

#[test]
fn a_waiver_for_one_target_does_not_cover_another() {
    let case =
        gate(&format!("{}target = '{}'", waiver("cpu-capped", "broken"), command("a").digest));
    let on = |line| Run { target: command(line), ..with("cpu-capped", Outcome::Broken) };
    assert_allowed(&case.run(on("a")));
    assert_denied(&case.run(on("b")), &["cpu-capped is broken"]);
}

#[test]
fn required_calibration_must_show_that_each_held_proof_can_fail() {
    let case = gate("require_calibration = true");
    let calibrated = |edit: fn(&mut Calibration)| {
        let mut calibration = calibration();
        edit(&mut calibration);
        case.run(Run { calibration: Some(calibration), ..passing() })
    };
    assert_allowed(&calibrated(|_| {}));
    assert_denied(&case.run(passing()), &["none is attested"]);
    assert_denied(&calibrated(|it| it.runtime = TargetKind::Command), &["none is attested"]);
    assert_denied(
        &calibrated(|it| it.weakenings[4].outcome = TrialOutcome::Unsupported),
        &["network-denied held, but"],
    );
    assert_denied(&calibrated(|it| it.weakenings[4].broke.clear()), &["network-denied held, but"]);
    let missed_a_second = calibrated(|it| {
        it.weakenings.push(it.weakenings[4].clone());
        it.weakenings[4].outcome = TrialOutcome::Missed;
    });
    assert_denied(&missed_a_second, &["missed its weakening"]);
}

#[test]
fn only_a_named_proof_whose_weakening_cannot_be_tried_may_be_uncalibrated() {
    let case = gate("require_calibration = true\nmay_be_uncalibrated = ['network-denied']");
    let calibrated = |edit: fn(&mut Calibration)| {
        let mut calibration = calibration();
        edit(&mut calibration);
        case.run(Run { calibration: Some(calibration), ..passing() })
    };
    let excused = calibrated(|it| it.weakenings[4].outcome = TrialOutcome::Unsupported);
    assert!(excused.allowed && excused.notes[0].contains("network-denied is uncalibrated"));
    assert_denied(
        &calibrated(|it| it.weakenings[5].outcome = TrialOutcome::Unsupported),
        &["`no-rootfs-read-only` could not be tried"],
    );
    assert_denied(&calibrated(|it| it.weakenings[4].outcome = TrialOutcome::Missed), &["missed"]);
    assert_denied(&calibrated(|it| drop(it.weakenings.remove(4))), &["did not show"]);
}
