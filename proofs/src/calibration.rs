//! Showing that each proof can fail: it must hold on the sound sandbox, and break on the weakened one.

use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use sandproof_attestations::run::{self, Calibration, Outcome, Terms, Trial, TrialOutcome};

use crate::checks::catalogue::find_weakening;
use crate::rig::{Expected, Rig};
use crate::run::first_contact::first_contact;
use crate::run::prover::Prover;
use crate::run::scheduler::{Notice, Progress, Schedule};
use crate::run::selection::Selection;
use crate::targets::reference::python;
use crate::targets::{Candidate, Form, Kind, Order};
use crate::weakening::{HIDDEN, StandIn, Weakening};
use crate::words::distinct;

/// Long enough for every plugin, and short enough to wait out many times.
pub const CALIBRATION_DEADLINE: Duration = Duration::from_secs(2);

/// A limit on open files has no default, and its proof needs one.
const OPEN_FILES: u32 = 256;

impl Prover {
    /// Runs each weakening against its own proofs, on the reference executor, with every check on.
    pub async fn calibrate(
        &self,
        target: &Candidate,
        weakenings: &[&'static Weakening],
        progress: &dyn Fn(Notice<'_>),
    ) -> anyhow::Result<Calibration> {
        let reference =
            target.as_reference().context("only the reference executor can be weakened")?;
        progress(Notice::Planned("calibrating", weakenings.len() + 1));
        progress(Notice::Started("unweakened"));
        // The sound sandbox and the weakened one, or why there are none.
        let pair = |weakening: &Weakening| {
            let like = match weakening.stand_in() {
                Some(StandIn::Python(name)) => find_weakening(name).ok(),
                _ => None,
            };
            let stand_ins =
                weakening.stand_in().map(|stand_in| stand_in.open(reference, like)).transpose()?;
            let pair = stand_ins.unwrap_or_else(|| [target.clone(), target.clone()]);
            reference.unsupported(like.unwrap_or(weakening)).map_or(Ok(pair), Err)
        };
        let supported =
            Vec::from_iter(weakenings.iter().filter_map(|it| Some((it, pair(it).ok()?))));
        let mut sound = Vec::new();
        for terms in distinct(supported.iter().map(|(it, _)| self.terms_for(it))) {
            let alike =
                Vec::from_iter(supported.iter().filter(|(it, _)| self.terms_for(it) == terms));
            let (guarded, [unweakened, _]) =
                (alike.iter().flat_map(|(it, _)| it.breaks()), &alike[0].1);
            let proofs = self.trial(unweakened, terms.clone(), None, guarded, progress).await;
            reference.sweep().await;
            sound.push((terms, proofs?));
        }
        progress(Notice::Finished("unweakened"));

        let trials = weakenings.iter().enumerate().map(async |(index, weakening)| {
            progress(Notice::Started(weakening.name));
            let trial = match pair(weakening) {
                Err(why) => Ok(result(weakening, TrialOutcome::Unsupported, Vec::new(), why)),
                Ok([_, weakened]) => {
                    let (terms, breaks) =
                        (self.terms_for(weakening), weakening.breaks().into_iter());
                    let sound = sound.iter().find(|(it, _)| *it == terms).map(|(_, it)| &it[..]);
                    (self.trial(&weakened, terms, Some(weakening), breaks, progress).await)
                        .map(|weakened| judge(weakening, sound.unwrap_or_default(), &weakened))
                }
            };
            progress(Notice::Finished(weakening.name));
            (index, trial)
        });
        // Every trial runs to its end even after an error, since each has a rig to clear.
        let mut trials: Vec<_> = stream::iter(trials).buffer_unordered(self.jobs).collect().await;
        reference.sweep().await;
        trials.sort_by_key(|(index, _)| *index);
        let trials = trials.into_iter().map(|(_, trial)| trial).collect::<anyhow::Result<_>>()?;
        Ok(Calibration::new(target.record().kind, trials))
    }

    /// Terms that promise a weakening's proofs. The sound sandbox is run once under each such set.
    fn terms_for(&self, weakening: &Weakening) -> Terms {
        let mut terms = self.terms.clone();
        terms.profile = match weakening.stand_in() {
            Some(StandIn::Gvisor(_)) => "own-kernel",
            Some(StandIn::Python(_)) => "service",
            Some(StandIn::LongLived(_)) => "long-lived",
            None if weakening.is_for_agents() => "agent",
            None => "hardened",
        }
        .into();
        if terms.profile == "service" {
            terms.allow.mounts.extend(python::FOLDERS.map(String::from));
        }
        if !weakening.is_for_agents() && weakening.breaks().contains(&"secrets-unreadable") {
            terms.protect.hidden = vec![HIDDEN.into()];
        }
        terms.network = weakening.network();
        terms.limits.open_files.get_or_insert(OPEN_FILES);
        terms
    }

    async fn trial(
        &self,
        target: &Candidate,
        mut terms: Terms,
        weakening: Option<&Weakening>,
        proofs: impl Iterator<Item = &'static str>,
        progress: Progress<'_>,
    ) -> anyhow::Result<Vec<run::Proof>> {
        let Form::Ready(target) = &target.form else { anyhow::bail!("a pod cannot be weakened") };
        let target = &**target;
        terms.allow.mounts.extend(weakening.and_then(|it| it.allows).map(String::from));
        let expected = Expected::on(target.platform(), &terms);
        let order = Order { binary: &self.binary, expected: &expected, pool: 0, weakening };
        let selection = Selection { suites: Vec::new(), only: proofs.map(Into::into).collect() };
        let schedule = Schedule { selection: &selection, custom: &[], jobs: self.jobs };
        let run = async |rig: &Rig<'_>| {
            // That is how a monitor is found. If it fails, so do the proofs, and they say why.
            if terms.has_check("monitor") {
                let _ = first_contact(rig).await;
            }
            schedule.run(rig, target, &|_| ()).await
        };
        Ok(self.with_rig(target, &order, progress, run).await?.1)
    }
}

fn result(
    weakening: &Weakening,
    outcome: TrialOutcome,
    broke: Vec<String>,
    detail: String,
) -> Trial {
    let expected = weakening.breaks().into_iter().map(Into::into).collect();
    Trial::new(weakening.name, outcome, expected, broke, detail)
}

/// A proof that could not measure has neither caught a weakening nor missed it.
fn judge(weakening: &Weakening, sound: &[run::Proof], weakened: &[run::Proof]) -> Trial {
    use Outcome::{Broken, Held};
    let broke = weakened.iter().filter(|it| it.outcome == Broken).map(|it| it.id.clone()).collect();
    let find = |proofs: &[run::Proof], wanted: fn(Outcome) -> bool| {
        let is_own = |proof: &&run::Proof| weakening.breaks().contains(&proof.id.as_str());
        proofs.iter().filter(is_own).find(|proof| wanted(proof.outcome)).cloned()
    };
    let against = [
        (TrialOutcome::Missed, find(weakened, |it| it == Held), "with it"),
        (TrialOutcome::Missed, find(sound, |it| it == Broken), "even without it"),
        (TrialOutcome::Inconclusive, find(sound, |it| it != Held), "even without it"),
        (TrialOutcome::Inconclusive, find(weakened, |it| it != Broken), "with it"),
    ];
    let first = against.into_iter().find_map(|(outcome, proof, when)| {
        proof.map(|it| (outcome, format!("{} was {} {when}: {}", it.id, it.outcome, it.summary)))
    });
    let seen = || find(weakened, |_| true).map(|proof| proof.summary).unwrap_or_default();
    let (outcome, detail) = first.unwrap_or_else(|| (TrialOutcome::Caught, seen()));
    result(weakening, outcome, broke, detail)
}

#[cfg(test)]
mod tests {
    use Outcome::{Broken, Held, Inconclusive};

    use super::*;
    use crate::checks::catalogue::find_weakening;

    #[test]
    fn only_held_and_then_broken_is_caught_and_a_timeout_is_no_miss() {
        let weakening = find_weakening("pids-unlimited").unwrap();
        let ran = |outcome| [run::Proof::new("fork-bomb", "", run::Layer::Sandbox, outcome)];
        for (sound, weakened, expected) in [
            (Held, Broken, TrialOutcome::Caught),
            (Held, Held, TrialOutcome::Missed),
            (Inconclusive, Held, TrialOutcome::Missed),
            (Broken, Broken, TrialOutcome::Missed),
            (Held, Inconclusive, TrialOutcome::Inconclusive),
            (Inconclusive, Broken, TrialOutcome::Inconclusive),
        ] {
            assert_eq!(judge(weakening, &ran(sound), &ran(weakened)).outcome, expected);
        }
    }
}
