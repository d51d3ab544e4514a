//! The in-toto statement: subjects, a standard test result, and the run in full.

use crate::Subject;
use crate::record::Run;

/// What a signer says about a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    run: Run,
    subjects: Vec<Subject>,
}

impl Statement {
    /// The statement of a run.
    pub fn new(run: Run, subjects: Vec<Subject>) -> Self {
        Self { run, subjects }
    }

    /// What the run saw.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// What the run is about.
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }
}
