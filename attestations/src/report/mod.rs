//! Reports. Each is a pure function of an attestation, and of a decision if one is shown with it.
//!
//! Any text of a run may have been chosen by a plugin. It is made [`printable`] first, and then
//! escaped for the format.

mod charts;
mod html;
mod junit;
mod markdown;
mod sarif;

use serde_json::json;

use crate::gate::Decision;
use crate::record::{
    Allowances, Clock, Figure, Limits, Outcome, Proof, Run, Trial, TrialOutcome, Verdict,
};
use crate::text::{self, printable};
use crate::{Attestation, Role};

/// The kinds of report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One page that needs no network and no script.
    Html,
    /// A summary for a pull request.
    Markdown,
    /// JUnit XML.
    Junit,
    /// SARIF 2.1.0.
    Sarif,
    /// The verified run as plain JSON.
    Json,
}

/// Renders an attestation, with the gate's decision beside its result if one is given.
pub fn render(format: Format, attestation: &Attestation, decision: Option<&Decision>) -> String {
    let report = Report { attestation, run: attestation.statement().run(), decision };
    let mut text = match format {
        Format::Html => html::render(&report),
        Format::Markdown => markdown::render(&report),
        Format::Junit => junit::render(&report),
        Format::Sarif => pretty(&sarif::log(&report)),
        Format::Json => pretty(&report.to_json()),
    };
    text.truncate(text.trim_end().len());
    text + "\n"
}

fn pretty(value: &serde_json::Value) -> String {
    text::json(value).expect("a JSON value always serializes")
}

/// What the formats share. The texts that it gives are not yet escaped.
struct Report<'a> {
    attestation: &'a Attestation,
    run: &'a Run,
    decision: Option<&'a Decision>,
}

impl Report<'_> {
    fn to_json(&self) -> serde_json::Value {
        let mut document = json!({
            "result": self.run.result(),
            "statement_digest": self.attestation.digest(),
            "signers": self.signers(),
            "subjects": self.attestation.statement().subjects(),
            "warnings": self.warnings(),
            "gate": self.decision,
        });
        if let (Some(fields), serde_json::Value::Object(run)) =
            (document.as_object_mut(), json!(self.run))
        {
            fields.extend(run);
        }
        document
    }

    fn signers(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.attestation.signers().iter().map(|key| key.id()).collect();
        ids.sort();
        ids
    }

    fn headline(&self) -> String {
        let count = |outcome| self.run.count(outcome);
        let proofs = |count| format!("{count} proof{}", if count == 1 { "" } else { "s" });
        match (self.run.result(), count(Outcome::Broken)) {
            (Verdict::Passed, _) => {
                format!("{} held, and none failed", proofs(count(Outcome::Held)))
            }
            (Verdict::Warned, _) => {
                format!("None failed, but {} did not run", proofs(count(Outcome::Skipped)))
            }
            (Verdict::Failed, 0) => {
                format!("{} could not be decided", proofs(count(Outcome::Inconclusive)))
            }
            (Verdict::Failed, broken) => format!("{} broke", proofs(broken)),
        }
    }

    /// Broken proofs, then inconclusive ones, each with its place in the run.
    fn failures(&self) -> Vec<(usize, &Proof)> {
        let proofs = self.run.proofs.iter().enumerate();
        let mut failures: Vec<_> = proofs.filter(|(_, proof)| proof.outcome.is_failure()).collect();
        failures.sort_by_key(|(_, proof)| proof.outcome != Outcome::Broken);
        failures
    }

    /// What a reader must know before believing the result.
    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(name) = &self.run.weakening {
            warnings.push(format!("The sandbox was weakened on purpose with `{name}`. The gate always denies such a run."));
        }
        let contradictions = self.attestation.statement().contradictions();
        warnings.extend(
            contradictions
                .iter()
                .map(|text| format!("The attestation contradicts itself: {text}.")),
        );
        for ((name, value, unit), (_, usual, _)) in
            self.run.limits.named().into_iter().zip(Limits::default().named())
        {
            if value > usual {
                let (value, usual) = (unit.show(value), unit.show(usual));
                warnings.push(format!(
                    "The {name} limit of {value} is looser than the default of {usual}."
                ));
            }
        }
        for (name, extra) in self.run.allow.beyond(&Allowances::default()) {
            let extra = extra.join(", ");
            warnings.push(format!("Allowed beyond the default, under {name}: {extra}."));
        }
        for trial in self.trials(TrialOutcome::Missed) {
            warnings.push(format!(
                "Calibration missed the weakening `{}`, so its proofs were not shown able to fail.",
                trial.name
            ));
        }
        warnings
    }

    /// What the run does not show.
    fn untested(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        for (outcome, why) in [
            (Outcome::Skipped, "Not selected for this run"),
            (Outcome::NotApplicable, "Not applicable to this kind of target"),
            (Outcome::Inconclusive, "Tried, but not measured"),
        ] {
            let proofs = self.run.proofs.iter().filter(|proof| proof.outcome == outcome);
            let ids: Vec<_> = proofs.map(|proof| format!("`{}`", proof.id)).collect();
            if !ids.is_empty() {
                gaps.push(format!("{why}: {}.", ids.join(", ")));
            }
        }
        if self.run.target.clock == Clock::Harness {
            gaps.push("Whether your service has a timer. The harness kept the clock, so the deadline proofs show only that stopping works.".into());
        }
        for subject in self.attestation.statement().subjects() {
            if subject.role() == Role::File {
                gaps.push(format!(
                    "The file `{}` is named as a subject, but was not tested.",
                    subject.name()
                ));
            } else if subject.is_dirty() {
                gaps.push(
                    "The commit itself: the working tree had changes that are not in it.".into(),
                );
            }
        }
        if self.run.calibration.is_none() {
            gaps.push("Whether each proof can fail on this host. `sandproof prove --calibrate` attests that.".into());
        }
        for trial in self.trials(TrialOutcome::Unsupported) {
            gaps.push(format!("The weakening `{}`: {}.", trial.name, trial.detail));
        }
        gaps.push("Kernel and runtime exploits, side channels, an executor that detects the harness and lies, and any other host or time.".into());
        gaps
    }

    fn trials(&self, outcome: TrialOutcome) -> impl Iterator<Item = &Trial> {
        let trials = self.run.calibration.iter().flat_map(|calibration| &calibration.weakenings);
        trials.filter(move |trial| trial.outcome == outcome)
    }

    /// The colour of the verdict. A run that is denied, or that there is cause to doubt, is never
    /// green.
    fn tone(&self) -> Outcome {
        let doubtful = self.decision.is_some_and(|decision| !decision.allowed)
            || self.run.weakening.is_some()
            || self.run.count(Outcome::Held) == 0
            || self.trials(TrialOutcome::Missed).next().is_some()
            || !self.attestation.statement().contradictions().is_empty();
        match self.run.result() {
            Verdict::Passed if !doubtful => Outcome::Held,
            Verdict::Passed | Verdict::Warned => Outcome::Inconclusive,
            Verdict::Failed => Outcome::Broken,
        }
    }

    fn host(&self) -> String {
        let host = &self.run.host;
        let mut parts = vec![format!("Linux {}", host.kernel), host.architecture.clone()];
        parts.extend(host.cgroup_version.map(|version| format!("cgroup v{version}")));
        parts.extend(host.engine.clone());
        parts.join(", ")
    }
}

fn describe(figure: &Figure) -> String {
    format!(
        "{}: {}, limit {}",
        figure.label,
        figure.unit.show(figure.observed),
        figure.unit.show(figure.limit)
    )
}

/// A proof's claim, evidence and cure, as plain printable lines.
fn details(proof: &Proof) -> String {
    let mut lines = vec![format!("claim: {}", proof.claim)];
    lines.extend(
        proof.evidence.iter().map(|evidence| format!("{}: {}", evidence.source, evidence.text)),
    );
    lines.extend(proof.figures.iter().map(|figure| format!("figure: {}", describe(figure))));
    if proof.outcome.is_failure() && !proof.risk.is_empty() {
        lines.push(format!("risk: {}", proof.risk));
    }
    lines.extend(proof.cure.iter().map(|cure| format!("cure: {cure}")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

/// Splits prose at its backticks into printable pieces, each with whether it is code.
fn spans(prose: &str) -> Vec<(String, bool)> {
    let prose = printable(prose);
    if prose.matches('`').count() % 2 == 1 || prose.contains("``") {
        return vec![(prose, false)];
    }
    prose.split('`').enumerate().map(|(index, piece)| (piece.into(), index % 2 == 1)).collect()
}
