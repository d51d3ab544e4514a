//! A fleet's grid: a row for each set of like nodes, and a column for each proof that ran.

use std::collections::HashMap;

use super::row::{Row, Standing};
use crate::fleet::{Group, Overview};
use crate::run::{Finding, Outcome};

pub(super) struct Grid<'a> {
    /// The nodes, counted by their result.
    pub(super) tally: String,
    /// The place in the whole run of each proof that ran.
    pub(super) columns: Vec<usize>,
    pub(super) lines: Vec<Line<'a>>,
}

pub(super) struct Line<'a> {
    pub(super) group: &'a Group<'a>,
    /// Its proof in each column, if it has one.
    pub(super) cells: Vec<Option<Row<'a>>>,
}

impl<'a> Grid<'a> {
    pub(super) fn new(
        overview: &'a Overview<'a>,
        waiver_of: impl Fn(&Finding) -> Option<&'a str>,
    ) -> Self {
        let proofs = &overview.whole.proofs;
        let columns: Vec<_> = (0..proofs.len()).filter(|place| proofs[*place].has_run()).collect();
        let line = |group: &'a Group<'a>| {
            let own: HashMap<_, _> = group.run.proofs.iter().map(|it| (&it.id, it)).collect();
            let cell =
                |place: &usize| Some(Row::new(*place, own.get(&proofs[*place].id)?, &waiver_of));
            Line { group, cells: columns.iter().map(cell).collect() }
        };
        let lines = overview.groups.iter().map(line).collect();
        Self { tally: overview.tally(), columns, lines }
    }

    /// How many nodes have a failure that is not waived, and how many there are.
    pub(super) fn failing(&self) -> (usize, usize) {
        let size = |line: &Line<'_>| line.group.nodes.len();
        let failing = self.lines.iter().filter(|line| line.standing().is_failure());
        (failing.map(size).sum(), self.lines.iter().map(size).sum())
    }
}

const FAILURES: [Standing; 3] =
    [Standing::As(Outcome::Broken), Standing::As(Outcome::Inconclusive), Standing::Waived];

impl Line<'_> {
    /// The worst of its cells.
    pub(super) fn standing(&self) -> Standing {
        let mut worst_first = FAILURES.into_iter().chain([Standing::As(Outcome::Held)]);
        let found = worst_first.find(|standing| !self.ids(*standing).is_empty());
        found.unwrap_or(Standing::As(Outcome::Skipped))
    }

    fn ids(&self, standing: Standing) -> Vec<&str> {
        let rows = self.cells.iter().flatten().filter(|row| row.standing == standing);
        rows.map(|row| row.id.as_str()).collect()
    }

    /// Its cells in words: ``broken: `fork-bomb`; 17 held``.
    pub(super) fn describe(&self) -> String {
        let failures = FAILURES.into_iter().filter_map(|standing| match self.ids(standing) {
            ids if ids.is_empty() => None,
            ids if ids.len() == self.cells.len() && ids.len() > 3 => {
                Some(format!("all {} {standing}", ids.len()))
            }
            ids => Some(format!("{standing}: `{}`", ids.join("`, `"))),
        });
        let held = self.ids(Standing::As(Outcome::Held)).len();
        Vec::from_iter(failures.chain((held > 0).then(|| format!("{held} held")))).join("; ")
    }
}
