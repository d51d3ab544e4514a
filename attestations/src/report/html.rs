//! The HTML report. Its template escapes every value, and its content security policy forbids
//! scripts and requests in case that ever fails.

use std::collections::HashMap;

use askama::Template;

use super::charts::{self, Cell, Gauge, Matrix, Timeline};
use super::prose::spans;
use super::row::Row;
use super::view::Report;
use crate::date;
use crate::run::{EvidenceLevel, Outcome, Run, TargetKind, TrialOutcome, Unit};
use crate::statement::PREDICATE_TYPE;
use crate::subject::Role;
use crate::text::printable;

/// How much of what was seen of one cause, and how many reasons of the gate, are in view before a click.
const MOST_OPEN: usize = 4;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    report: &'a Report<'a>,
    run: &'a Run,
    gauges: Vec<Gauge<'a>>,
    timeline: Timeline<'a>,
    matrix: Option<Matrix<'a>>,
    /// The place of each plugin in the appendix. Anchors are numbers, never text from the run.
    plugins: HashMap<&'a str, usize>,
}

/// Text with its backticked parts set as code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for (piece, is_code) in pieces %}{% if *is_code %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}{% endfor %}"
)]
struct Prose {
    pieces: Vec<(String, bool)>,
}

impl askama::filters::HtmlSafe for Prose {}

pub(super) fn render(report: &Report<'_>) -> String {
    let run = report.run;
    let page = Page {
        report,
        run,
        gauges: charts::gauges(&report.rows),
        // The worst records of a fleet are from different nodes, and share no clock.
        timeline: charts::timeline(if report.grid.is_some() { &[] } else { &report.rows }),
        matrix: run.calibration.as_ref().map(|calibration| charts::matrix(run, calibration)),
        plugins: run
            .plugins
            .keys()
            .enumerate()
            .map(|(place, name)| (name.as_str(), place))
            .collect(),
    };
    page.render().expect("writing to memory does not fail")
}

impl Page<'_> {
    fn kind(&self) -> &'static str {
        match self.run.target.kind {
            TargetKind::Embedded => "The reference executor, on the embedded runtime",
            TargetKind::Docker => "The reference executor, on Docker",
            TargetKind::Command => "A sandbox command line",
            TargetKind::Executor => "An executor, over HTTP",
            TargetKind::Service => "A code-execution service",
            TargetKind::RunCmd => "A command that runs Python",
            TargetKind::Kubernetes if self.report.grid.is_some() => {
                "A Kubernetes pod, at its worst on any node"
            }
            TargetKind::Kubernetes => "A Kubernetes pod",
            TargetKind::LongLived => "Long-lived sandboxes",
            TargetKind::Existing => "A sandbox that exists",
            TargetKind::Agent => "A coding agent",
            TargetKind::Here => "The sandbox that sandproof itself ran in",
        }
    }

    /// The proofs that ran, the worst first.
    fn ran_proofs(&self) -> Vec<&Row<'_>> {
        let mut rows: Vec<_> = self.report.rows.iter().filter(|row| row.has_run()).collect();
        rows.sort_by_key(|row| row.severity());
        rows
    }

    fn plain(&self, text: impl AsRef<str>) -> String {
        printable(text.as_ref())
    }

    fn prose(&self, text: impl AsRef<str>) -> Prose {
        Prose { pieces: spans(text.as_ref()) }
    }

    fn listing(&self, source: &str) -> String {
        let lines = source.lines().map(|line| printable(&line.replace('\t', "    ")));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn admitted(&self) -> Option<String> {
        Some(self.listing(&format!("{:#}", self.run.target.pod.as_ref()?.admitted.as_ref()?)))
    }

    fn writable(&self) -> String {
        let paths = self.run.terms.allow.writable.iter().map(ToString::to_string);
        printable(&paths.collect::<Vec<_>>().join(", "))
    }

    fn took(&self, proof: &Row<'_>) -> String {
        Unit::Milliseconds.show(proof.duration_ms as f64)
    }

    fn ran(&self) -> String {
        let took = Unit::Milliseconds.show(self.run.duration().as_millis() as f64);
        format!("{}, for {took}", date::show(self.run.started_at))
    }
}
