//! What the catalogue says of one proof.

use std::fmt;

use futures::future::LocalBoxFuture;
use sandproof_attestations::record::Layer;
use sandproof_plugins::Plugin;
use sandproof_protocol::Limits;

use crate::cure::{Cure, Tool};
use crate::finding::Judged;
use crate::lab::Lab;
use crate::weakening::{WEAKENINGS, Weakening};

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
    pub control: &'static str,
    /// Matching items of the CIS Docker Benchmark 1.6.0.
    pub cis: &'static [&'static str],
    /// What it runs inside.
    pub plugins: &'static [Plugin],
    pub(crate) cure: Cure,
    /// Whether it spends most of its time waiting for the deadline, and so starts at once.
    pub(crate) waits: bool,
    pub(crate) run: for<'a> fn(&'a Lab) -> LocalBoxFuture<'a, Judged>,
}

impl Proof {
    /// The weakenings that must break it.
    pub fn weakenings(&self) -> impl Iterator<Item = &'static Weakening> {
        WEAKENINGS.iter().filter(|weakening| weakening.breaks.contains(&self.id))
    }

    /// What makes it hold, in the terms of this tool where they are known.
    pub fn cure(&self, tool: Tool, limits: &Limits) -> String {
        self.cure.text(tool, limits)
    }
}
