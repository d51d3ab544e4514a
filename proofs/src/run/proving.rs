//! From a target to its runs: in this process, or node by node.

use anyhow::{Context, bail};

use sandproof_attestations::run::Fleet;

use super::cluster;
use super::prover::{Proved, Prover};
use super::scheduler::Notice;
use crate::masking::mask_run;
use crate::targets::{Candidate, Form};

impl Prover {
    /// Runs the proofs. An error means that the target could not be tested at all.
    pub async fn prove(
        &self,
        target: &Candidate,
        progress: &dyn Fn(Notice<'_>),
    ) -> anyhow::Result<Proved> {
        self.check(target)?;
        let mut proved = match &target.form {
            Form::Ready(kind) => self.prove_here(&**kind, progress).await?,
            Form::Pod(pod) => {
                cluster::prove(self, pod, None, progress).await?.pop().context("it has no run")?
            }
        };
        mask_run(&mut proved.run);
        Ok(proved)
    }

    /// Proves a pod on `all` nodes, or on those that a label selector chooses, `jobs` of them at a
    /// time. A node on which it cannot be tested has a run too, in which each proof is inconclusive.
    /// An error means that this is so of every node. `admit` may refuse the nodes before any pod starts.
    pub async fn prove_fleet(
        &self,
        target: &Candidate,
        nodes: &str,
        admit: &dyn Fn(&Fleet) -> anyhow::Result<()>,
        progress: &dyn Fn(Notice<'_>),
    ) -> anyhow::Result<Vec<Proved>> {
        self.check(target)?;
        let Form::Pod(pod) = &target.form else { bail!("only a pod can be proved on nodes") };
        let mut each = cluster::prove(self, pod, Some((nodes, admit)), progress).await?;
        each.iter_mut().for_each(|proved| mask_run(&mut proved.run));
        Ok(each)
    }

    fn check(&self, target: &Candidate) -> anyhow::Result<()> {
        self.terms.check_for(&target.record())?;
        if let Some(name) = self.weakening.filter(|it| it.stand_in().is_some()).map(|it| it.name) {
            bail!(
                "{name} is not of the reference executor; try it with `sandproof calibrate --only {name}`"
            );
        }
        Ok(())
    }
}
