//! Findings that differ only in their subject, and so are shown once.

use std::collections::HashMap;

use super::proof::{Finding, Severity};
use crate::text::grouped;

/// The findings that have one id, severity and cure.
#[derive(Clone, Debug)]
pub struct Cause<'a> {
    /// Their id.
    pub id: &'a str,
    /// How bad each is.
    pub severity: Severity,
    /// What to change.
    pub cure: &'a str,
    /// One at least.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Cause<'a> {
    /// The causes of some findings, the worst first.
    pub fn all(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Self> {
        let mut causes = Vec::new();
        let mut places = HashMap::new();
        for finding in findings {
            let Finding { id, severity, cure, .. } = finding;
            let place = *places.entry((id, severity, cure)).or_insert_with(|| {
                causes.push(Self { id, severity: *severity, cure, findings: Vec::new() });
                causes.len() - 1
            });
            causes[place].findings.push(finding);
        }
        causes.sort_by_key(|cause| cause.severity);
        causes
    }

    /// Where it was found, as a waiver names it.
    pub fn subjects(&self) -> impl ExactSizeIterator<Item = String> {
        self.findings.iter().map(|finding| finding.waiver_subject())
    }

    /// What was seen. Words that differ only in their subject are given once.
    pub fn seen(&self) -> Vec<String> {
        let worded =
            Vec::from_iter(self.findings.iter().map(|finding| (wording(finding), finding)));
        let wordings = grouped(&worded, |(wording, _)| wording);
        let lines = wordings.iter().map(|(wording, alike)| {
            let seen = &alike[0].1.seen;
            let names_subject = wording != seen;
            let subjects = Vec::from_iter(alike.iter().map(|(_, finding)| &*finding.subject));
            match (names_subject, wordings.len(), &subjects[1..]) {
                (true, _, []) | (false, 1, _) => seen.clone(),
                (false, ..) => format!("{}: {seen}", subjects.join(", ")),
                (true, 1, others @ [_, _, ..]) => {
                    format!("{seen}. So too the other {}", others.len())
                }
                (true, _, others) => format!("{seen}. So too {}", others.join(", ")),
            }
        });
        lines.collect()
    }
}

/// What was seen, with a mark in the place of the subject.
fn wording(finding: &Finding) -> String {
    match finding.subject.as_str() {
        "" => finding.seen.clone(),
        subject => finding.seen.replace(subject, "\0"),
    }
}
