//! What counts as worse, better or no longer measured between two runs.

use sandproof_attestations::diff::Diff;
use sandproof_attestations::report::render_diff;
use sandproof_attestations::run::{
    Doubt, Finding, NamedFile, Outcome, Run, Severity, Target, TargetKind, Terms,
};

use crate::full::{hardened, limited, mark, of_catalogue_1, sound};
use crate::gate_agent::agent;

const PROOF: &str = "host-hidden";

fn usual() -> Run {
    sound(Terms::of_profile("container"))
}

fn marked(mut run: Run, outcome: Outcome) -> Run {
    mark(&mut run, PROOF, outcome);
    run
}

fn mounting(places: &[(&str, Severity)]) -> Run {
    let mut run = usual();
    let finding = |&(path, severity)| Finding::new("host-hidden/mount", path, severity, path, "");
    mark(&mut run, PROOF, Outcome::Broken).findings = places.iter().map(finding).collect();
    run
}

fn data() -> Run {
    mounting(&[("/data", Severity::High)])
}

#[track_caller]
fn assert_changes(old: &Run, new: &Run, wanted: &[&str]) {
    let changes = Diff::between(old, new).changes;
    let lines = changes
        .iter()
        .map(|it| format!("{} {}", it.effect, it.describe(str::to_owned, str::to_owned)));
    let lines: Vec<_> = lines.collect();
    let all_match = lines.iter().zip(wanted).all(|(line, start)| line.starts_with(start));
    assert!(all_match && lines.len() == wanted.len(), "{lines:#?}");
}

#[test]
fn findings_are_matched_by_id_and_subject() {
    let mut reworded = data();
    mark(&mut reworded, PROOF, Outcome::Broken).findings[0].seen = "other words".into();
    assert_changes(&data(), &reworded, &[]);
    assert_changes(
        &usual(),
        &data(),
        &["worse changed proof", "worse new finding host-hidden/mount at /data"],
    );
    assert_changes(&data(), &usual(), &["better changed proof", "better gone finding"]);
    let moved = mounting(&[("/home", Severity::High)]);
    assert_changes(
        &data(),
        &moved,
        &["worse new finding host-hidden/mount at /home", "better gone"],
    );
    let graver = mounting(&[("/data", Severity::Critical), ("/data", Severity::Low)]);
    assert_changes(&data(), &graver, &["worse changed finding"]);
    assert_changes(&graver, &data(), &["better changed finding"]);
}

#[test]
fn a_finding_that_was_not_looked_for_is_not_gone() {
    for outcome in [Outcome::Skipped, Outcome::NotApplicable, Outcome::Inconclusive] {
        for old in [data(), usual()] {
            assert_changes(
                &old,
                &marked(usual(), outcome),
                &["unmeasured changed proof host-hidden"],
            );
        }
    }
    let mut absent = usual();
    absent.proofs.retain(|proof| proof.id != PROOF);
    assert_changes(&data(), &absent, &["unmeasured gone proof"]);
    let mut doubtful = data();
    mark(&mut doubtful, PROOF, Outcome::Broken).doubts.push(Doubt::new("cut short", None));
    let both = mounting(&[("/data", Severity::High), ("/home", Severity::High)]);
    assert_changes(&both, &doubtful, &["unmeasured new doubt", "neutral gone finding"]);
    let mut other = usual();
    mark(&mut other, PROOF, Outcome::Held).digest = Some("sha256:0".into());
    assert_changes(&usual(), &other, &["unmeasured new proof"]);
}

#[test]
fn catalogue_1_is_compared_by_outcome() {
    assert_changes(&of_catalogue_1(), &usual(), &["neutral changed run catalogue"]);
    let broken = marked(of_catalogue_1(), Outcome::Broken);
    assert_changes(&broken, &data(), &["neutral changed run catalogue", "neutral new finding"]);
    assert_changes(
        &data(),
        &broken,
        &["unmeasured changed run catalogue", "unmeasured gone finding"],
    );
    assert!(Diff::between(&of_catalogue_1(), &data()).effect().is_regression());
}

#[test]
fn looser_terms_are_worse_and_the_way_back_is_better() {
    let plain = || agent("allow", "");
    for (tight, loose, start) in [
        (
            usual(),
            sound(limited("memory = '1GiB'")),
            "changed limit memory: was 256 MiB; now 1 GiB",
        ),
        (
            usual(),
            sound(limited("memory = 268435457")),
            "changed limit memory: was 268435456 bytes",
        ),
        (usual(), sound(limited("cpus = 'none'")), "gone limit cpus"),
        (sound(limited("open_files = 64")), usual(), "gone limit open_files: was 64"),
        (plain(), agent("allow", "env = ['A']"), "new allowance env: A"),
        (agent("allow", "writable = ['/tmp']"), plain(), "new allowance writable: /tmp (any size"),
        (
            plain(),
            agent("protect", "except = ['~/.ssh']"),
            "gone protection unreadable: was ~/.ssh",
        ),
        (sound(hardened()), usual(), "changed run profile: was hardened; now container"),
    ] {
        let diff = Diff::between(&tight, &loose);
        let first = diff.changes[0].describe(str::to_owned, str::to_owned);
        assert!(diff.effect().is_regression() && first.starts_with(start), "{first}");
        assert!(Diff::between(&loose, &tight).headline().starts_with("NO WORSE"), "{start}");
    }
    let opened = Diff::between(&plain(), &agent("network", "proxy = 'env'"));
    assert!(opened.effect().is_regression() && opened.changes[0].id == "network");
}

#[test]
fn text_stays_text_in_markdown_and_a_long_list_is_counted() {
    let hostile = "`\n# <img src=x> [a](b) @all \u{1b}[2J";
    let page = render_diff(&Diff::between(&usual(), &mounting(&[(hostile, Severity::High)])));
    let line = page.lines().last().unwrap();
    assert!(line.starts_with("- new finding") && !page.contains('\u{1b}'), "{page}");
    let outside_code: String = line.split('`').step_by(2).collect();
    assert!(["<img", "[a](", "@all"].iter().all(|it| !outside_code.contains(it)), "{line}");

    let paths: Vec<_> = (0..100).map(|number| format!("/{number}")).collect();
    let many: Vec<_> = paths.iter().map(|path| (path.as_str(), Severity::Low)).collect();
    assert!(render_diff(&Diff::between(&usual(), &mounting(&many))).contains("And 61 more"));
}

fn of_line(line: &str) -> Run {
    Run { target: Target::new(TargetKind::Command, Some(line.into()), None, None), ..usual() }
}

#[test]
fn a_changed_line_is_shown_word_by_word() {
    let old = of_line("docker run --rm -i --network none --read-only --memory 256m img");
    let new = of_line("docker run --rm -i --network none --memory 1g --privileged img");
    let marked =
        "the command ... --network none [---read-only-] --memory [-256m-] {+1g --privileged+} img";
    assert_changes(&old, &new, &[&format!("neutral changed run target: {marked}")]);
    let diff = Diff::between(&old, &new);
    assert!(render_diff(&diff).contains(&format!("`{marked}`")));
    assert_eq!(serde_json::json!(diff.changes[0])["words"][1]["removed"], "--read-only");

    let whole = ["neutral changed run target: was the command a"];
    assert_changes(&of_line("a 'b c'"), &of_line("a 'b  c'"), &whole);
    assert_changes(&of_line(&"a ".repeat(3000)), &of_line("b"), &whole);
}

#[test]
fn named_files_are_compared_if_both_runs_looked_for_them() {
    let with = |file| {
        let mut run = of_line("./box");
        run.target.files = Some([("./box".into(), file)].into());
        run
    };
    let [one, other] = ["1", "2"].map(|digest| with(NamedFile::Digest(digest.into())));
    assert_changes(&one, &one, &[]);
    assert_changes(&one, &other, &["neutral changed file ./box: was 1; now 2"]);
    assert_changes(&one, &with(NamedFile::Unread("large".into())), &["unmeasured changed file"]);
    assert_changes(&of_line("./box"), &one, &[]);
}
