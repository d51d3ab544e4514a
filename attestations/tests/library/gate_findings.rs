//! Findings and doubts at the gate, and their waivers.

use sandproof_attestations::run::{Doubt, Finding, Layer, Outcome, Proof, Run, Severity, Terms};
use sandproof_attestations::{date, sha256};

use crate::case::{assert_allowed, assert_denied, gate, parse_policy};
use crate::full::{mark, sound};

const UNTIL: &str = "reason = 'the model is there'\nexpires = 2026-06-10\n";

fn finding(id: &str, subject: &str) -> Finding {
    Finding::new(id, subject, Severity::High, "it is mounted", "drop it")
}

fn mounting(paths: &[&str]) -> Run {
    let mut run = sound(Terms::of_profile("container"));
    mark(&mut run, "host-hidden", Outcome::Broken).findings =
        paths.iter().map(|path| finding("host-hidden/mount", path)).collect();
    run
}

fn waiver(keys: &str) -> String {
    format!("[[waiver]]\n{keys}\n{UNTIL}")
}

fn waiving(paths: &[&str]) -> String {
    let keys = |path| format!("finding = 'host-hidden/mount'\nsubject = '{path}'");
    paths.iter().map(|path| waiver(&keys(path))).collect()
}

#[test]
fn each_finding_denies_by_its_id_and_subject_until_it_is_waived() {
    let two = || [mounting(&["/data", "/models"])];
    assert_denied(
        &gate("").runs(two()),
        &[
            "host-hidden is broken: host-hidden/mount at `/data`, `/models`. Of the first: it is mounted",
        ],
    );
    assert_denied(&gate(&waiving(&["/data"])).runs(two()), &["at `/models`"]);
    let both = gate(&waiving(&["/data", "/models"]));
    assert_allowed(&both.runs(two()));
    assert_denied(&both.runs([mounting(&["/data", "/home", "/models"])]), &["at `/home`"]);
}

#[test]
fn one_waiver_takes_several_subjects_and_one_more_still_denies() {
    let case = gate(&waiver("finding = 'host-hidden/mount'\nsubjects = ['/data', '/models']"));
    assert_allowed(&case.runs([mounting(&["/data", "/models"])]));
    assert_allowed(&case.runs([mounting(&["/models"])]));
    assert_denied(&case.runs([mounting(&["/data", "/home", "/models"])]), &["at `/home`:"]);
}

#[test]
fn a_subject_is_waived_only_for_the_kind_that_lists_it() {
    let keys = "proof = 'host-hidden'\nsubjects.mount = ['/data']\nsubjects.socket = ['/run/a']";
    let with_socket = |path| {
        let mut run = mounting(&["/data"]);
        let proof = mark(&mut run, "host-hidden", Outcome::Broken);
        proof.findings.push(finding("host-hidden/socket", path));
        run
    };
    assert_allowed(&gate(&waiver(keys)).runs([with_socket("/run/a")]));
    assert_denied(&gate(&waiver(keys)).runs([with_socket("/data")]), &["socket at `/data`"]);

    let doubted = |mut run: Run| {
        mark(&mut run, "host-hidden", Outcome::Broken).doubts.push(Doubt::new("blind", None));
        [run]
    };
    let with_doubts = gate(&waiver(&format!("{keys}\ndoubts = true")));
    assert_denied(&gate(&waiver(keys)).runs(doubted(with_socket("/run/a"))), &["has a doubt"]);
    assert_allowed(&with_doubts.runs(doubted(with_socket("/run/a"))));
    assert_denied(&with_doubts.runs(doubted(with_socket("/data"))), &["socket at `/data`"]);
    assert_denied(&with_doubts.runs([mounting(&[])]), &["host-hidden is broken"]);
}

#[test]
fn a_subject_is_matched_whole() {
    let case = gate(&waiving(&["/data"]));
    for other in ["/data/keys", "/data ", "/Data", "/", ""] {
        assert_denied(&case.runs([mounting(&[other])]), &["host-hidden/mount"]);
    }
    assert_allowed(&gate(&waiving(&[" /data "])).runs([mounting(&["/data"])]));
    assert_denied(&gate(&waiving(&[""])).runs([mounting(&["/data"])]), &["at `/data`"]);
}

#[test]
fn a_waiver_with_no_subject_covers_its_kind_of_finding_and_no_other() {
    let case = gate(&waiver("finding = 'host-hidden/mount'"));
    let mut run = mounting(&["/data", "/models"]);
    assert_allowed(&case.runs([run.clone()]));
    mark(&mut run, "host-hidden", Outcome::Broken)
        .findings
        .push(finding("host-hidden/socket", "/run/a"));
    assert_denied(&case.runs([run]), &["host-hidden/socket at `/run/a`"]);
}

#[test]
fn a_doubt_denies_though_every_finding_is_waived() {
    let mut run = mounting(&["/data"]);
    mark(&mut run, "host-hidden", Outcome::Broken).doubts.push(Doubt::new("the list is cut", None));
    let by_finding = waiving(&["/data"]);
    let of_doubts = waiver("proof = 'host-hidden'\noutcome = 'inconclusive'");
    assert_denied(&gate(&by_finding).runs([run.clone()]), &["has a doubt: the list is cut"]);
    assert_denied(&gate(&of_doubts).runs([run.clone()]), &["at `/data`"]);
    assert_allowed(&gate(&(by_finding + &of_doubts)).runs([run.clone()]));
    assert_allowed(&gate(&waiver("proof = 'host-hidden'\noutcome = 'broken'")).runs([run]));
}

#[test]
fn a_broken_proof_with_no_finding_is_not_waived_by_finding() {
    let decision = gate(&waiver("finding = 'host-hidden/mount'")).runs([mounting(&[])]);
    assert_denied(&decision, &["host-hidden is broken"]);
}

#[test]
fn each_waiver_is_reported_as_used_or_not() {
    let decision = gate(&waiving(&["/data", "/gone"])).runs([mounting(&["/data"])]);
    let line = |path, state| {
        format!(
            "host-hidden/mount may be found at `{path}` until 2026-06-10 23:59:59 UTC ({state}): the model is there"
        )
    };
    assert_eq!(decision.waivers, [line("/data", "used"), line("/gone", "not used")]);
}

#[test]
fn the_gate_and_waiver_of_agree_on_targets_and_dates() {
    let run = mounting(&["/data"]);
    for (target, at, is_waived) in [
        ("command", "2026-06-10", true),
        (&run.target.digest, "2026-06-10", true),
        ("docker", "2026-06-10", false),
        ("command", "2026-06-11T00:00:00Z", false),
    ] {
        let case = gate(&format!("{}target = '{target}'", waiving(&["/data"]))).at(at);
        let reason =
            case.policy.waiver_of(&finding("host-hidden/mount", "/data"), &run.target, case.at);
        assert_eq!(reason, is_waived.then_some("the model is there"));
        assert_eq!(case.runs([run.clone()]).allowed, is_waived);
    }
    let lapsed = gate(&waiving(&["/data"])).at("2026-07-01").runs([run.clone()]);
    assert_denied(&lapsed, &["its waiver expired"]);
    let whole = parse_policy(&waiver("proof = 'host-hidden'\noutcome = 'broken'")).unwrap();
    let at = date::parse("2026-06-01").unwrap();
    assert_eq!(whole.waiver_of(&finding("host-hidden/mount", "/data"), &run.target, at), None);
}

#[test]
fn a_finding_in_any_shard_needs_its_waiver() {
    let shards =
        [mounting(&["/data"]), mounting(&["/home"]), sound(Terms::of_profile("container"))];
    assert_denied(&gate(&waiving(&["/data"])).runs(shards), &["at `/home`"]);
}

#[test]
fn an_outcome_that_hides_a_finding_or_a_doubt_denies_whatever_is_waived() {
    let waived = |outcome| waiver(&format!("proof = 'host-hidden'\noutcome = '{outcome}'"));
    let case = gate(&["inconclusive", "skipped", "not-applicable"].map(waived).concat());
    for outcome in [Outcome::Held, Outcome::Inconclusive, Outcome::Skipped, Outcome::NotApplicable]
    {
        let mut run = mounting(&["/data"]);
        mark(&mut run, "host-hidden", outcome);
        assert_denied(&case.runs([run]), &["but has the finding host-hidden/mount"]);
    }
    let mut run = sound(Terms::of_profile("container"));
    mark(&mut run, "host-hidden", Outcome::Held).doubts.push(Doubt::new("blind", None));
    assert_denied(&case.runs([run]), &["is marked held, but has a doubt: blind"]);
}

#[test]
fn a_proof_cannot_borrow_the_waiver_of_another() {
    let mut run = sound(Terms::of_profile("container"));
    mark(&mut run, "non-root", Outcome::Broken)
        .findings
        .push(finding("host-hidden/mount", "/data"));
    assert_denied(&gate(&waiving(&["/data"])).runs([run]), &["not its own", "non-root is broken"]);
}

#[test]
fn the_finding_of_a_custom_proof_is_waived_once_that_proof_is_pinned() {
    let mut proof = Proof::new("custom/no-gpu", "custom", Layer::Sandbox, Outcome::Broken);
    proof.digest = Some(sha256(b"plugin"));
    proof.findings.push(finding("custom/no-gpu/result", ""));
    let mut run = sound(Terms::of_profile("container"));
    run.proofs.push(proof);
    let unpinned = waiver("finding = 'custom/no-gpu/result'");
    assert!(parse_policy(&unpinned).unwrap_err().to_string().contains("pin it under [custom]"));
    let pinned = format!("{unpinned}[custom]\n'custom/no-gpu' = '{}'", sha256(b"plugin"));
    assert_allowed(&gate(&pinned).runs([run]));
    let misspelled = parse_policy(&pinned.replace("/result", "/unexpectd")).unwrap_err();
    assert!(misspelled.to_string().contains("did you mean `custom/no-gpu/unexpected`?"));
}

#[test]
fn a_waiver_that_could_be_misread_is_refused() {
    for (keys, message) in [
        ("", "needs a `finding`, or a `proof`"),
        ("proof = 'host-hidden'", "missing field `outcome`"),
        ("proof = 'host-hidden'\nfinding = 'host-hidden/mount'", "keep one"),
        ("proof = 'host-hidden'\noutcome = 'broken'\nsubject = '/a'", "goes with `finding`"),
        ("finding = 'host-hidden/mount'\noutcome = 'skipped'", "leave `outcome` out"),
        ("finding = 'host-hidden'", "names no finding"),
        ("finding = 'host-hidden/'", "names no finding"),
        ("finding = 'custom/no-gpu'", "names no finding"),
        ("finding = 'host-hiden/mount'", "did you mean `host-hidden`?"),
        ("finding = 'host-hidden/mounts'", "did you mean `host-hidden/mount`?"),
        ("finding = 'non-root/x'", "the findings of that proof are root-on-host"),
        ("proof = 'host-hidden'\nsubjects.sockt = ['/a']", "did you mean `host-hidden/socket`?"),
        ("proof = 'host-hidden'\nsubjects = ['/a']", "a list for each kind"),
        ("proof = 'host-hidden'\noutcome = 'broken'\nsubjects = {}", "a list for each kind"),
        ("proof = 'host-hidden'\ndoubts = true", "has `doubts` and no finding"),
        ("finding = 'host-hidden/mount'\nsubjects = []", "has empty `subjects`"),
        ("finding = 'host-hidden/mount'\nsubjects = '/a'", "no list of strings"),
        ("finding = 'host-hidden/mount'\nsubjects.mount = ['/a']", "no list of strings"),
        ("finding = 'host-hidden/mount'\nsubject = '/a'\nsubjects = ['/b']", "keep one"),
        ("finding = 'host-hidden/mount'\nsubjct = '/a'", "did you mean `subject`?"),
    ] {
        let error = parse_policy(&waiver(keys)).unwrap_err().to_string();
        assert!(error.contains(message), "{keys}: {error}");
    }
}

#[test]
fn a_waiver_that_names_a_mount_s_source_ends_when_that_changes() {
    let from = |place, source: &str| {
        let mut run = mounting(&[place]);
        let findings = run.proofs.iter_mut().flat_map(|proof| &mut proof.findings);
        findings.for_each(|finding| finding.source = Some(source.into()));
        [run]
    };
    let waiving =
        |subject| gate(&waiver(&format!("finding = 'host-hidden/mount'\nsubject = '{subject}'")));
    let case = waiving("/data from ./models");
    assert_allowed(&case.runs(from("/data", "./models")));
    assert_denied(&case.runs(from("/data", "~/.ssh")), &["at `/data from ~/.ssh`"]);
    assert_denied(&case.runs(from("/data from ./models", "~/.ssh")), &["host-hidden/mount"]);
    assert_denied(&case.runs([mounting(&["/data"])]), &["at `/data`"]);
    assert_allowed(&waiving("/data").runs(from("/data", "~/.ssh")));
}
