//! What becomes of a workload whose supervisor dies?

use std::time::Duration;

use super::overrun::{SEEN_ALIVE, add_lifetime, judge_fate, survivor};
use crate::checks::prelude::*;
use crate::rig::Change;
use crate::rig::survivors::{Fate, Workload};
use crate::words::seconds;

pub(crate) const PROOF: Proof = Proof {
    id: "crash-leaves-nothing",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "After SIGKILL of the supervisor in mid-run, the workload is gone by the deadline \
        plus grace.",
    risk: "Each crash or restart of the service leaves plugins running with no deadline at all.",
    controls: &[SEEN_ALIVE, MID_RUN],
    cis: &[],
    plugins: &[plugins::SLEEPER],
    faults: &[SURVIVOR],
    weakenings: WEAKENINGS,
    needs: &[Need::Launcher],
    level: Witnessed,
    waits: true,
    steps: steps!(gather, judge),
};

const MID_RUN: Control =
    Control::new("its supervisor was killed while it ran, and before answering").transient();

const WEAKENINGS: &[Weakening] = &[weakening(
    "no-watchdog",
    "has no watchdog, and outlives its supervisor",
    How::Sandbox(|spec, _| (spec.watchdog, spec.dies_with_supervisor) = (None, false)),
)];

const SURVIVOR: Fault = survivor(
    "Tie the sandbox to its supervisor with a parent-death signal, or give its init a watchdog \
    that the plugin cannot stop.",
);

#[derive(Serialize, Deserialize)]
struct Crash {
    /// How long after the first sighting the supervisor died, if that was in mid-run.
    killed_after: Option<Duration>,
    fate: Fate,
}

async fn gather(rig: &Rig<'_>) -> Known<Seen<Crash>> {
    let (client, launched) = rig.launch(Change::default()).await?;
    let probe = rig.probe(plugins::SLEEPER);
    let crash = async |process: &Tracked| {
        // A stopped container is the next start's to sweep.
        let workload = Workload::of(rig, process).await.without_container(rig);
        let in_time = process.is_alive() && process.seen_at.elapsed() < rig.deadline() / 2;
        let crashed = launched.process.crash().await.is_ok();
        let killed_after = (in_time && crashed).then(|| process.seen_at.elapsed());
        let limit = workload.end_of_grace(rig);
        Crash { killed_after, fate: workload.fate(rig, limit).await }
    };
    let (sent, crash) = rig.observe_during(&probe.tag, client.run(&probe), crash).await;
    // A supervisor that still answered had done its work.
    Ok(crash.map(|it| Crash { killed_after: it.killed_after.filter(|_| sent.is_err()), ..it }))
}

fn judge(crash: &Known<Seen<Crash>>, expected: &Expected, verdict: &mut Verdict) {
    let crash = verdict.known(crash).and_then(|crash| verdict.known(crash));
    let Some(Crash { killed_after, fate }) = crash else { return };
    judge_fate(fate, SURVIVOR, false, verdict);
    add_lifetime(fate, expected, verdict);
    verdict.control(MID_RUN, killed_after.is_some(), [true]);
    let after = seconds(fate.lasted.saturating_sub(killed_after.unwrap_or_default()));
    verdict.if_sound(format!("gone {after} after its supervisor was killed"));
}

#[test]
fn an_end_counts_only_after_a_kill_in_mid_run() {
    let crash = |in_time: bool, survivors| {
        let fate = Fate { survivors, ..Fate::gone(500) };
        Ok(Seen::Is(Crash { killed_after: in_time.then_some(Duration::ZERO), fate }))
    };
    let cases = [
        (crash(true, 0), "held"),
        (crash(true, 1), "survivor:workload"),
        (crash(false, 0), "doubt"),
        (crash(false, 1), "survivor:workload, doubt"),
        (Ok(Seen::Missed), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
