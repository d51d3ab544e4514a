//! What the catalogue says of one proof.

use std::fmt;

use futures::future::LocalBoxFuture;
use sandproof_attestations::run::{EvidenceLevel, Layer};
use sandproof_plugins::Plugin;
use serde::Serialize;

use crate::rig::{Expected, Need, Rig};
use crate::verdict::{Control, Doubt, Fault, Verdict};
use crate::weakening::Weakening;

/// A group of proofs that can be selected together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    /// The sandbox computes what it should, and has the basic protections.
    Core,
    /// Hostile plugins are contained.
    Adversarial,
    /// The kernel's remaining protections are on.
    Hardening,
}

impl Suite {
    /// Every suite, in the catalogue's order.
    pub const ALL: [Self; 3] = [Self::Core, Self::Adversarial, Self::Hardening];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Adversarial => "adversarial",
            Self::Hardening => "hardening",
        }
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One claim about a sandbox, and the way to test it.
pub struct Proof {
    /// Its name.
    pub id: &'static str,
    /// Its group.
    pub suite: Suite,
    /// Whether it tests the sandbox or the executor round it.
    pub layer: Layer,
    /// What is true when it holds.
    pub claim: &'static str,
    /// What goes wrong when it does not.
    pub risk: &'static str,
    /// What shows that its probe ran and could have seen the fault.
    pub(crate) controls: &'static [Control],
    /// Matching items of the CIS Docker Benchmark 1.6.0.
    pub cis: &'static [&'static str],
    /// What it runs inside.
    pub plugins: &'static [Plugin],
    /// The kinds of finding that it can have.
    pub(crate) faults: &'static [Fault],
    /// The faults that are planted to show that it can fail.
    pub(crate) weakenings: &'static [Weakening],
    pub(crate) needs: &'static [Need],
    /// What it rests on when it holds, with the workload in sight.
    pub(crate) level: EvidenceLevel,
    /// Whether it spends most of its time waiting for the deadline, and so starts at once.
    pub(crate) waits: bool,
    pub(crate) steps: Steps,
}

/// Made by `steps!`.
pub(crate) struct Steps {
    pub run: for<'a> fn(&'a Proof, &'a Rig<'a>, &'a mut Verdict) -> LocalBoxFuture<'a, ()>,
    /// Judges facts that were recorded.
    #[cfg(test)]
    pub judge: fn(&Proof, serde_json::Value, &Expected, &mut Verdict),
}

impl Proof {
    /// What shows that its probe ran and could have seen the fault.
    pub fn control(&self) -> String {
        Vec::from_iter(self.controls.iter().map(|control| control.shows)).join("; ")
    }

    /// Judges some facts, and holds the verdict to this proof's controls.
    pub(crate) fn judge<F>(
        &self,
        judge: fn(&F, &Expected, &mut Verdict),
        facts: &F,
        expected: &Expected,
        verdict: &mut Verdict,
    ) {
        judge(facts, expected, verdict);
        verdict.require(self.controls, expected.is_hidden());
    }

    pub(crate) fn record(&self, facts: &impl Serialize, rig: &Rig<'_>, verdict: &mut Verdict) {
        if let Some(Err(why)) =
            rig.recorder.as_ref().map(|recorder| recorder.note(self.id, &rig.expected, facts))
        {
            verdict.doubt(Doubt::new(format!("its facts could not be recorded: {why}")));
        }
    }

    /// Its plugins that come as Python, if the first does.
    pub(crate) fn python(&self) -> Option<Vec<Plugin>> {
        let is_written = self.plugins.first().is_none_or(|first| first.in_python().is_some());
        is_written.then(|| self.plugins.iter().filter_map(Plugin::in_python).collect())
    }
}

/// Joins a proof's two steps. Neither returns an error, so neither can drop what it has seen:
/// `gather(rig)` keeps each failure among its facts, and `judge(facts, expected, verdict)` is pure.
macro_rules! steps {
    ($gather:expr, $judge:expr) => {
        $crate::checks::proof::Steps {
            run: |proof, rig, verdict| {
                Box::pin(async move {
                    let facts = $gather(rig).await;
                    proof.record(&facts, rig, verdict);
                    proof.judge($judge, &facts, &rig.expected, verdict);
                })
            },
            #[cfg(test)]
            judge: |proof, facts, expected, verdict| {
                proof.judge($judge, &serde_json::from_value(facts).unwrap(), expected, verdict);
            },
        }
    };
}
pub(crate) use steps;
