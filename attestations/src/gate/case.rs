//! What every rule of the gate works with.

use std::collections::{HashMap, HashSet};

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
    /// The reasons that `accept` can take away.
    pub(super) mendable: HashSet<String>,
    /// Whether the run says nothing of the real sandbox, so that none of it is to be accepted.
    pub(super) is_void: bool,
    /// For the reasons that are findings, which finding: their words differ from node to node.
    pub(super) topics: HashMap<String, String>,
}

impl Remarks {
    pub(super) fn deny(&mut self, reason: String) {
        self.reasons.push(reason);
    }

    /// Denies, for a reason that `accept` can take away if `is_mendable`.
    pub(super) fn deny_unless_accepted(&mut self, is_mendable: bool, reason: String) {
        self.mendable.extend(is_mendable.then(|| reason.clone()));
        self.deny(reason);
    }

    pub(super) fn void(&mut self, reason: String) {
        self.is_void = true;
        self.deny(reason);
    }

    pub(super) fn not_authentic(&mut self, reason: String) {
        self.forged = true;
        self.void(format!("not authentic: {reason}"));
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.push(note);
    }
}
