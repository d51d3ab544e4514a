//! A copy of a command line or of a pod, with the cures that have been applied to it so far.

use anyhow::{Context, Result};
use sandproof_attestations::run::{Finding, Terms};
use sandproof_attestations::text::printable;
use sandproof_proofs::{Fix, Kubernetes};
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

    /// With this finding's cure applied, or why that would change nothing.
    pub fn cured(&self, finding: &Finding, terms: &Terms) -> Result<Self, String> {
        match self {
            Self::Line(fix, flags) => Ok(Self::Line(fix.cured(finding, terms)?, flags.clone())),
            Self::Pod { pod, nodes, losses } => {
                let (pod, loss) =
                    pod.cured(finding, terms).ok_or("no field of the pod cures it")?;
                let losses = losses.iter().cloned().chain(loss).collect();
                Ok(Self::Pod { pod: pod.into(), nodes: nodes.clone(), losses })
            }
        }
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
    pub fn losses(&self) -> &[String] {
        match self {
            Self::Line(fix, _) => fix.losses(),
            Self::Pod { losses, .. } => losses,
        }
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Line(fix, _) => json!({"sandbox_cmd": fix.command(), "stop_cmd": fix.stop()}),
            Self::Pod { pod, .. } => json!({"manifest": pod.manifest()}),
        }
    }

    /// For the user to paste.
    pub fn text(&self) -> String {
        let flag = |name, line: &str| format!(" --{name} {}", printable(&shell_words::quote(line)));
        match self {
            Self::Line(fix, _) => {
                let stop = fix.stop().map(|stop| flag("stop-cmd", stop)).unwrap_or_default();
                format!(" {}{stop}\n", flag("sandbox-cmd", &fix.command()))
            }
            Self::Pod { pod, .. } => {
                pod.manifest().lines().map(|line| printable(line) + "\n").collect()
            }
        }
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}
