//! Showing that each proof can fail: it must hold on the sound sandbox, and break on the weakened one.

use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use futures::{StreamExt, stream};
use sandproof_attestations::record::{self, Calibration, Outcome, Trial, TrialOutcome};

use crate::catalogue::Selection;
use crate::lab::Lab;
use crate::scheduler::{self, Event};
use crate::session::Session;
use crate::target::Target;
use crate::weakening::Weakening;

/// Long enough for every plugin, and short enough to wait out many times.
pub const CALIBRATION_DEADLINE: Duration = Duration::from_secs(2);

impl Session {
    /// Runs each weakening against its own proofs, on the reference executor.
    pub async fn calibrate(
        &self,
        target: &Rc<Target>,
        weakenings: &[&'static Weakening],
        progress: &dyn Fn(Event<'_>),
    ) -> anyhow::Result<Calibration> {
        let Target::Reference(reference) = &**target else {
            bail!("only the reference executor can be weakened");
        };
        progress(Event::Planned("calibrating", weakenings.len() + 1));
        progress(Event::Started("unweakened"));
        let guarded = weakenings.iter().flat_map(|weakening| weakening.breaks);
        let sound = self.trial(target, None, guarded).await;
        target.sweep().await;
        let sound = sound?;
        progress(Event::Finished("unweakened"));

        let trials = weakenings.iter().enumerate().map(async |(index, weakening)| {
            progress(Event::Started(weakening.name));
            let trial = match reference.unsupported(weakening) {
                Some(why) => Ok(verdict(weakening, TrialOutcome::Unsupported, Vec::new(), why)),
                None => (self.trial(target, Some(weakening), weakening.breaks.iter()).await)
                    .map(|weakened| judge(weakening, &sound, &weakened)),
            };
            progress(Event::Finished(weakening.name));
            (index, trial)
        });
        // Every trial runs to its end even after an error, since each has a lab to clear.
        let mut trials: Vec<_> = stream::iter(trials).buffer_unordered(self.jobs).collect().await;
        target.sweep().await;
        trials.sort_by_key(|(index, _)| *index);
        let weakenings =
            trials.into_iter().map(|(_, trial)| trial).collect::<anyhow::Result<_>>()?;
        Ok(Calibration { runtime: target.kind(), weakenings })
    }

    async fn trial(
        &self,
        target: &Rc<Target>,
        weakening: Option<&Weakening>,
        proofs: impl Iterator<Item = &'static &'static str>,
    ) -> anyhow::Result<Vec<record::Proof>> {
        if self.cancel.is_cancelled() {
            bail!(crate::Interrupted);
        }
        let selection =
            Selection { suites: Vec::new(), only: proofs.map(|&id| id.into()).collect() };
        let lab = Lab::open(self, target.clone(), weakening, 0).await?;
        self.within(lab, async |lab| scheduler::run(lab, &[], &selection, &|_| ()).await).await
    }
}

fn verdict(
    weakening: &Weakening,
    outcome: TrialOutcome,
    broke: Vec<String>,
    detail: String,
) -> Trial {
    let expected = weakening.breaks.iter().map(|&id| id.into()).collect();
    Trial { name: weakening.name.into(), outcome, expected, broke, detail }
}

fn judge(weakening: &Weakening, sound: &[record::Proof], weakened: &[record::Proof]) -> Trial {
    let own = |proof: &&record::Proof| weakening.breaks.contains(&proof.id.as_str());
    let is_broken = |proof: &&record::Proof| proof.outcome == Outcome::Broken;
    let broke = weakened.iter().filter(is_broken).map(|proof| proof.id.clone()).collect();
    let tell = |proof: &record::Proof, when| {
        format!("{} was {} {when}: {}", proof.id, proof.outcome, proof.summary)
    };
    let unsound = sound.iter().filter(own).find(|proof| proof.outcome != Outcome::Held);
    let unnoticed = weakened.iter().filter(own).find(|proof| !is_broken(proof));
    let (outcome, detail) = match (unsound, unnoticed) {
        (Some(proof), _) => (TrialOutcome::Missed, tell(proof, "even without it")),
        (None, Some(proof)) => (TrialOutcome::Missed, tell(proof, "with it")),
        (None, None) => {
            let seen = weakened.iter().find(own).map(|proof| proof.summary.clone());
            (TrialOutcome::Caught, seen.unwrap_or_default())
        }
    };
    verdict(weakening, outcome, broke, detail)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fork_bomb(outcome: &str) -> [record::Proof; 1] {
        let proof = json!({
            "id": "fork-bomb", "suite": "adversarial", "layer": "sandbox", "claim": "", "risk": "",
            "cis": [], "plugins": [], "outcome": outcome, "summary": "", "evidence": [],
            "figures": [], "started_ms": 0, "duration_ms": 0,
        });
        [serde_json::from_value(proof).unwrap()]
    }

    #[test]
    fn only_held_and_then_broken_is_caught() {
        let weakening = crate::find_weakening("pids-unlimited").unwrap();
        for (sound, weakened, expected) in [
            ("held", "broken", TrialOutcome::Caught),
            ("held", "held", TrialOutcome::Missed),
            ("held", "inconclusive", TrialOutcome::Missed),
            ("broken", "broken", TrialOutcome::Missed),
        ] {
            assert_eq!(judge(weakening, &fork_bomb(sound), &fork_bomb(weakened)).outcome, expected);
        }
    }
}
