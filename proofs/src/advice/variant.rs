//! A copy of a command line or of a pod, with the cures that have been applied to it so far.

use sandproof_attestations::run::{Finding, Terms};
use sandproof_secrets::mask;

use super::fix::{Change, Fix};
use crate::targets::Kubernetes;

/// What `--fix` works on.
#[derive(Clone)]
pub enum Variant {
    /// A Docker, Podman or bubblewrap line.
    Line(Box<Fix>),
    /// A pod, and what the cures took from it.
    Pod(Box<Kubernetes>, Vec<String>),
}

impl Variant {
    /// Refuses a line that cannot be edited.
    pub fn of_line(command: &str, stop: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self::Line(Fix::new(command, stop)?.into()))
    }

    /// With the cure of a finding of `tested` applied, or why there is none.
    pub(super) fn cured(
        &self,
        tested: &Self,
        finding: &Finding,
        terms: &Terms,
    ) -> Result<Self, String> {
        match (self, tested) {
            (Self::Line(fix), Self::Line(tested)) => {
                Ok(Self::Line(fix.cured(tested, finding, terms)?.into()))
            }
            (Self::Pod(pod, losses), Self::Pod(tested, _)) => {
                let (pod, loss) =
                    pod.cured(tested, finding, terms).ok_or("no field of the pod cures it")?;
                let losses = losses.iter().cloned().chain(loss).collect();
                Ok(Self::Pod(pod.into(), losses))
            }
            _ => unreachable!("a copy is of the kind of its original"),
        }
    }

    /// All in which it differs from the original.
    pub(super) fn changes_from(&self, original: &Self) -> Vec<Change> {
        let mut changes = match (self, original) {
            (Self::Line(fix), Self::Line(original)) => fix.changes_from(original),
            (Self::Pod(pod, _), Self::Pod(original, _)) => pod
                .changes_from(original)
                .into_iter()
                .map(|[old, new]| Change { old, new })
                .collect(),
            _ => unreachable!("a copy is of the kind of its original"),
        };
        let texts = changes.iter_mut().flat_map(|Change { old, new }| old.iter_mut().chain(new));
        texts.for_each(|text| *text = mask(text));
        changes
    }

    /// What the cures took away that the user's work may need.
    pub fn losses(&self) -> Vec<String> {
        let losses = match self {
            Self::Line(fix) => fix.losses(),
            Self::Pod(_, losses) => losses,
        };
        losses.iter().map(|loss| mask(loss)).collect()
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line(one), Self::Line(other)) => {
                (one.command(), one.stop()) == (other.command(), other.stop())
            }
            (Self::Pod(pod, _), Self::Pod(other, _)) => pod == other,
            _ => false,
        }
    }
}
