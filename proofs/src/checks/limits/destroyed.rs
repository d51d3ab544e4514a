//! What is left of a workload after its long-lived sandbox is destroyed.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use sandproof_protocol::GRACE;
use sandproof_sandbox::long_lived::DESTROY_WITHIN;
use tokio::sync::oneshot;

use crate::checks::prelude::*;
use crate::probe::Roster;
use crate::rig::survivors::{Fate, Workload};

/// Longer than the slowest destroy and its grace, so that no process ends by itself before it is counted.
const LIFE: Duration = DESTROY_WITHIN.saturating_mul(2);

/// How long the plugin may take to be seen.
const SEEN_WITHIN: Duration = Duration::from_secs(20);

pub(crate) async fn gather(rig: &Rig<'_>, roster: &Roster) -> Known<Fate> {
    let missed = || Seen::<Fate>::Missed.get().cloned();
    if rig.expected.is_hidden() {
        return missed();
    }
    let _turn = roster.take_spare().await;
    let given = json!({"children": 2, "isIdle": true, "lifeMs": LIFE.as_millis()});
    let probe = || rig.probe(plugins::BUSY_LOOP).with(given.clone());

    // A provider may wait with a destroy until no command runs. So first the command ends, and its children stay.
    let leaving = probe().with(json!({"leaves": true})).at(Seat::Spare);
    let (_, left) =
        rig.observe_holder(&leaving, async |process, _| Workload::of(rig, process).await).await;
    if let Seen::Is(workload) = left
        && workload.is_alive()
    {
        roster.destroy_spare().await;
        return Ok(workload.fate(rig, Instant::now() + GRACE).await);
    }

    // The last proof may have been the end of the spare.
    roster.ready_spare().await;
    let probe = probe().at(Seat::Doomed(LIFE));
    let (tell, told) = oneshot::channel();
    let look =
        async |process: &Tracked, _: Option<&_>| drop(tell.send(Workload::of(rig, process).await));
    let follow = async {
        let workload = tokio::time::timeout(SEEN_WITHIN, told).await.ok().and_then(Result::ok);
        let was_alive = workload.as_ref().is_some_and(Workload::is_alive);
        // Also if it was missed, as its detached children are in there.
        roster.destroy_spare().await;
        Some(workload.filter(|_| was_alive)?.fate(rig, Instant::now() + GRACE).await)
    };
    // The command stays open until the count is made: closing it might end the workload in the destroy's place.
    match select(pin!(rig.observe_holder(&probe, look)), pin!(follow)).await {
        Either::Left(((sent, _), follow)) => match (follow.await, sent) {
            (Some(fate), _) => Ok(fate),
            (None, sent) => Err(sent.get()?.unfinished()),
        },
        Either::Right((fate, _)) => fate.map_or_else(missed, Ok),
    }
}
