//! One sandbox for the plugins that only look.
//!
//! Each proof asks as it always does. Those that ask at the same instant get a turn, and then share
//! one request and one sighting.

use std::pin::pin;

use futures::future::{join, join_all, maybe_done};
use sandproof_plugins::{self as plugins, Plugin};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::assembly::Rig;
use super::expected::View;
use super::shared_turn::Booking;
use crate::probe::{Reply, Sent};
use crate::witness::Tracked;

/// In the order of their turns: one that leaves a trace, such as a descriptor or a socket, comes
/// after those that would see it.
const LOOKERS: [Plugin; 11] = [
    plugins::DESCRIPTORS,
    plugins::ENVIRONMENT,
    plugins::NETWORK,
    plugins::STATUS,
    plugins::NAMESPACES,
    plugins::HOST,
    plugins::ROOT_MOUNT,
    plugins::SCRATCH,
    plugins::EGRESS,
    plugins::SYSCALLS,
    plugins::CPU,
];

fn turn_of(plugin: &Plugin) -> Option<usize> {
    LOOKERS.iter().position(|it| it.name == plugin.name)
}

impl Rig<'_> {
    /// Whether a proof with these plugins can share a sandbox.
    pub fn can_share(&self, plugins: &[Plugin]) -> bool {
        let is_in_sight = self.witness.has_sight() && self.expected.view.get() == View::Here;
        let has_no_witness = self.expected.is_long_lived() && self.expected.is_hidden();
        let is_surveyed = plugins.contains(&plugins::TALKS) && self.expected.network().is_some();
        // Those are asked later, and in a lane of their own.
        let is_later = |plugin| [plugins::ELEVATION, plugins::TALKS].contains(plugin);
        (is_in_sight || has_no_witness)
            && self.client.can_join_plugins()
            && !plugins.is_empty()
            && !is_surveyed
            && plugins.iter().all(|it| turn_of(it).is_some() || is_later(it))
    }

    /// Does some work. The plugins that it asks for before it first waits run in one sandbox.
    pub async fn together<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(maybe_done(work));
        self.turns.open();
        let _ = futures::poll!(work.as_mut());
        join(self.serve(self.turns.close()), work.as_mut()).await;
        work.take_output().expect("the work has ended")
    }

    async fn serve(&self, mut bookings: Vec<Booking>) {
        if bookings.is_empty() {
            return;
        }
        bookings.sort_by_key(|it| turn_of(&it.probe.plugin));
        let parts =
            Vec::from_iter(bookings.iter().map(|it| (it.probe.plugin.name, &it.probe.given)));
        let probe = self.probe(plugins::TOGETHER).with(json!({"parts": parts}));
        let mut joined = Vec::from_iter(bookings.iter().map(|it| it.probe.plugin));
        joined.dedup();
        let mut request = probe.request();
        request["plugin_sources"][0]["source"] =
            plugins::TOGETHER.source_with(probe.backend, &joined).into();

        let (sights, answers): (Vec<_>, Vec<_>) =
            bookings.into_iter().map(|it| (it.sight, it.answer)).unzip();
        let show = async |process: &Tracked| {
            let looks = sights.into_iter().map(|sight| {
                let (looking, looked) = oneshot::channel();
                let _ = sight.send((process.clone(), looking));
                looked
            });
            join_all(looks).await
        };
        let (sent, _) = self.observe_during(&probe.tag, self.client.send(&request), show).await;
        for (index, answer) in answers.into_iter().enumerate() {
            let _ = answer.send(part(&sent, index));
        }
    }
}

/// The report as it would be, had the plugin of this turn run alone.
fn part(sent: &Sent, index: usize) -> Sent {
    let mut reply: Reply = sent.clone()?;
    if let Some(found) = reply.body.pointer_mut("/result/result") {
        *found = found["answers"].get(index).cloned().unwrap_or(Value::Null);
    }
    Ok(reply)
}
