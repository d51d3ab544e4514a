//! Ways to the target's sandboxes that differ in their deadline or their project.

use std::time::Duration;

use sandproof_plugins::Plugin;
use sandproof_protocol::Limits;
use serde_json::{Value, json};

use super::assembly::Rig;
use super::parts::{Change, Launched, SEARCH_DEADLINE};
use crate::decoys::ProjectKind;
use crate::probe::{Answer, Client, Found, Probe, Way};
use crate::verdict::{Doubt, Known};

pub(crate) struct Lane {
    pub client: Client,
    deadline: Duration,
}

impl Lane {
    pub async fn ask<T: Found>(&self, rig: &Rig<'_>, plugin: Plugin, given: Value) -> Answer<T> {
        let probe = self.probe(rig, plugin).with(given);
        probe.read(&self.client.run(&probe).await)
    }

    pub fn probe(&self, rig: &Rig<'_>, plugin: Plugin) -> Probe {
        let probe = rig.probe(plugin);
        if self.deadline > rig.deadline() {
            probe.with(json!({"budgetMs": self.deadline.mul_f64(0.8).as_millis()}))
        } else {
            probe
        }
    }
}

impl Rig<'_> {
    pub fn usual_lane(&self) -> Lane {
        Lane { client: self.client.clone(), deadline: self.deadline() }
    }

    /// Sandboxes that live long enough for a walk of all their files, where the clock is ours.
    pub fn unhurried_lane(&self) -> Option<Lane> {
        self.lane_to(self.parts.unhurried.clone()?).ok()
    }

    /// The same, with another kind of project. It lasts as long as the executor that comes with it.
    pub async fn lane_with(&self, project: ProjectKind) -> Known<(Lane, Launched)> {
        let (_, launched) = self.launch(Change { project, ..Change::default() }).await?;
        Ok((self.lane_to(Way::Executor(launched.unhurried.clone()))?, launched))
    }

    fn lane_to(&self, way: Way) -> Known<Lane> {
        let deadline = SEARCH_DEADLINE.max(self.deadline());
        let client = self.client_for(way, &Limits { deadline, ..self.expected.limits });
        Ok(Lane { client: client.map_err(|error| Doubt::new(format!("{error:#}")))?, deadline })
    }
}
