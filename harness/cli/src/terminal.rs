//! Results for people. Whatever a plugin or a file may have written passes through `printable`.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use console::{Style, StyledObject, style};
use sandproof_attestations::fleet::{Group, Overview};
use sandproof_attestations::run::{
    Calibration, Cause, Doubt, EvidenceLevel, Outcome, Proof, Run, TrialOutcome, shared_doubts,
};
use sandproof_attestations::text::{self, first_few, grouped, printable};
use sandproof_secrets::mask;
use serde::Serialize;

/// The most doubts that are shown of one proof, and the most lines on what was seen of one cause.
const MOST_SHOWN: usize = 10;

/// How many subjects fit in the room of one such line.
const SUBJECTS_A_LINE: usize = 4;

const HOW_TO_WAIVE: &str =
    "To accept these findings, `sandproof accept` writes their waivers into your policy.";

/// A labelled line.
pub fn fact(label: &str, value: &str) -> String {
    format!("{} {}\n", style(format!("{label:<9}")).dim(), printable(value))
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// A line on stderr, which may be closed. It must be printable.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", mask(&line.to_string()));
}

/// Lines that anyone may have written, with no secret and no control.
pub fn harmless_lines(text: &str) -> Vec<String> {
    mask(text).lines().map(printable).collect()
}

pub fn warn(warning: &str) {
    note(format_args!("{} {}", style("warning:").for_stderr().yellow().bold(), printable(warning)));
}

pub fn print_json(document: &impl Serialize) -> Result<()> {
    print(&format!("{}\n", text::json(document)?.trim_end()))
}

/// An outcome, coloured and padded to a column.
pub fn outcome(outcome: Outcome, width: usize) -> StyledObject<String> {
    let colour = match outcome {
        Outcome::Held => Style::new().green(),
        Outcome::Broken => Style::new().red().bold(),
        Outcome::Inconclusive => Style::new().yellow().bold(),
        Outcome::NotApplicable | Outcome::Skipped => Style::new().dim(),
    };
    colour.apply_to(format!("{:<width$}", outcome.to_string()))
}

pub fn widest(words: impl IntoIterator<Item = impl ToString>) -> usize {
    words.into_iter().map(|word| word.to_string().chars().count()).max().unwrap_or(0)
}

/// Each failure with its cures, the worst first, and then the names of the other proofs.
pub fn proofs(proofs: &[Proof]) -> String {
    let shared = shared_doubts(proofs);
    let mut failures: Vec<_> = proofs.iter().filter(|it| it.outcome.is_failure()).collect();
    failures.sort_by_key(|proof| proof.severity());
    let mut text: String = failures.iter().filter_map(|it| failure(it, &shared)).collect();
    for (Doubt { seen, cure }, ids) in &shared {
        let line = format!("{}. {}", seen.trim_end_matches('.'), cure.as_deref().unwrap_or(""));
        text +=
            &format!("\n{} {}\n", outcome(Outcome::Inconclusive, 0), printable(line.trim_end()));
        text += &labelled("in", &ids.join(", "));
    }
    if failures.iter().any(|proof| !proof.findings.is_empty()) {
        text += &format!("\n{}\n", style(HOW_TO_WAIVE).dim());
    }

    let mut rest = String::new();
    let is_probed = |proof: &&Proof| proof.evidence_level == Some(EvidenceLevel::Probed);
    let held = proofs.iter().filter(|proof| proof.outcome == Outcome::Held);
    let (probed, others): (Vec<_>, Vec<_>) = held.partition(is_probed);
    for (label, proofs) in [("held:", others), ("held, as probed from inside:", probed)] {
        if !proofs.is_empty() {
            rest += &format!("{} {}\n", style(label).green(), ids(&proofs));
        }
    }
    let inapplicable = proofs.iter().filter(|proof| proof.outcome == Outcome::NotApplicable);
    let reasons = grouped(inapplicable, |proof| &proof.summary);
    let reasons = Vec::from_iter(reasons.iter().map(|(reason, proofs)| match proofs.len() {
        ..=3 => format!("{} ({})", ids(proofs), printable(reason)),
        count => format!("{count} proofs ({})", printable(reason)),
    }));
    if !reasons.is_empty() {
        rest += &format!("{}\n", style(format!("not applicable: {}", reasons.join("; "))).dim());
    }
    if rest.is_empty() { text } else { format!("{text}\n{rest}") }
}

fn ids(proofs: &[&Proof]) -> String {
    printable(&Vec::from_iter(proofs.iter().map(|proof| proof.id.as_str())).join(", "))
}

/// What is wrong with a proof, unless the `shared` doubts say it all.
fn failure(proof: &Proof, shared: &[(Doubt, Vec<&str>)]) -> Option<String> {
    let mut text =
        format!("\n{} {}\n", outcome(proof.outcome, 0), style(printable(&proof.id)).bold());
    let mut own = proof.clone();
    own.doubts.retain(|doubt| shared.iter().all(|(other, _)| other.seen != doubt.seen));
    if own.findings.is_empty() && own.doubts.is_empty() {
        text += &proof.doubts.is_empty().then(|| labelled("seen", &proof.summary))?;
    }
    if proof.outcome == Outcome::Broken && !proof.risk.is_empty() {
        text += &labelled("risk", &proof.risk);
    }
    Some(text + &faults(&own, MOST_SHOWN))
}

/// As [`proofs`], with each fault once after the nodes that have it, and a line for like nodes.
pub fn fleet(runs: &[Run]) -> String {
    let Some(overview) = Overview::of(runs) else { return String::new() };
    let mut text = proofs(&overview.whole.proofs);
    text += &format!("\n{} {}\n", style("nodes:").bold(), overview.tally());
    text.extend(overview.groups.iter().take(MOST_SHOWN).map(group));
    if let left @ 1.. = overview.groups.len().saturating_sub(MOST_SHOWN) {
        text += &format!("  and {left} more sets of nodes; report.html lists every node\n");
    }
    text
}

fn group(group: &Group<'_>) -> String {
    let [broken, undecided, held] =
        [Outcome::Broken, Outcome::Inconclusive, Outcome::Held].map(|it| group.ids(it));
    let mut parts = Vec::new();
    parts.extend((!broken.is_empty()).then(|| format!("broke {}", broken.join(", "))));
    parts.extend(match undecided.len() {
        0 => None,
        1..=3 => Some(format!("could not decide {}", undecided.join(", "))),
        count => Some(format!("could not decide {count}")),
    });
    parts.push(format!("{} held", held.len()));
    let worst = group.run.proofs.iter().min_by_key(|proof| proof.severity());
    let worst = worst.map(|it| it.outcome).filter(|it| it.is_failure() || held.is_empty());
    let worst = outcome(worst.unwrap_or(Outcome::Held), "inconclusive".len());
    format!("  {worst}  {}: {}\n", group.describe(), printable(&parts.join("; ")))
}

/// Each cause and up to `most` doubts, with each cure once, after all that it cures.
fn faults(proof: &Proof, most: usize) -> String {
    let cure = |cure: &str| if cure.is_empty() { String::new() } else { labelled("cure", cure) };
    let mut text = String::new();
    for (shared, causes) in grouped(&Cause::all(&proof.findings), |cause| cause.cure) {
        text.extend(causes.into_iter().map(|cause| findings(cause, most)));
        text += &cure(shared);
    }
    let doubts = proof.doubts.iter().take(most);
    for (shared, doubts) in grouped(doubts, |doubt| doubt.cure.as_deref().unwrap_or("")) {
        text.extend(doubts.iter().map(|doubt| labelled("doubt", &doubt.seen)));
        text += &cure(shared);
    }
    text += &more(proof.doubts.len(), most, "doubt");
    if proof.findings.is_empty() && proof.doubts.iter().all(|doubt| doubt.cure.is_none()) {
        text.extend(proof.cure.as_deref().map(cure));
    }
    text
}

fn more(count: usize, most: usize, what: &str) -> String {
    match count.saturating_sub(most) {
        0 => String::new(),
        left => format!("  and {left} more; report.html and --json list every {what}\n"),
    }
}

/// The id and the subjects are written as a waiver takes them.
fn findings(cause: &Cause<'_>, most: usize) -> String {
    let subjects = first_few(
        cause.subjects().map(|subject| text::toml_string(&subject)),
        most.saturating_mul(SUBJECTS_A_LINE),
    );
    let place = match cause.findings.len() {
        1 => format!("subject = {subjects}"),
        _ => format!("subjects = [{subjects}]"),
    };
    let severity = style(format!("{:<5}", format!("{}:", cause.severity))).red();
    let mut text = format!("  {severity} finding = {}, {place}\n", text::toml_string(cause.id));
    let seen = cause.seen();
    text.extend(seen.iter().take(most).map(|seen| format!("  {}", labelled("seen", seen))));
    text + &more(seen.len(), most, "finding")
}

/// All that one proof observed.
pub fn evidence(proof: &Proof) -> String {
    let mut text = labelled(&proof.outcome.to_string(), &proof.summary);
    text.extend(proof.evidence.iter().map(|seen| labelled(&seen.source.to_string(), &seen.text)));
    text.extend(proof.not_tested.iter().map(|what| labelled("not tested", what)));
    for figure in &proof.figures {
        let (observed, limit) = (figure.unit.show(figure.observed), figure.unit.show(figure.limit));
        text += &labelled("figure", &format!("{}: {observed} of {limit}", figure.label));
    }
    text + &faults(proof, usize::MAX)
}

pub fn labelled(label: &str, value: &str) -> String {
    format!("  {} {}\n", style(format!("{:<5}", format!("{label}:"))).dim(), printable(value))
}

/// Weakenings against the proofs that they broke.
pub fn calibration(calibration: &Calibration) -> String {
    let trials = &calibration.weakenings;
    let (outcomes, names) =
        (widest(trials.iter().map(|t| t.outcome)), widest(trials.iter().map(|t| &t.name)));
    let mut text = String::from("\n");
    for trial in trials {
        let (colour, remark) = match trial.outcome {
            TrialOutcome::Caught => {
                (Style::new().green(), format!("broke {}", trial.broke.join(", ")))
            }
            TrialOutcome::Missed => (Style::new().red().bold(), trial.detail.clone()),
            TrialOutcome::Unsupported => (Style::new().dim(), trial.detail.clone()),
            TrialOutcome::Inconclusive => (Style::new().yellow().bold(), trial.detail.clone()),
        };
        let outcome = colour.apply_to(format!("{:<outcomes$}", trial.outcome.to_string()));
        text += &format!("  {outcome}  {:<names$}  {}\n", trial.name, printable(&remark));
    }
    text + &format!(
        "\n{} on the {} runtime\n",
        style(calibration.tally()).bold(),
        calibration.runtime
    )
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::run::{Finding, Host, Pod, Severity, Target, Terms};
    use serde_json::json;

    use super::*;

    fn proof(id: &str, suite: &str, outcome: &str, summary: &str) -> Proof {
        let proof = json!({
            "id": id, "suite": suite, "layer": "sandbox", "claim": "", "risk": "It escapes.", "cis": [],
            "plugins": [], "outcome": outcome, "summary": summary, "evidence": [], "figures": [],
            "cure": (outcome != "held").then_some("Add `--flag`."), "started_ms": 0, "duration_ms": 0,
        });
        serde_json::from_value(proof).unwrap()
    }

    #[test]
    fn failures_come_before_what_held_and_plugin_text_stays_text() {
        let text = proofs(&[
            proof("network-denied", "core", "held", "loopback only"),
            proof("image-pinned", "core", "not-applicable", "the executor is ours"),
            proof("fork-bomb", "adversarial", "broken", "\u{1b}[2J\n::error::forged"),
            proof("busy-loop", "adversarial", "skipped", "not selected"),
            proof("non-root", "hardening", "inconclusive", "not visible"),
        ]);
        assert!(!text.contains("\u{1b}[2J") && !text.contains("::error::"));
        insta::assert_snapshot!(console::strip_ansi_codes(&text));
    }

    #[test]
    fn the_worst_finding_comes_first_and_nothing_is_said_twice() {
        let broken = |id: &str, severity| {
            let mut proof = proof(id, "core", "broken", &format!("seen of {id}"));
            proof.findings.push(Finding::new(id, "", severity, &proof.summary, "Mend it."));
            proof.doubts.push(Doubt::new("no witness", Some("Name one.".into())));
            proof
        };
        let text = proofs(&[broken("mild", Severity::Low), broken("dire", Severity::Critical)]);
        let once = ["seen of dire", "seen of mild", "no witness", "Name one."];
        assert!(once.map(|part| text.find(part)).is_sorted(), "{text}");
        assert_eq!(once.map(|part| text.matches(part).count()), [1; 4], "{text}");
    }

    #[test]
    fn a_fleet_folds_like_nodes_and_gives_each_fault_once() {
        let node = |number: usize| {
            let mut pod = Pod::new("Pod/a", "default", "app", Default::default(), &json!({}));
            pod.node = Some(format!("node-{number}"));
            let (target, terms) = (Target::kubernetes(pod), Terms::of_profile("pod"));
            let mut run = Run::new(Default::default(), "", target, terms, Host::new("", ""));
            run.proofs = ["non-root", "fork-bomb"].map(|id| proof(id, "core", "held", "")).into();
            if number < 2 {
                let (id, seen) = ("fork-bomb/unbounded", format!("it reached 6{number} tasks"));
                run.proofs[1].outcome = Outcome::Broken;
                run.proofs[1].findings =
                    vec![Finding::new(id, "tasks", Severity::High, seen, "Cap it.")];
            }
            for proof in run.proofs.iter_mut().filter(|_| number == 2) {
                proof.outcome = Outcome::Inconclusive;
                proof.doubts = vec![Doubt::new("it is not ready", Some("Start it.".into()))];
            }
            run
        };
        let text = fleet(&Vec::from_iter((0..10).map(node)));
        insta::assert_snapshot!(console::strip_ansi_codes(&text));
    }

    #[test]
    fn findings_share_a_cure_and_a_long_list_keeps_every_kind() {
        let mut hidden = proof("host-hidden", "core", "broken", "13 paths of the host");
        let mount = |number| {
            let path = format!("/data/{number}");
            Finding::new("host-hidden/mount", path, Severity::High, "it is mounted", "Drop `-v`.")
        };
        hidden.findings = (0..12).map(mount).collect();
        let forged = "/a\"\u{1b}[2J\n::error::forged";
        hidden.findings.push(Finding::new("host-hidden/fifo", forged, Severity::Low, forged, ""));
        hidden.doubts.push(Doubt::new("/big is too large to list", Some("Hide it.".into())));
        let mut unsure = proof("non-root", "hardening", "inconclusive", "not visible");
        unsure.doubts.push(Doubt::new("its process is not visible", None));
        let text = proofs(&[
            hidden,
            unsure,
            proof("auth-required", "core", "not-applicable", "there is no executor"),
            proof("cpu-capped", "core", "not-applicable", "limits.cpus is \"none\""),
            proof("image-pinned", "core", "not-applicable", "there is no executor"),
        ]);
        let text = console::strip_ansi_codes(&text);
        let pasted = text.lines().find_map(|line| line.strip_prefix("  low:")).unwrap();
        let waiver: serde_json::Value = text::parse_toml(&format!("w = {{{pasted}}}")).unwrap();
        assert_eq!(waiver["w"], json!({"finding": "host-hidden/fifo", "subject": forged}));
        insta::assert_snapshot!(text);
    }
}
