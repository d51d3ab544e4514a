//! Applies cures to a copy of a command line. A cure changes only what is at fault, and loosens nothing.

mod amounts;
mod changes;
mod editor;
mod host_paths;
#[cfg(test)]
mod loosening_tests;
mod mounts;
#[cfg(test)]
mod tests;
mod users;

use anyhow::{Context, bail};
use sandproof_attestations::run::{Finding, Terms};

pub use self::changes::Change;
use self::editor::Editor;
use crate::rig::Expected;
use crate::targets::lines::line::Line;
use crate::targets::lines::tables::{Edit, TABLES, Table};
use sandproof_sandbox::flags::words;

/// A Docker, Podman or bubblewrap line, with the cures that have been applied to it so far.
#[derive(Clone)]
pub struct Fix {
    table: &'static Table,
    line: Line,
    stop: Option<String>,
    losses: Vec<String>,
}

impl Fix {
    /// Refuses a line that is not one of those tools' own.
    pub fn new(command: &str, stop: Option<&str>) -> anyhow::Result<Self> {
        let words = words(command).context("a quote in --sandbox-cmd is not closed")?;
        if let Some((line, table)) = Line::find(&words, TABLES.as_slice(), |table| &table.syntax) {
            return Ok(Self { table, line, stop: stop.map(Into::into), losses: Vec::new() });
        }
        bail!(
            "--fix edits a `docker run`, `podman run` or `bwrap` line, and this is none. It does \
             not look inside a script or `sh -c`. Without --fix, each finding comes with its cure"
        )
    }

    /// The line as it stands.
    pub fn command(&self) -> String {
        self.line.typed()
    }

    /// What stops its sandbox.
    pub fn stop(&self) -> Option<&str> {
        self.stop.as_deref()
    }

    /// What the cures took away that the user's work may need, such as mounts and variables.
    pub fn losses(&self) -> &[String] {
        &self.losses
    }

    /// All in which it differs from the line that it began as.
    pub fn changes_from(&self, original: &Self) -> Vec<Change> {
        let mut changes = changes::between(&self.table.syntax, &original.line, &self.line);
        if self.stop != original.stop {
            let [old, new] = [original, self]
                .map(|fix| fix.stop.as_ref().map(|stop| format!("--stop-cmd {stop}")));
            changes.push(Change { old, new });
        }
        changes
    }

    /// A copy with the cure of a finding of `tested` applied, or why there is none. Other cures may
    /// have been applied since, but only `tested` shows which flag is at fault.
    pub fn cured(&self, tested: &Self, finding: &Finding, terms: &Terms) -> Result<Self, String> {
        let (tool, expected) = (&self.table.name, Expected::new(terms));
        let first = self.table.edit(&finding.id, &finding.subject);
        let first = first.ok_or(format!("no flag of {tool} cures it"))?;
        let edited = |fix: &Self, edit: &Edit| {
            let mut copy = fix.clone();
            let Self { line, stop, losses, .. } = &mut copy;
            let (syntax, subject) = (&self.table.syntax, finding.subject.as_str());
            Editor {
                syntax,
                tested: &tested.line,
                expected: &expected,
                subject,
                line,
                stop,
                losses,
            }
            .apply(edit)?;
            Ok::<_, String>(copy)
        };
        for edit in std::iter::successors(Some(first), |edit| edit.otherwise.as_deref()) {
            let trial = edited(tested, edit)?;
            if (&trial.line, &trial.stop) != (&tested.line, &tested.stop) {
                return edited(self, edit);
            }
            edit.cannot.clone().map_or(Ok(()), Err)?;
        }
        Err("no flag that may be edited causes it; see the image and the host".into())
    }
}
