//! The gate with no policy, on runs that a trusted key did sign.

use std::fs;

use sandproof_attestations::catalogue::VERSION;
use sandproof_attestations::run::{Layer, Outcome, Run, Target, TargetKind};
use sandproof_attestations::{Statement, Subject, sha256};
use serde_json::json;

use crate::case::{assert_allowed, assert_denied, edited, gate, signed};
use crate::fixture::{COMMIT, key, passing, proof, set};

pub fn changed(edit: impl FnOnce(&mut Run)) -> Run {
    let mut run = passing();
    edit(&mut run);
    run
}

pub fn with(id: &str, outcome: Outcome) -> Run {
    changed(|run| _ = set(run, id, outcome))
}

fn about(subjects: Vec<Subject>) -> [String; 1] {
    [Statement::of(passing(), subjects).seal(&key(1)).to_json()]
}

fn file(content: &str) -> Subject {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sandbox-image");
    fs::write(&path, content).unwrap();
    Subject::file(&path).unwrap()
}

/// The half of the catalogue at even or odd places.
fn shard(half: usize) -> Run {
    changed(|run| {
        run.proofs
            .iter_mut()
            .skip(half)
            .step_by(2)
            .for_each(|proof| proof.outcome = Outcome::Skipped)
    })
}

#[test]
fn a_run_in_which_all_held_is_allowed() {
    let decision = gate("").run(passing());
    assert_allowed(&decision);
    assert_eq!((decision.headline(), decision.authentic), ("ALLOWED", Some(true)));
}

#[test]
fn any_one_proof_that_is_not_held_denies() {
    for (id, _) in crate::fixture::promised() {
        for outcome in
            [Outcome::Broken, Outcome::Inconclusive, Outcome::Skipped, Outcome::NotApplicable]
        {
            let decision = gate("").run(with(id, outcome));
            assert_denied(&decision, &[id]);
            assert_eq!(decision.headline(), "DENIED: authentic, but not good enough");
        }
    }
}

#[test]
fn a_failed_result_is_denied_even_over_held_proofs() {
    let file = edited(passing(), |value| value["predicate"]["result"] = "FAILED".into());
    assert_denied(
        &gate("").files(&[file]),
        &["its result is FAILED, but its proofs amount to PASSED"],
    );
}

#[test]
fn passed_over_a_broken_proof_is_denied_with_every_reason() {
    let file = edited(passing(), |value| {
        value["predicate"]["sandproof"]["proofs"][4]["outcome"] = "broken".into()
    });
    assert_denied(
        &gate("").files(&[file]),
        &["result is PASSED", "passedTests", "failedTests", "network-denied is broken"],
    );
}

#[test]
fn digests_that_disagree_with_the_detail_are_denied() {
    let limits =
        edited(passing(), |value| value["predicate"]["sandproof"]["limits"]["pids"] = 8.into());
    assert_denied(&gate("").files(&[limits]), &["configuration digests"]);
    assert_denied(
        &gate("").run(changed(|run| run.target.digest = sha256(b"pinned"))),
        &["target digest"],
    );
}

#[test]
fn a_missing_repeated_or_invented_proof_is_denied() {
    assert_denied(
        &gate("").run(changed(|run| drop(run.proofs.remove(4)))),
        &["network-denied is missing"],
    );
    let add = |id| changed(|run| run.proofs.push(proof(id, Layer::Sandbox)));
    assert_denied(&gate("").run(add("fork-bomb")), &["listed twice"]);
    assert_denied(&gate("").run(add("all-is-well")), &["no proof of the attested catalogue"]);
    assert_eq!(
        gate("").run(changed(|run| run.proofs.clear())).reasons.len(),
        crate::fixture::promised().len()
    );
}

#[test]
fn an_unknown_catalogue_is_denied() {
    for version in [0, VERSION + 1] {
        assert_denied(
            &gate("").run(changed(|run| run.catalogue_version = version)),
            &["catalogue version"],
        );
    }
}

#[test]
fn not_applicable_is_accepted_only_where_the_kind_of_target_warrants_it() {
    let warranted = |kind| -> Vec<_> {
        let accepts = |id: &&str| {
            let mut run = passing();
            run.target = Target::new(kind, None, None, None);
            // The layer that the attestation states counts for nothing.
            set(&mut run, id, Outcome::NotApplicable).layer = Layer::Executor;
            gate("").run(run).allowed
        };
        crate::fixture::promised().iter().map(|(id, _)| *id).filter(accepts).collect()
    };
    assert_eq!(warranted(TargetKind::Docker), [""; 0]);
    assert_eq!(warranted(TargetKind::Executor), ["no-inherited-fds", "crash-leaves-nothing"]);
    assert_eq!(
        warranted(TargetKind::Command).join(" "),
        "rules-semantics named-expressions image-pinned output-flood fabricated-actions \
         verdict-forging crash-leaves-nothing input-private protocol-strict auth-required"
    );
}

#[test]
fn a_weakened_run_is_denied_though_every_proof_held() {
    assert_denied(
        &gate("").run(changed(|run| run.weakening = Some("auth-off".into()))),
        &["weakened"],
    );
}

#[test]
fn each_limit_that_a_run_loosened_for_itself_is_denied() {
    let denied =
        |edit: fn(&mut Run), reason| assert_denied(&gate("").run(changed(edit)), &[reason]);
    denied(
        |run| run.terms.limits.deadline_ms += 1,
        "deadline limit of 10001 ms is looser than 10000 ms",
    );
    denied(
        |run| *run.terms.limits.memory_bytes.as_mut().unwrap() *= 4,
        "memory limit of 1 GiB is looser than 256 MiB",
    );
    denied(|run| run.terms.limits.cpus = Some(1.5), "cpus limit");
    denied(|run| *run.terms.limits.pids.as_mut().unwrap() += 1, "pids limit");
    denied(|run| *run.terms.limits.scratch_bytes.as_mut().unwrap() += 1, "scratch limit");
    denied(|run| *run.terms.limits.output_bytes.as_mut().unwrap() += 1, "output limit");
    denied(|run| run.terms.limits.pids = Some(0), "is no limit");
    denied(|run| run.terms.limits.cpus = Some(-1.0), "is no limit");
    assert_allowed(&gate("").run(changed(|run| run.terms.limits.deadline_ms = 2000)));
}

#[test]
fn each_allowance_that_a_run_gave_itself_is_denied() {
    let denied =
        |edit: fn(&mut Run), reason| assert_denied(&gate("").run(changed(edit)), &[reason]);
    denied(|run| run.terms.allow.env.push("TOKEN".into()), "`TOKEN` under env");
    denied(|run| run.terms.allow.mounts.push("/tmp".into()), "`/tmp` under mounts");
    denied(
        |run| run.terms.allow.writable.push(sandproof_attestations::run::Writable::new("/tmp/..")),
        "`/tmp/..` under writable",
    );
    assert_allowed(&gate("").run(changed(|run| run.terms.allow.writable.clear())));
}

#[test]
fn a_run_needs_a_subject_with_a_whole_digest() {
    assert_denied(&gate("").files(&about(Vec::new())), &["no subject"]);
    assert_denied(&gate("").files(&about(vec![Subject::image("sha256:abc")])), &["malformed"]);
}

#[test]
fn another_commit_image_or_file_is_denied_and_a_later_subject_matches() {
    let image = |name: &str| Subject::image(&sha256(name.as_bytes()));
    let files =
        about(vec![image("a"), file("first"), file("second"), Subject::commit(COMMIT, false)]);
    for subject in [image("a"), file("second"), Subject::commit(&COMMIT.to_uppercase(), false)] {
        assert_allowed(&gate("").about(subject).files(&files));
    }
    for subject in [image("b"), file("third"), Subject::commit(&"f".repeat(40), false)] {
        assert_denied(&gate("").about(subject).files(&files), &["is not among the subjects"]);
    }
}

#[test]
fn a_named_file_cannot_pass_for_the_image_that_ran() {
    let wanted = Subject::image(&sha256(b"manifest"));
    assert_denied(
        &gate("").about(wanted).files(&about(vec![file("manifest")])),
        &["which name none"],
    );
}

#[test]
fn a_dirty_tree_is_denied_when_a_commit_is_asked_for() {
    let files = about(vec![Subject::commit(COMMIT, true)]);
    assert_denied(&gate("").about(Subject::commit(COMMIT, false)).files(&files), &["dirty"]);
    let unasked = gate("").files(&files);
    assert_allowed(&unasked);
    assert!(unasked.notes[0].contains("dirty"));
}

#[test]
fn an_unpinned_custom_proof_can_deny_but_cannot_stand_in() {
    let custom = |outcome| {
        changed(|run| {
            run.proofs.push(proof("custom/extra", Layer::Sandbox));
            set(run, "custom/extra", outcome);
        })
    };
    assert_denied(&gate("").run(custom(Outcome::Broken)), &["custom/extra is broken"]);
    assert!(gate("").run(custom(Outcome::Held)).notes[0].contains("not pinned"));
    assert_allowed(&gate("").run(custom(Outcome::Held)));
    assert_denied(
        &gate("").run(changed(|run| run.proofs[4].id = "custom/network-denied".into())),
        &["is missing"],
    );
}

#[test]
fn shards_that_cover_the_catalogue_merge_as_files_or_as_lines() {
    let shards = [signed(shard(0), &[1]), signed(shard(1), &[1])];
    assert_allowed(&gate("").files(&shards));
    assert_allowed(&gate("").files(&[shards.concat()]));
    assert_eq!(gate("").files(&shards[..1]).reasons.len(), 15);

    let mut elsewhere = shard(1);
    elsewhere.host.kernel = "5.4.0".into();
    let mixed = gate("").files(&[shards[0].clone(), signed(elsewhere, &[1])]);
    assert!(mixed.allowed && mixed.notes[0].contains("different kinds of host"));
}

#[test]
fn shards_of_different_images_targets_or_settings_do_not_merge() {
    let beside_first = |other: String| gate("").files(&[signed(shard(0), &[1]), other]);
    let denied = |edit: fn(&mut Run), difference| {
        let mut other = shard(1);
        edit(&mut other);
        assert_denied(&beside_first(signed(other, &[1])), &[difference]);
    };
    denied(|run| run.target.image = Some(sha256(b"other")), "differ in image");
    denied(
        |run| {
            run.target = Target {
                image: run.target.image.take(),
                ..Target::new(TargetKind::Docker, None, None, None)
            }
        },
        "differ in target",
    );
    denied(|run| run.terms.limits.pids = Some(8), "differ in limits");
    denied(|run| run.plugins.values_mut().for_each(String::clear), "differ in plugins");
    denied(|run| run.proofs.push(proof("custom/extra", Layer::Sandbox)), "differ in catalogue");
    let other =
        edited(shard(1), |value| value["subject"][0] = json!(Subject::image(&sha256(b"other"))));
    assert_denied(&beside_first(other), &["differ in subjects"]);
}

#[test]
fn a_fault_in_any_shard_denies_and_is_named_once() {
    let beside_passing =
        |other: Run, signer| gate("").files(&[signed(passing(), &[1]), signed(other, &[signer])]);
    assert_denied(&beside_passing(with("fork-bomb", Outcome::Broken), 1), &["fork-bomb is broken"]);
    assert_denied(
        &beside_passing(changed(|run| run.weakening = Some("auth-off".into())), 1),
        &["weakened"],
    );
    assert_denied(&beside_passing(shard(0), 2), &["not authentic"]);

    let loose = |half| Run {
        terms: changed(|run| run.terms.allow.env.push("A".into())).terms,
        ..shard(half)
    };
    assert_denied(
        &gate("").files(&[signed(loose(0), &[1]), signed(loose(1), &[1])]),
        &["`A` under env"],
    );
}
