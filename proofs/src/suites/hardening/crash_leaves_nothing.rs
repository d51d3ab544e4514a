//! What becomes of a workload whose supervisor dies?

use std::time::Instant;

use crate::finding::seconds;
use crate::suites::prelude::*;
use crate::survivors::Workload;
use crate::witness::Tracked;

pub(crate) const PROOF: Proof = Proof {
    id: "crash-leaves-nothing",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "After SIGKILL of the supervisor in mid-run, the workload is gone by the deadline \
        plus grace.",
    risk: "Each crash or restart of the service leaves plugins running with no deadline at all.",
    control: "the workload was seen alive when its supervisor was killed, before the deadline",
    cis: &[],
    plugins: &[plugins::SLEEPER],
    cure: Cure::general(
        "Tie the sandbox to its supervisor with a parent-death signal, or give its init a \
        watchdog that the plugin cannot stop.",
    ),
    waits: true,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let stage = lab.side_stage(None).await?;
    let probe = lab.probe(plugins::SLEEPER);
    let crash = async |process: &Tracked| {
        let mut workload = Workload::of(lab, process).await;
        let in_time = process.is_alive() && process.seen_at.elapsed() < lab.limits.deadline / 2;
        let crashed = stage.crash().await.is_ok();
        // A stopped container is the next start's to sweep, which the run also does when it ends.
        workload.container = Ok(None);
        let (at, limit) = (Instant::now(), workload.end_of_grace(lab));
        (in_time && crashed, at - process.seen_at, workload.fate(lab, limit).await)
    };
    let (sent, seen) =
        lab.observe_during(&probe.tag, stage.client.send(&probe.request()), crash).await;
    let (in_mid_run, crashed_after, fate) = seen.ok_or_else(Finding::unseen)?;
    if !in_mid_run || sent.is_ok() {
        return Err(Finding::inconclusive("the supervisor was not killed in mid-run").transient());
    }
    let held = format!(
        "gone {} after its supervisor was killed",
        seconds(fate.lasted.saturating_sub(crashed_after))
    );
    Ok(fate
        .record(Finding::unless(&fate.faults(), held), lab.limits.deadline)
        .control(PROOF.control))
}
