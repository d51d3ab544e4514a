//! JUnit XML: a suite for each of ours, and a case for each proof.

use std::collections::HashMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, details};
use crate::gate::Decision;
use crate::record::{Outcome, Proof};
use crate::text::printable;

pub(super) fn render(report: &Report<'_>) -> String {
    let run = report.run;
    let mut suites = Vec::new();
    let mut places = HashMap::new();
    for proof in &run.proofs {
        let place = *places.entry(&proof.suite).or_insert_with(|| {
            let mut suite = TestSuite::new(printable(&proof.suite));
            suite.add_property(("target", &*printable(&run.target.digest)));
            suite.add_property(("statement", report.attestation.digest()));
            if let Some(weakening) = &run.weakening {
                suite.add_property(("weakening", &*printable(weakening)));
            }
            suites.push(suite);
            suites.len() - 1
        });
        suites[place].add_test_case(case(proof));
    }
    let mut document = quick_junit::Report::new("sandproof");
    document
        .set_time(run.duration())
        .add_test_suites(suites)
        .add_test_suites(report.decision.map(gate));
    document.to_string().expect("writing to memory does not fail")
}

fn case(proof: &Proof) -> TestCase {
    let mut status = match proof.outcome {
        Outcome::Held => TestCaseStatus::success(),
        Outcome::Broken => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Outcome::NotApplicable | Outcome::Skipped => TestCaseStatus::skipped(),
    };
    let summary = printable(&proof.summary);
    status
        .set_type(proof.outcome.to_string())
        .set_message(&summary)
        .set_description(details(proof));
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

fn gate(decision: &Decision) -> TestSuite {
    let mut status = match decision.allowed {
        true => TestCaseStatus::success(),
        false => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(decision.headline()).set_description(decision.reasons.join("\n"));
    let mut case = TestCase::new("gate", status);
    case.set_classname("sandproof.gate");
    case.add_properties(decision.waivers.iter().map(|waiver| ("waiver", waiver.as_str())));
    let mut suite = TestSuite::new("gate");
    suite.add_test_case(case);
    suite
}
