//! Bringing a policy up to date with a run.

use std::path::Path;

use sandproof_attestations::accept::{self, Amendment, Effect, Refusal, Request};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::run::*;
use sandproof_attestations::{date, sha256, text};

use crate::case::{assert_allowed, assert_denied, gate};
use crate::fixture::{HOSTILE, key, started};
use crate::fleet::{find, fleet, lines};
use crate::full::{calibrated, limited, mark, sound, statement_of, trial};

fn amend_file(policy: &str, file: &str, reason: Option<&str>) -> Result<Amendment, Refusal> {
    let request = Request {
        documents: &[Document::parse(file.as_bytes()).unwrap()],
        keys: &[key(1).public()],
        reason,
        expires: date::parse("2026-09-01").unwrap(),
        at: started(),
    };
    accept::amend(policy, Path::new(""), &request)
}

fn amend(policy: &str, run: &Run, reason: Option<&str>) -> Result<Amendment, Refusal> {
    amend_file(policy, &statement_of(run.clone()).seal(&key(1)).to_json(), reason)
}

/// The new policy, which a second `accept` must leave as it is.
#[track_caller]
pub fn accepted(policy: &str, run: &Run, reason: Option<&str>) -> String {
    let text = amend(policy, run, reason).unwrap().text;
    let again = amend(&text, run, None).unwrap();
    assert_eq!((&again.text, again.changes), (&text, Vec::new()));
    text
}

#[track_caller]
fn needs_reason(policy: &str, run: &Run) {
    let amended = amend(policy, run, None);
    assert!(matches!(amended, Err(Refusal::NeedsReason(_))), "{amended:#?}");
}

#[track_caller]
fn is_refused(policy: &str, run: &Run, reason: &str) {
    let Err(Refusal::Denied(decision)) = amend(policy, run, Some("why")) else {
        panic!("not refused for {reason}")
    };
    let mut lasting = decision.reasons.iter().filter(|text| !decision.mendable.contains(text));
    assert!(lasting.any(|text| text.contains(reason)), "{decision:#?}");
}

/// A run of this line, with findings that are given as `ID SUBJECT`.
pub fn run_of(line: &str, findings: &[&str]) -> Run {
    let mut run = sound(Terms::of_profile("container"));
    run.target = Target::new(TargetKind::Command, Some(line.into()), None, None);
    for (id, subject) in findings.iter().map(|finding| finding.split_once(' ').unwrap()) {
        find(&mut run, id, subject);
    }
    run
}

fn doubt(run: &mut Run, id: &str, outcome: Outcome) {
    mark(run, id, outcome).doubts.push(Doubt::new("it is out of sight", None));
}

const MOUNTS: [&str; 2] = ["host-hidden/mount /a", "host-hidden/mount /b"];

#[test]
fn each_proof_that_failed_gets_one_waiver_which_needs_a_reason_and_expires() {
    let found = [MOUNTS[0], MOUNTS[1], "host-hidden/socket /s", "fork-bomb/unbounded tasks"];
    let mut run = run_of("line", &found);
    doubt(&mut run, "host-hidden", Outcome::Broken);
    doubt(&mut run, "non-root", Outcome::Inconclusive);
    needs_reason("", &run);
    assert!(matches!(amend("", &run, Some(" ")), Err(Refusal::NeedsReason(_))));

    let policy = accepted("", &run, Some("why"));
    assert_eq!(policy.matches("[[waiver]]").count(), 3, "{policy}");
    assert_allowed(&gate(&policy).runs([run.clone()]));
    assert!(!gate(&policy).at("2026-09-02").runs([run.clone()]).allowed);
    find(&mut run, "host-hidden/socket", "/a");
    assert_denied(&gate(&policy).runs([run.clone()]), &["host-hidden/socket at `/a`"]);
    needs_reason(&policy, &run);
    let wider = accepted(&policy, &run, Some("another reason"));
    assert!(wider.starts_with(&policy) && wider.matches("another reason").count() == 1, "{wider}");
}

#[test]
fn a_mount_from_another_source_needs_a_reason_of_its_own() {
    let from = |source: &str| {
        let mut run = run_of("line", &MOUNTS[..1]);
        mark(&mut run, "host-hidden", Outcome::Broken).findings[0].source = Some(source.into());
        run
    };
    let policy = accepted("", &from("./models"), Some("why"));
    assert!(policy.contains("subject = \"/a from ./models\"\n"), "{policy}");
    assert_eq!(accepted(&policy, &from("./models"), None), policy);
    needs_reason(&policy, &from("~/.ssh"));
    assert!(!accepted(&policy, &from("./other"), Some("moved")).contains("./models"));
}

#[test]
fn a_tighter_line_needs_no_reason_and_the_old_one_is_then_denied() {
    let old = run_of("old", &[MOUNTS[0], MOUNTS[1], "host-hidden/fifo /f", "non-root/group adm"]);
    let policy = accepted("", &old, Some("why"));
    let tighter = run_of("new", &MOUNTS[..1]);
    let decision = gate(&policy).runs([tighter.clone()]);
    assert!(decision.advice("RUN").unwrap().ends_with("up to date: `sandproof accept RUN`"));
    let policy = accepted(&policy, &tighter, None);
    let reasons = ["another target", "mount at `/b`", "fifo at `/f`", "group at `adm`"];
    assert_denied(&gate(&policy).runs([old]), &reasons);
}

#[test]
fn what_is_left_of_a_waived_fault_keeps_its_reason_and_its_date() {
    let (held, left) =
        ("no-capabilities/capability CAP_KILL", "no-capabilities/regainable CAP_KILL");
    let of = |finding| accepted("", &run_of("old", &[finding]), Some("why"));
    let policy = of(held).replace("2026-09-01", "2026-07-01");
    let milder = accepted(&policy, &run_of("new", &[left]), None);
    assert!(milder.ends_with("\"CAP_KILL\"\nreason = \"why\"\nexpires = 2026-07-01\n"), "{milder}");
    needs_reason(&milder, &run_of("new", &[held]));
    needs_reason(&policy, &run_of("new", &["no-capabilities/regainable CAP_CHOWN"]));
    let (root, scratch) = ("scratch-bounded/writable /", "scratch-bounded/exec /tmp");
    accepted(&of(root), &run_of("new", &[scratch]), None);
    needs_reason(&of(root), &run_of("new", &[root, scratch]));

    let (mut both, mut unseen) = (run_of("old", &MOUNTS), run_of("new", &[]));
    doubt(&mut both, "host-hidden", Outcome::Broken);
    doubt(&mut unseen, "host-hidden", Outcome::Inconclusive);
    let policy = accepted("", &both, Some("why"));
    assert!(!accepted(&policy, &unseen, None).contains("/a"));
    assert!(!accepted(&policy, &run_of("new", &MOUNTS), None).contains("doubts"));
}

#[test]
fn an_expired_waiver_is_renewed_only_with_a_reason() {
    let run = run_of("line", &MOUNTS);
    let lapsed = accepted("", &run, Some("then")).replace("2026-09-01", "2026-05-01");
    needs_reason(&lapsed, &run);
    assert_eq!(accepted(&lapsed, &run, Some("now")), accepted("", &run, Some("now")));
}

#[test]
fn limits_allowances_and_the_network_follow_the_run_both_ways() {
    let mut terms =
        limited("memory = 300000001\ncpus = 'none'\ndeadline = '1500ms'\nopen_files = 9");
    terms.allow = text::parse_toml::<sandproof_attestations::allow::AllowTable>(
        "env = ['MODE']\nmounts = ['/m']\nwritable = [{path = '/w', size = '1GiB', exec = true}]",
    )
    .unwrap()
    .over(Allowances::default());
    terms.network = Some(text::parse_toml("allowed = 'a.example:443'\noutside = 'host'").unwrap());
    let loose = sound(terms.clone());
    let policy = accepted("", &loose, None);
    assert_allowed(&gate(&policy).runs([loose.clone()]));

    terms.limits.memory_bytes = Some(64 << 20);
    terms.allow.env.clear();
    terms.network = Some(text::parse_toml("egress = 'none'\noutside = 'host'").unwrap());
    let Amendment { text, changes } = amend(&policy, &sound(terms), None).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|change| change.effect)), [Effect::Tighter; 3]);
    assert_denied(&gate(&text).runs([loose]), &["memory", "`MODE`", "its egress", "it allows"]);
}

#[test]
fn a_profile_that_drops_promises_needs_a_reason() {
    let run = |profile| sound(Terms::of_profile(profile));
    accepted("profiles = ['container']", &run("hardened"), None);
    needs_reason("profiles = ['hardened']", &run("container"));
    let policy = accepted("profiles = ['hardened']", &run("container"), Some("no\nlogs"));
    assert!(policy.starts_with("# no\\nlogs\nprofiles = [\"container\"]\n"), "{policy}");
}

#[test]
fn a_run_that_says_nothing_of_the_sandbox_is_refused_and_its_denial_does_not_name_accept() {
    let run = run_of("line", &MOUNTS);
    let weakened = Run { weakening: Some("env-leak".into()), ..run.clone() };
    let missed = calibrated(run.clone(), vec![trial("non-root", TrialOutcome::Missed)]);
    for (run, reason) in [(weakened, "weakened"), (missed, "missed its weakening")] {
        is_refused("", &run, reason);
        assert_eq!(gate("").runs([run]).advice("RUN"), None);
    }
    let forged = amend_file("", &statement_of(run).seal(&key(2)).to_json(), Some("why"));
    assert!(matches!(forged, Err(Refusal::Denied(decision)) if decision.authentic == Some(false)));
}

#[test]
fn what_a_policy_demands_is_not_given_up() {
    let run = run_of("line", &MOUNTS);
    is_refused("threshold = 2", &run, "threshold");
    is_refused("require_calibration = true", &run, "none is attested");
    is_refused("require = ['auth-required']", &run, "requires it to be held");
    is_refused("[protect]\nunreadable = ['~/.acme']", &run, "the run does not");
    let advice = gate("threshold = 2").runs([run.clone()]).advice("RUN").unwrap();
    assert!(advice.contains("mends 1 of the 2 reasons"), "{advice}");

    let mut custom = run.clone();
    custom.proofs.push(Proof::new("custom/mine", "custom", Layer::Sandbox, Outcome::Broken));
    is_refused("", &custom, "custom/mine is broken");
    let built_in = Run { target: Target::new(TargetKind::Embedded, None, None, None), ..run };
    is_refused(&format!("targets = ['{}']", sha256(b"mine")), &built_in, "another target");
}

#[test]
fn a_proof_that_did_not_run_gets_no_waiver_and_loses_none() {
    let policy = accepted("", &run_of("line", &MOUNTS), Some("why"));
    let mut partial = run_of("line", &[]);
    mark(&mut partial, "host-hidden", Outcome::Skipped);
    is_refused(&policy, &partial, "host-hidden was skipped");
    let policy = format!("may_skip = ['host-hidden']\n{policy}");
    assert_eq!(accepted(&policy, &partial, None), policy);
}

#[test]
fn a_policy_of_several_targets_changes_for_this_one_alone() {
    let (other, ours) = (run_of("other", &["non-root/group adm"]), run_of("ours", &MOUNTS));
    let policy =
        accepted("", &other, Some("theirs")).replace("targets = [", "targets = ['docker', ");
    let policy = accepted(&policy, &ours, Some("ours"));
    assert_allowed(&gate(&policy).runs([other]));
    assert_denied(&gate(&policy).runs([run_of("other", &MOUNTS)]), &["host-hidden/mount"]);
    assert_eq!(accepted(&policy, &run_of("ours", &[]), None).matches("[[waiver]]").count(), 1);
    is_refused(&policy, &sound(limited("memory = '1GiB'")), "memory limit");
}

#[test]
fn what_is_left_of_a_shared_waiver_is_waived_for_this_target_alone() {
    let (root, scratch) = ("scratch-bounded/writable /", "scratch-bounded/exec /tmp");
    let policy = accepted("", &run_of("other", &[root]), Some("theirs"));
    let policy = policy.replace("targets = [", "targets = ['docker', ");
    let policy = accepted(&policy, &run_of("ours", &[scratch]), None);
    let decision = gate(&policy).runs([run_of("other", &[root, scratch])]);
    assert_denied(&decision, &["scratch-bounded/exec"]);
}

#[test]
fn a_fleet_gets_the_waivers_of_all_its_nodes_and_must_be_whole() {
    let mut runs = fleet(3);
    find(&mut runs[0], "host-hidden/mount", "/a");
    find(&mut runs[1], "host-hidden/mount", "/a");
    find(&mut runs[2], "host-hidden/mount", "/b");
    let amend = |runs: &[Run]| amend_file("profiles = ['pod']", &lines(runs, &key(1)), Some("why"));
    assert!(amend(&runs).unwrap().text.contains("subjects = [\"/a\", \"/b\"]\n"));
    assert!(matches!(amend(&runs[1..]), Err(Refusal::Denied(_))));
}

#[test]
fn any_text_stays_text() {
    let mut run = run_of(HOSTILE, &MOUNTS);
    find(&mut run, "host-hidden/mount", HOSTILE);
    let Amendment { text, changes } = amend("", &run, Some(HOSTILE)).unwrap();
    let policy: toml::Table = toml::from_str(&text).unwrap();
    let waiver = &policy["waiver"][0];
    assert_eq!([waiver["reason"].as_str(), waiver["subjects"][2].as_str()], [Some(HOSTILE); 2]);
    for line in text.lines().chain(changes.iter().map(|change| change.text.as_str())) {
        assert_eq!(text::printable(line), line);
    }
}
