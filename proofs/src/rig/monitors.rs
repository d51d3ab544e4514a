//! Finding the monitor of one evaluation.
//!
//! The plugin says its tag aloud, whoever reads its stdout notes which sandbox said it, and the
//! witness finds what that sandbox's launch started.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::{Either, join, select};
use serde_json::json;

use super::assembly::Rig;
use super::expected::View;
use crate::probe::{Probe, Sent};
use crate::witness::monitor::{Launch, Monitor};
use crate::witness::neighbours::Moment;
use crate::witness::{Seen, Tracked};

const PAUSE: Duration = Duration::from_millis(10);

impl Rig<'_> {
    /// Waits for a plugin to say this aloud. Gives its sandbox's name, and the time.
    pub async fn hears(&self, word: &str) -> (String, Instant) {
        loop {
            if let Ok(name) = std::fs::read_link(self.decoys.said(word)) {
                return (name.display().to_string(), Instant::now());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Waits for a plugin to say a word that starts so, and gives the rest of it.
    pub async fn hears_after(&self, start: String) -> String {
        loop {
            if let Some(rest) = self.decoys.said_after(&start) {
                return rest;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// The monitor of the sandbox of this name, which was asked for at that moment.
    pub async fn monitor_of(&self, name: String, asked: Moment) -> Seen<Monitor> {
        let mark = sandproof_sandbox::launch_mark(&name);
        // A sandbox that the harness did not launch may have been started ahead. It is named by the id
        // in its cgroups' names, and by its container's.
        let mut launch = match name.split_once(' ').filter(|_| !self.is_on_host()) {
            Some((pod, container)) => Launch {
                asked: Moment(0),
                mark,
                words: vec![container.into()],
                pod: Some(pod.into()),
            },
            // A long-lived one is named by its id and by its name, and is older than the request.
            None if let Some((id, name)) = name.split_once(' ') => Launch {
                asked: self.sandbox_asked_for(),
                mark: sandproof_sandbox::launch_mark(name),
                words: vec![id.into(), name.into()],
                pod: None,
            },
            None => Launch { asked, mark, words: vec![name], pod: None },
        };
        let mut found = launch.monitor();
        // Docker's daemon starts the container, and knows it by its id.
        if let (Seen::Is(None), Some(engine)) = (&found, self.engine())
            && let Ok(Some(container)) = engine.container(&launch.words[0]).await
        {
            launch.words.push(container.id);
            found = launch.monitor();
        }
        found.and_then(|monitor| monitor.map_or(Seen::Missed, Seen::Is))
    }

    /// As `observe`, for a plugin on a kernel of its own.
    pub async fn observe_monitor<T>(
        &self,
        probe: &Probe,
        look: impl AsyncFnOnce(&Monitor) -> T,
    ) -> (Sent, Seen<T>) {
        let (asked, probe) = (Moment::now(), probe.clone().with(json!({"aloud": true})));
        let examine = async |name| match self.monitor_of(name, asked).await {
            Seen::Is(monitor) => Seen::Is(look(&monitor).await),
            Seen::Missed => Seen::Missed,
            Seen::OutOfSight(why) => Seen::OutOfSight(why),
        };
        let began = Instant::now();
        match select(pin!(self.hears(&probe.tag)), pin!(self.client.run(&probe))).await {
            Either::Left(((name, _), reply)) => {
                self.witness.note_start(began);
                join(reply, examine(name)).await
            }
            Either::Right((sent, _)) => (sent, Seen::Missed),
        }
    }

    /// Looks at a plugin's monitor under any profile. `None` if the plugin is a process of the host.
    pub async fn observe_kernel<T>(
        &self,
        probe: &Probe,
        look: impl FnOnce(&Monitor) -> T,
    ) -> (Sent, Seen<Option<T>>) {
        match self.expected.view.get() {
            View::Here | View::Hidden => self.observe(probe, async |_| None).await,
            View::Monitor(_) | View::Unfollowed => {
                self.observe_monitor(probe, async |it| Some(look(it))).await
            }
        }
    }

    /// Looks at the host process whose limits and life are the plugin's: its own, or its kernel's.
    pub async fn observe_holder<T>(
        &self,
        probe: &Probe,
        look: impl AsyncFnOnce(&Tracked, Option<&Monitor>) -> T,
    ) -> (Sent, Seen<T>) {
        match self.expected.monitor() {
            Some(_) => {
                self.observe_monitor(probe, async |it| look(&it.kernel, Some(it)).await).await
            }
            None => self.observe(probe, async |process| look(process, None).await).await,
        }
    }
}
