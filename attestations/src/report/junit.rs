//! JUnit XML: a suite for each of ours, and a case for each proof.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::nodes::Grid;
use super::row::{Found, Row, Standing};
use super::view::Report;
use crate::gate::Decision;
use crate::run::{Figure, Outcome};
use crate::text::{grouped, printable};

pub(super) fn render(report: &Report<'_>) -> String {
    let run = report.run;
    let mut suites = Vec::new();
    for (name, proofs) in grouped(&report.rows, |row| &row.suite) {
        let mut suite = TestSuite::new(printable(name));
        suite.add_property(("target", &*printable(&run.target.digest)));
        suite.add_property(("statement", &*report.digest));
        if let Some(weakening) = &run.weakening {
            suite.add_property(("weakening", &*printable(weakening)));
        }
        for (label, value) in run.describe_setting().into_iter().chain(report.promises()) {
            suite.add_property((label.to_lowercase(), printable(&value)));
        }
        for name in run.terms.limits.withdrawn() {
            suite.add_property(("withdrawn-limit", name));
        }
        suite.add_test_cases(proofs.into_iter().map(case));
        suites.push(suite);
    }
    let mut document = quick_junit::Report::new("sandproof");
    document
        .set_time(run.duration())
        .add_test_suites(report.decision.map(|decision| gate(decision, report.advice())))
        .add_test_suites(suites)
        .add_test_suites(report.grid.as_ref().map(|grid| nodes(grid, &report.gaps)));
    document.to_string().expect("writing to memory does not fail")
}

/// A status, and its message.
fn status(standing: Standing, summary: &str) -> (TestCaseStatus, String) {
    let mut summary = printable(summary);
    let mut status = match standing {
        Standing::As(Outcome::Held) => TestCaseStatus::success(),
        Standing::As(Outcome::Broken) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Standing::As(Outcome::Inconclusive) => TestCaseStatus::non_success(NonSuccessKind::Error),
        Standing::As(Outcome::NotApplicable | Outcome::Skipped) => TestCaseStatus::skipped(),
        Standing::Waived => {
            summary.insert_str(0, "waived: ");
            TestCaseStatus::skipped()
        }
    };
    status.set_type(standing.to_string()).set_message(&summary);
    (status, summary)
}

/// A case for each node, and an error if the nodes are not one whole fleet.
fn nodes(grid: &Grid<'_>, gaps: &[String]) -> TestSuite {
    let mut suite = TestSuite::new("nodes");
    let mut add = |name: &str, standing, summary: &str| {
        let mut case = TestCase::new(printable(name), status(standing, summary).0);
        case.set_classname("sandproof.nodes");
        suite.add_test_case(case);
    };
    for line in &grid.lines {
        let (standing, summary) = (line.standing(), line.describe());
        line.group.nodes.iter().for_each(|node| add(node, standing, &summary));
    }
    if !gaps.is_empty() {
        add("the whole fleet", Standing::As(Outcome::Inconclusive), &gaps.join("; "));
    }
    suite
}

fn case(proof: &Row<'_>) -> TestCase {
    let (mut status, summary) = status(proof.standing, &proof.summary);
    status.set_description(details(proof));
    let mut case = TestCase::new(printable(&proof.id), status);
    case.set_classname(printable(&format!("sandproof.{}", proof.suite)));
    case.set_time(Duration::from_millis(proof.duration_ms));
    if proof.outcome == Outcome::Held {
        // Jenkins and GitLab attach the file that `[[ATTACHMENT|path]]` names in this element.
        case.set_system_out(
            format!("{summary}\n{}", details(proof)).replace("[[ATTACHMENT", "[[\\ATTACHMENT"),
        );
    }
    case
}

fn describe(figure: &Figure) -> String {
    format!(
        "{}: {}, limit {}",
        figure.label,
        figure.unit.show(figure.observed),
        figure.unit.show(figure.limit)
    )
}

/// A proof's claim, evidence, findings and cures, as plain printable lines.
fn details(proof: &Row<'_>) -> String {
    let mut lines = vec![format!("claim: {}", proof.claim)];
    lines.extend(proof.evidence_level.map(|level| format!("evidence level: {level}")));
    lines.extend(
        proof.evidence.iter().map(|evidence| format!("{}: {}", evidence.source, evidence.text)),
    );
    lines.extend(proof.not_tested.iter().map(|text| format!("not tested: {text}")));
    lines.extend(proof.figures.iter().map(|figure| format!("figure: {}", describe(figure))));
    if proof.outcome.is_failure() && !proof.risk.is_empty() {
        lines.push(format!("risk: {}", proof.risk));
    }
    for (cure, causes) in proof.by_cure() {
        for Found { cause, waiver } in causes {
            let label = if waiver.is_some() { "waived finding" } else { "finding" };
            let subjects = Vec::from_iter(cause.subjects()).join("\", \"");
            let (id, severity, seen) = (cause.id, cause.severity, cause.seen().join("; "));
            lines.push(format!("{label} ({severity}): {id} at \"{subjects}\": {seen}"));
            lines.extend(waiver.map(|reason| format!("waiver: {reason}")));
        }
        lines.extend((!cure.is_empty()).then(|| format!("cure: {cure}")));
    }
    for doubt in &proof.doubts {
        lines.push(format!("doubt: {}", doubt.seen));
        lines.extend(doubt.cure.iter().map(|cure| format!("cure: {cure}")));
    }
    lines.extend(proof.general_cure().map(|cure| format!("cure: {cure}")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn gate(decision: &Decision, advice: Option<String>) -> TestSuite {
    let mut status = if decision.allowed {
        TestCaseStatus::success()
    } else {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    };
    let lines = Vec::from_iter(decision.reasons.iter().cloned().chain(advice));
    status.set_message(decision.headline()).set_description(lines.join("\n"));
    let mut case = TestCase::new("gate", status);
    case.set_classname("sandproof.gate");
    case.add_properties(decision.waivers.iter().map(|waiver| ("waiver", waiver.as_str())));
    let mut suite = TestSuite::new("gate");
    suite.add_test_case(case);
    suite
}
