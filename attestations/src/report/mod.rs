//! Reports. Each is a pure function of an attestation, and of the [`Options`] that it is shown with.
//!
//! Any text of a run may have been chosen by a plugin. It is made [`text::printable`] first, and
//! then escaped for the format.

mod changes;
mod charts;
mod html;
mod junit;
mod markdown;
mod nodes;
mod options;
mod prose;
mod row;
mod sarif;
mod view;

use std::slice;

pub use changes::render_diff;
pub use options::Options;
use view::Report;

use crate::attestation::Attestation;
use crate::fleet::Overview;
use crate::gate::Decision;
use crate::text;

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
    render_all(format, slice::from_ref(attestation), Options { decision, ..Options::default() })
}

/// Renders one attestation, or those of all the nodes of a fleet. Of none, it is empty.
pub fn render_all(format: Format, attestations: &[Attestation], options: Options<'_>) -> String {
    let runs: Vec<_> = attestations.iter().map(|it| it.statement().run()).collect();
    let overview = match runs[..] {
        [] => return String::new(),
        [run] if run.fleet.is_none() => None,
        _ => Overview::of(runs.iter().copied()),
    };
    let report = Report::new(attestations, &runs, overview.as_ref(), options);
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
