//! The runs by which `init` learns what a sandbox can promise.

use anyhow::Result;
use sandproof_attestations::run::{Outcome, Proof, Run, TargetKind};
use sandproof_proofs::{Candidate, Interrupted, Prover, Selection, measured};

use super::draft::Draft;
use crate::commands::runs::{Runs, overall};

pub struct Survey {
    pub prover: Prover,
    pub target: Candidate,
    pub draft: Draft,
}

pub struct Surveyed {
    pub draft: Draft,
    /// Why the profile fits.
    pub why: &'static str,
    pub run: Run,
    /// What fails under the draft's terms.
    pub failing: Vec<Proof>,
    /// What fails under `hardened`, where `container` was picked in its place.
    pub hardened_adds: Vec<Proof>,
}

impl Survey {
    pub async fn run(mut self, is_profile_given: bool) -> Result<Surveyed> {
        let mut why = if is_profile_given { "you asked for it" } else { self.pick().await? };
        let measuring = self.promised(measured::PROOFS)?;
        // Our own executor takes its limits from the config.
        if !measuring.is_empty() && self.target.as_reference().is_none() {
            let run = self.prove(measuring).await?;
            self.draft.limits.extend(measured::limits(&run));
            self.draft.variables = measured::variables(&run).await;
        }
        let run = self.prove(Vec::new()).await?;
        self.draft.network = measured::network(&run);
        let (mut failing, mut hardened_adds) = (failures(&run), Vec::new());
        if !is_profile_given && self.draft.profile == "hardened" && !failing.is_empty() {
            self.draft.profile = "container".into();
            let again = self.promised(failing.iter().map(|proof| proof.id.as_str()))?;
            if again.is_empty() || failures(&self.prove(again).await?).is_empty() {
                why = "all of it holds, and not all of hardened does";
                hardened_adds = std::mem::take(&mut failing);
            } else {
                why = "the workload has no project folder to work in, and container fails too";
                self.draft.profile = "hardened".into();
            }
        }
        Ok(Surveyed { draft: self.draft, why, run, failing, hardened_adds })
    }

    /// Tells a service, a pod, an agent's sandbox and a kernel of its own from any other.
    async fn pick(&mut self) -> Result<&'static str> {
        let record = self.target.record();
        if record.kind.takes_source() {
            self.draft.profile = "service".into();
            return Ok("it runs posted source");
        }
        if record.kind == TargetKind::Agent {
            return Ok("it is a coding agent");
        }
        if record.kind.is_long_lived() {
            return Ok("one sandbox takes many commands");
        }
        if record.kind == TargetKind::Kubernetes {
            self.draft.profile = "own-kernel".into();
            let run = self.prove(vec!["kernel-separate".into()]).await?;
            if run.count(Outcome::Held) > 0 {
                return Ok("the pod runs on a kernel of its own");
            }
            self.draft.profile = "pod".into();
            return Ok("it is a pod, and was not seen to have a kernel of its own");
        }
        if record.kind == TargetKind::Command {
            self.draft.profile = "agent".into();
            if record.command.is_some_and(|line| line.contains("{workdir}")) {
                return Ok("the line names a project folder, {workdir}");
            }
            let run =
                match self.prove(vec!["workspace-usable".into(), "kernel-separate".into()]).await {
                    // Under `agent` it starts in a project. A line that starts only here is no agent's.
                    Err(error) if !error.is::<Interrupted>() => {
                        self.draft.profile = "own-kernel".into();
                        self.prove(vec!["kernel-separate".into()]).await?
                    }
                    run => run?,
                };
            let holds = |id| run.proof(id).is_some_and(|it| it.outcome == Outcome::Held);
            if holds("kernel-separate") {
                self.draft.profile = "own-kernel".into();
                return Ok("the workload runs on a kernel of its own");
            } else if holds("workspace-usable") {
                return Ok("the workload sees the host's files, and can write its working folder");
            }
        }
        self.draft.profile = "hardened".into();
        Ok("the workload has no project folder to work in, and this is the strictest profile")
    }

    fn promised<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<Vec<String>> {
        let (terms, target) = (self.draft.terms()?, self.target.record());
        Ok(ids
            .into_iter()
            .filter(|id| terms.excuse(id, &target).is_none())
            .map(Into::into)
            .collect())
    }

    /// Runs these proofs under the draft's terms, or with none all that it promises.
    async fn prove(&mut self, only: Vec<String>) -> Result<Run> {
        self.prover.terms = self.draft.terms()?;
        self.prover.selection = Selection { suites: Vec::new(), only };
        let nodes = self.draft.target.nodes.as_deref().map(str::trim);
        Ok(overall(&Runs::of(&self.prover, &self.target, nodes).await?.each))
    }
}

fn failures(run: &Run) -> Vec<Proof> {
    run.proofs.iter().filter(|it| it.outcome.is_failure()).cloned().collect()
}
