//! What every rule of the gate works with.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::policy::Policy;
use crate::run::Run;
use crate::statement::Statement;
use crate::subject::Subject;

/// The standards that a run is held to.
#[derive(Clone, Copy, Debug)]
pub struct Gate<'a> {
    /// What is accepted.
    pub policy: &'a Policy,
    /// The files, commits and images that the run must be about.
    pub subjects: &'a [Subject],
    /// The moment at which ages, waivers and keys are judged.
    pub at: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Shard<'a> {
    pub(super) name: &'a str,
    pub(super) statement: &'a Statement,
    /// Whether one file holds it twice.
    pub(super) is_repeated: bool,
}

impl<'a> Shard<'a> {
    pub(super) fn run(&self) -> &'a Run {
        self.statement.run()
    }
}

/// What the rules have had to say so far.
#[derive(Default)]
pub(super) struct Remarks {
    pub(super) reasons: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) forged: bool,
    /// For the reasons that are findings, which finding: their words differ from node to node.
    pub(super) topics: HashMap<String, String>,
}

impl Remarks {
    pub(super) fn deny(&mut self, reason: String) {
        self.reasons.push(reason);
    }

    pub(super) fn not_authentic(&mut self, reason: String) {
        self.forged = true;
        self.deny(format!("not authentic: {reason}"));
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.push(note);
    }
}
