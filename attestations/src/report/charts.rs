//! The geometry of the HTML report's drawings, in percent of their width.

use std::collections::{BTreeSet, HashMap};

use super::row::Row;
use crate::run::{Calibration, Figure, Run, Trial, TrialOutcome, Unit};

/// An observed figure, drawn against its limit.
pub(super) struct Gauge<'a> {
    pub(super) proof: &'a Row<'a>,
    pub(super) figure: &'a Figure,
    pub(super) bar: String,
    pub(super) mark: String,
}

impl Gauge<'_> {
    /// Whether the bar alone would suggest the other outcome, so that words must go with it.
    pub(super) fn misleads(&self) -> bool {
        (self.figure.observed > self.figure.limit) != self.proof.outcome.is_failure()
    }
}

pub(super) fn gauges<'a>(rows: &'a [Row<'a>]) -> Vec<Gauge<'a>> {
    let mut gauges = Vec::new();
    for proof in rows {
        for figure in &proof.figures {
            // The marks line up, unless a figure is so far over that its bar would not fit.
            let scale = (figure.limit / 0.7).max(figure.observed);
            gauges.push(Gauge {
                proof,
                figure,
                bar: percent(figure.observed, scale),
                mark: percent(figure.limit, scale),
            });
        }
    }
    gauges
}

/// When each proof ran.
pub(super) struct Timeline<'a> {
    pub(super) lanes: Vec<Lane<'a>>,
    pub(super) middle: String,
    pub(super) end: String,
}

pub(super) struct Lane<'a> {
    pub(super) proof: &'a Row<'a>,
    pub(super) left: String,
    pub(super) width: String,
}

pub(super) fn timeline<'a>(rows: &'a [Row<'a>]) -> Timeline<'a> {
    let mut proofs: Vec<_> = rows.iter().filter(|row| row.has_run()).collect();
    proofs.sort_by_key(|proof| proof.started_ms);
    let ends = proofs.iter().map(|proof| proof.started_ms.saturating_add(proof.duration_ms));
    let end = ends.max().unwrap_or(0) as f64;
    let lanes = proofs.into_iter().map(|proof| Lane {
        proof,
        left: percent(proof.started_ms as f64, end),
        width: percent(proof.duration_ms as f64, end),
    });
    let show = |time| Unit::Milliseconds.show(time);
    Timeline { lanes: lanes.collect(), middle: show(end / 2.0), end: show(end) }
}

/// Weakenings against proofs.
pub(super) struct Matrix<'a> {
    pub(super) columns: Vec<&'a str>,
    pub(super) rows: Vec<(&'a Trial, Vec<Cell>)>,
}

impl Matrix<'_> {
    pub(super) fn has(&self, cell: Cell) -> bool {
        self.rows.iter().any(|(_, cells)| cells.contains(&cell))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Empty,
    /// The proof had to break, and did.
    Caught,
    /// The proof had to break, and did not.
    Missed,
    /// The proof broke as a consequence.
    Also,
    /// The proof had to break, but the weakening could not be applied or measured.
    Untried,
}

/// The most columns, so that the page grows no faster than the attestation.
const MAX_COLUMNS: usize = 64;

pub(super) fn matrix<'a>(run: &'a Run, calibration: &'a Calibration) -> Matrix<'a> {
    let trials = &calibration.weakenings;
    let named: BTreeSet<_> =
        trials.iter().flat_map(|trial| trial.expected.iter().chain(&trial.broke)).collect();
    let ids = run.proofs.iter().map(|proof| &proof.id).filter(|id| named.contains(id));
    let columns: Vec<_> = ids.map(String::as_str).take(MAX_COLUMNS).collect();
    let row = |trial: &'a Trial| {
        let unbroken = match trial.outcome {
            TrialOutcome::Unsupported | TrialOutcome::Inconclusive => Cell::Untried,
            _ => Cell::Missed,
        };
        let mut cells: HashMap<_, _> =
            trial.expected.iter().map(|id| (id.as_str(), unbroken)).collect();
        for id in &trial.broke {
            cells.entry(id).and_modify(|cell| *cell = Cell::Caught).or_insert(Cell::Also);
        }
        (trial, columns.iter().map(|id| cells.get(id).copied().unwrap_or(Cell::Empty)).collect())
    };
    Matrix { rows: trials.iter().map(row).collect(), columns }
}

fn percent(part: f64, whole: f64) -> String {
    let share = part / whole;
    format!("{:.1}", if share.is_finite() { share.clamp(0.0, 1.0) * 100.0 } else { 0.0 })
}
