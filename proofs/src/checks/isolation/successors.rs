//! Looking for a long-lived sandbox's nonce from another: while it is there, and after its destroy.

use std::time::Instant;

use sandproof_sandbox::Container;

use super::nonces::{self, Found};
use super::reuse::{Fate, PAUSE, REMOVAL_TIME, is_kept, older_holder};
use crate::checks::files::search::Spot;
use crate::checks::prelude::*;
use crate::probe::{Probe, Roster};
use crate::witness::namespace_holders::Holder;

/// `first` has left its nonce in these places of the spare, which has these holders. Gives what the main sandbox
/// finds, what becomes of the spare, and what `later` finds in the next one.
pub(crate) async fn gather(
    rig: &Rig<'_>,
    roster: &Roster,
    (first, places): (&Probe, &[Spot]),
    later: &Probe,
    holders: &Seen<Vec<Holder>>,
    container: Option<Container>,
) -> (Answer<Found>, Known<Fate>, Answer<Found>) {
    let visitor = nonces::probe(rig).with(json!({"others": [nonces::other(first, places)]}));
    let visited = visitor.read(&rig.client.run(&visitor).await);
    roster.destroy_spare().await;
    let began = Instant::now();
    let later = later.read(&rig.client.run(later).await);

    // A pool that was filled before the run may hand it out again, but not next.
    let old_and_left = async || {
        let holder = older_holder(holders.get()?, rig.ledger.began_since_boot);
        let older = container.as_ref().filter(|container| !rig.ledger.is_new(container));
        let is_there = is_kept(rig, older).await;
        Known::Ok(holder.or(is_there.then(|| "its container".into())))
    };
    while matches!(old_and_left().await, Ok(Some(_))) && began.elapsed() < REMOVAL_TIME {
        tokio::time::sleep(PAUSE).await;
    }
    let gone = if rig.expected.view.get() == View::Here { Fate::Gone } else { Fate::Unseen };
    (visited, old_and_left().await.map(|left| left.map_or(gone, |what| Fate::Kept(what, 1))), later)
}
