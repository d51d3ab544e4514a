//! A copy of a command line or of a pod, with the cures that have been applied to it so far.

use anyhow::{Context, Result};
use sandproof_attestations::run::{Finding, Terms};
use sandproof_attestations::text::{self, printable, shell_word};
use sandproof_proofs::{Change, Fix, Kubernetes};
use sandproof_secrets::mask;
use serde_json::{Value, json};

use crate::target::{Choice, TargetArgs};

#[derive(Clone)]
pub enum Variant {
    /// With the flags that it came from.
    Line(Fix, Box<TargetArgs>),
    Pod {
        pod: Box<Kubernetes>,
        nodes: Option<String>,
        losses: Vec<String>,
    },
}

impl Variant {
    pub fn of(target: &TargetArgs, choice: &Choice) -> Result<Self> {
        if let Choice::Pod { pod, nodes } = choice {
            return Ok(Self::Pod { pod: pod.clone(), nodes: nodes.clone(), losses: Vec::new() });
        }
        let command = target.sandbox_cmd.as_deref();
        let command = command.context("--fix needs a --sandbox-cmd that is a Docker, Podman or bubblewrap line, or --kubernetes")?;
        Ok(Self::Line(Fix::new(command, target.stop_cmd.as_deref())?, target.clone().into()))
    }

    /// With the cure of a finding of `tested` applied, or why there is none.
    pub fn cured(&self, tested: &Self, finding: &Finding, terms: &Terms) -> Result<Self, String> {
        match (self, tested) {
            (Self::Line(fix, flags), Self::Line(tested, _)) => {
                Ok(Self::Line(fix.cured(tested, finding, terms)?, flags.clone()))
            }
            (Self::Pod { pod, nodes, losses }, Self::Pod { pod: tested, .. }) => {
                let (pod, loss) =
                    pod.cured(tested, finding, terms).ok_or("no field of the pod cures it")?;
                let losses = losses.iter().cloned().chain(loss).collect();
                Ok(Self::Pod { pod: pod.into(), nodes: nodes.clone(), losses })
            }
            _ => unreachable!("a copy is of the kind of its original"),
        }
    }

    /// All in which it differs from the original.
    pub fn changes_from(&self, original: &Self) -> Vec<Change> {
        let mut changes = match (self, original) {
            (Self::Line(fix, _), Self::Line(original, _)) => fix.changes_from(original),
            (Self::Pod { pod, .. }, Self::Pod { pod: original, .. }) => pod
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

    pub fn choice(&self) -> Result<Choice> {
        match self.clone() {
            Self::Line(fix, mut flags) => {
                (flags.sandbox_cmd, flags.stop_cmd) =
                    (Some(fix.command()), fix.stop().map(Into::into));
                flags.choose()
            }
            Self::Pod { pod, nodes, .. } => Ok(Choice::Pod { pod, nodes }),
        }
    }

    pub fn noun(&self) -> &'static str {
        if matches!(self, Self::Line(..)) { "line" } else { "pod" }
    }

    /// What the cures took away that the user's work may need.
    pub fn losses(&self) -> Vec<String> {
        let losses = match self {
            Self::Line(fix, _) => fix.losses(),
            Self::Pod { losses, .. } => losses,
        };
        losses.iter().map(|loss| mask(loss)).collect()
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Line(fix, _) => {
                json!({"sandbox_cmd": mask(&fix.command()), "stop_cmd": fix.stop().map(mask)})
            }
            Self::Pod { pod, .. } => json!({"manifest": pod.manifest()}),
        }
    }

    /// For the user to paste.
    pub fn text(&self) -> String {
        let flag = |name, line: &str| format!(" --{name} {}", shell_word(&mask(line)));
        match self {
            Self::Line(fix, _) => {
                let stop = fix.stop().map(|stop| flag("stop-cmd", stop)).unwrap_or_default();
                format!(" {}{stop}\n", flag("sandbox-cmd", &fix.command()))
            }
            Self::Pod { pod, .. } => {
                let yaml = pod.manifest();
                match yaml.lines().all(|line| printable(line) == line) {
                    true => yaml,
                    // JSON is YAML too, and can escape anything.
                    false => text::json(&pod.document()).unwrap_or_default() + "\n",
                }
            }
        }
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line(one, _), Self::Line(other, _)) => {
                (one.command(), one.stop()) == (other.command(), other.stop())
            }
            (Self::Pod { pod, .. }, Self::Pod { pod: other, .. }) => pod == other,
            _ => false,
        }
    }
}
