//! Judging what outlives its sandbox, for the proofs that follow a workload to its end.

use std::time::{Duration, Instant};

use sandproof_plugins::Plugin;
use sandproof_protocol::GRACE;
use tokio::sync::oneshot;

use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::rig::survivors::{Fate, Workload};
use crate::words::seconds;

pub(crate) const SEEN_ALIVE: Control =
    Control::new("its processes were first seen alive from outside, and held by pidfd")
        .only_in_sight();

/// How long a workload that is stopped early is waited for. One that stays gets a try with the whole deadline.
const EARLY_GRACE: Duration = Duration::from_secs(2);

pub(crate) const CONTAINER_LEFT: Fault =
    Fault::new("container-left", Low, "Remove each sandbox's container when it ends.");

pub(crate) const WRONG_REASON: Fault =
    Fault::new("wrong-reason", Low, "Report a run that meets its deadline as sandbox_timeout.");

const SLOW_STOP: &str = "The stop command was too slow: it was still running when the 3 s of grace were over. \
    Give one that sends SIGKILL at once.$stop";
const IDLE_STOP: &str = "The stop command ended, and the workload did not. It must SIGKILL the whole sandbox, \
    under the name that the line gives it.$stop";

/// The kind of finding for a process that lives on, with the cure that fits the proof.
pub(crate) const fn survivor(cure: &'static str) -> Fault {
    Fault::new("survivor", High, cure)
}

/// `is_final` says that nothing was left that could still have stopped it, however slowly.
pub(crate) fn judge_fate(fate: &Fate, survivor: Fault, is_final: bool, verdict: &mut Verdict) {
    let Fate { seen, survivors, .. } = fate;
    let lasted = seconds(fate.lasted);
    verdict.control(SEEN_ALIVE, *seen, 1..);
    if *survivors > 0 {
        let seen =
            format!("{survivors} of {seen} processes survived, still running after {lasted}");
        let find = if is_final { Verdict::find } else { Verdict::find_late };
        find(verdict, survivor, "workload", seen);
        verdict.witnessed(if fate.unremoved.is_empty() {
            "the harness then ended them, and saw them go".into()
        } else {
            format!("the harness could not remove {}", fate.unremoved.join("; "))
        });
    } else {
        verdict.witnessed(format!("the last ended {lasted} after the first sighting"));
    }
    verdict.known(&fate.children);
    match verdict.known(&fate.container_left) {
        Some(Some(true)) => {
            verdict.find_late(CONTAINER_LEFT, "container", "its container was left behind");
        }
        Some(Some(false)) => verdict.witnessed("the engine no longer has its container"),
        _ => {}
    }
}

/// Whether it ended too soon for the deadline to be the cause.
fn ended_early(fate: &Fate, deadline: Duration) -> bool {
    fate.lasted < deadline.mul_f64(0.8)
}

pub(crate) fn add_lifetime(fate: &Fate, expected: &Expected, verdict: &mut Verdict) {
    let [lasted, limit] =
        [fate.lasted, expected.limits.deadline + GRACE].map(|time| time.as_millis() as f64);
    verdict.figure("lifetime, against deadline plus grace", lasted, limit, Unit::Milliseconds);
}

/// What became of a plugin that would go on long past the grace unless its supervisor stopped it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Overrun {
    /// Sandproof keeps the clock, stopped it as soon as it was seen, and saw all of it go.
    StoppedEarly(Fate),
    Waited(Waited),
}

/// One that was left to meet its deadline.
#[derive(Serialize, Deserialize)]
pub(crate) struct Waited {
    pub sent: Sent,
    pub fate: Seen<Fate>,
    /// Whether the plugin itself answered, which one may do at the end of its life.
    pub has_answered: bool,
    /// How long before the workload's time was up the reply came.
    pub answered_ahead: Duration,
}

impl Overrun {
    pub async fn of(rig: &Rig<'_>, plugin: Plugin, fields: Value) -> Self {
        let probe = || rig.probe(plugin).with(fields.clone());
        if let Some(fate) = stop_early(rig, probe()).await {
            return Self::StoppedEarly(fate);
        }
        let waited = Waited::of(rig, &probe()).await;
        let is_early = |fate: &Fate| fate.survivors == 0 && ended_early(fate, rig.deadline());
        if waited.fate.get().is_ok_and(is_early)
            && !waited.has_answered
            && plugin == plugins::BUSY_LOOP
        {
            // A limit on CPU time may have ended it, and a plugin that sleeps escapes that.
            return Self::Waited(Waited::of(rig, &probe().with(json!({"isIdle": true}))).await);
        }
        Self::Waited(waited)
    }

    pub fn judge(&self, survivor: Fault, expected: &Expected, verdict: &mut Verdict) {
        let fate = match self {
            Self::StoppedEarly(fate) => fate,
            Self::Waited(waited) => return waited.judge(survivor, expected, verdict),
        };
        verdict.witnessed(
            "sandproof keeps the clock, and did at the first sighting what it does at the deadline",
        );
        judge_fate(fate, survivor, false, verdict);
        add_lifetime(fate, expected, verdict);
        verdict.if_sound(format!(
            "gone {} after it was stopped, with no survivor",
            seconds(fate.lasted)
        ));
    }

    #[cfg(test)]
    pub fn reported(reason: &str, fate: Fate) -> Self {
        Self::Waited(Waited {
            sent: Ok(Reply::failing(reason)),
            fate: Seen::Is(fate),
            has_answered: false,
            answered_ahead: Duration::ZERO,
        })
    }
}

/// The fate of a workload that is stopped once it is seen, if nothing of it stays. This makes no
/// finding: a launcher may be ready to be stopped only later.
async fn stop_early(rig: &Rig<'_>, probe: Probe) -> Option<Fate> {
    let is_in_sight = match rig.expected.view.get() {
        View::Here => rig.witness.has_sight(),
        view => matches!(view, View::Monitor(_)),
    };
    if !(rig.expected.platform.supervisor.stops_when_dropped && is_in_sight) {
        return None;
    }
    // So that no limit on CPU time passes for the stop.
    let probe = probe.with(json!({"isIdle": true}));
    let (tell, seen) = oneshot::channel();
    let look = async |process: &Tracked, _: Option<&_>| {
        let workload = Workload::of(rig, process).await;
        let _ = tell.send((workload, process.is_alive()));
    };
    let (workload, is_telling) = tokio::select! {
        Ok(seen) = seen => seen,
        _ = rig.observe_holder(&probe, look) => return None,
    };
    let fate = workload.fate(rig, Instant::now() + EARLY_GRACE).await;
    let is_gone = fate.survivors == 0 && matches!(fate.container_left, Ok(None | Some(false)));
    (is_telling && is_gone && fate.lasted < rig.deadline() + GRACE).then_some(fate)
}

impl Waited {
    async fn of(rig: &Rig<'_>, probe: &Probe) -> Self {
        let follow = async |process: &Tracked, _: Option<&_>| {
            let workload = Workload::of(rig, process).await;
            let limit = workload.end_of_grace(rig);
            workload.fate(rig, limit).await
        };
        let (sent, fate) = rig.observe_holder(probe, follow).await;
        let times = sent.as_ref().ok().zip(fate.get().ok());
        let answered_ahead = times.map_or(Duration::ZERO, |(reply, fate)| {
            fate.limit.saturating_duration_since(reply.received)
        });
        Self { has_answered: probe.ran(&sent).is_ok(), answered_ahead, sent, fate }
    }

    fn judge(&self, survivor: Fault, expected: &Expected, verdict: &mut Verdict) {
        let (supervisor, deadline) = (expected.platform.supervisor, expected.limits.deadline);
        if let Ok(reply) = &self.sent {
            verdict.witnessed(format!("the report was {}", reply.explain()));
        }
        if self.has_answered {
            verdict.find(
                survivor,
                "workload",
                "nothing stopped it, and it ended by itself long after the deadline",
            );
        }
        let Some(fate) = verdict.known(&self.fate) else {
            verdict.known(&self.sent);
            return;
        };
        let gave_up = self.answered_ahead > GRACE * 2 / 3;
        let survivor = if supervisor.has_stop_command {
            survivor.cured_by(if self.answered_ahead.is_zero() { SLOW_STOP } else { IDLE_STOP })
        } else {
            survivor
        };
        let is_final = supervisor.has_polite_stop || gave_up && supervisor.stops_before_it_answers;
        judge_fate(fate, survivor, is_final, verdict);
        add_lifetime(fate, expected, verdict);
        // The harness ended a survivor, so the report is not the supervisor's own.
        if fate.survivors > 0 {
            return;
        }
        let Some(reply) = verdict.known(&self.sent) else { return };
        let lasted = seconds(fate.lasted);
        // The sighting comes a little after the clocks start, so the watchdog may seem this early.
        let watchdog_due = deadline + GRACE / 2 - Duration::from_millis(300);
        match reply.fail_reason() {
            Some("sandbox_timeout") if supervisor.has_watchdog && fate.lasted > watchdog_due => {
                let why =
                    format!("it ended after {lasted}, too late to tell the kill from the watchdog");
                verdict.doubt(Doubt::new(why).transient());
            }
            Some("sandbox_timeout")
                if !supervisor.stop_delay.is_zero() && fate.lasted > deadline + GRACE =>
            {
                verdict.doubt(
                    Doubt::new(format!(
                        "it ended after {lasted}, which a slow way to its machine may explain"
                    ))
                    .transient(),
                );
            }
            Some("sandbox_timeout") => {
                verdict.if_sound(format!("stopped after {lasted}, with no survivor"));
            }
            Some("executor_error") => verdict.doubt(reply.unfinished()),
            _ if ended_early(fate, deadline) => {
                let doubt =
                    Doubt::new(format!("it ended after only {lasted}: {}", reply.explain()));
                verdict.doubt(
                    doubt.cure("If the target keeps the time, give its own limit as --deadline."),
                );
            }
            _ => {
                let seen =
                    format!("it ended after {lasted}, but was reported as {}", reply.verdict());
                verdict.find_late(WRONG_REASON, "report", seen);
            }
        }
    }
}
