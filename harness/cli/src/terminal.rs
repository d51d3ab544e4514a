//! Results for people. Whatever a plugin or a file may have written passes through `printable`.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use console::{Style, StyledObject, style};
use sandproof_attestations::record::{Calibration, Outcome, Proof, TrialOutcome};
use sandproof_attestations::text::{self, printable};
use serde::Serialize;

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

/// A line on stderr, which may be closed.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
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

/// A line for each proof that ran, under its suite, and then what to do about each failure.
pub fn proofs(proofs: &[Proof]) -> String {
    let ran = || {
        proofs.iter().filter(|p| !matches!(p.outcome, Outcome::Skipped | Outcome::NotApplicable))
    };
    let (outcomes, ids) = (widest(ran().map(|p| p.outcome)), widest(ran().map(|p| &p.id)));
    let mut text = String::new();
    let mut suite = "";
    for proof in ran() {
        if suite != proof.suite {
            suite = &proof.suite;
            text += &format!("\n{}\n", style(printable(suite)).bold());
        }
        let (id, summary) = (printable(&proof.id), printable(&proof.summary));
        text += &format!("  {}  {id:<ids$}  {summary}\n", outcome(proof.outcome, outcomes));
    }
    let inapplicable: Vec<_> =
        proofs.iter().filter(|p| p.outcome == Outcome::NotApplicable).collect();
    if let Some(first) = inapplicable.first() {
        let ids: Vec<_> = inapplicable.iter().map(|proof| proof.id.as_str()).collect();
        let line = format!("not applicable, as {}: {}", first.summary, ids.join(", "));
        text += &format!("\n{}\n", style(printable(&line)).dim());
    }
    for proof in ran().filter(|proof| proof.outcome != Outcome::Held) {
        text +=
            &format!("\n{} {}\n", outcome(proof.outcome, 0), style(printable(&proof.id)).bold());
        text += &labelled("seen", &proof.summary);
        if proof.outcome == Outcome::Broken && !proof.risk.is_empty() {
            text += &labelled("risk", &proof.risk);
        }
        text.extend(proof.cure.iter().map(|cure| labelled("cure", cure)));
    }
    text
}

/// All that one proof observed.
pub fn evidence(proof: &Proof) -> String {
    let mut text = labelled(&proof.outcome.to_string(), &proof.summary);
    text.extend(proof.evidence.iter().map(|seen| labelled(&seen.source.to_string(), &seen.text)));
    for figure in &proof.figures {
        let (observed, limit) = (figure.unit.show(figure.observed), figure.unit.show(figure.limit));
        text += &labelled("figure", &format!("{}: {observed} of {limit}", figure.label));
    }
    text.extend(proof.cure.iter().map(|cure| labelled("cure", cure)));
    text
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
    fn results_read_as_a_table_and_plugin_text_stays_text() {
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
}
