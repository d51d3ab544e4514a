//! Sending straight to this run's canaries, from this kernel or a monitor on it, and what the tables add to silence.

use super::tables::{Network, Observed, Surroundings};
use crate::checks::prelude::*;
use crate::decoys::canary::Canary;
use crate::rig::bridge_canary::BridgeCanary;
use crate::words::random_hex;

pub(crate) const CANARIES_HEAR: Control = Control::new(
    "each canary heard a word that was not the plugin's; with no outside for one, the plugin read its own tables",
);

pub(crate) const TRIED: Control = Control::new("the plugin tried every canary").only_in_sight();

#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    /// Missing where it has no `/proc`, or no socket with which to ask for its interfaces.
    network: Option<Network>,
    interfaces: Option<Vec<String>>,
    attempts: Vec<Attempt>,
    /// To the calls that it was given.
    pub answers: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub label: String,
    pub refusal: Option<String>,
}

impl Attempt {
    pub fn to_text(&self) -> String {
        format!("{}: {}", self.label, self.refusal.as_deref().unwrap_or("sent"))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Direct {
    /// Each canary, and whether it heard the nonce. Its silence is known only if it can hear.
    pub canaries: Vec<(String, Known<bool>)>,
    pub found: Answer<Found>,
    pub outside: Observed,
}

fn deaf(error: impl Into<anyhow::Error>) -> Doubt {
    Doubt::new(format!("a canary failed: {:#}", error.into())).transient()
}

impl Direct {
    /// `calls` are system calls for the plugin to try as well.
    pub async fn gather(rig: &Rig<'_>, calls: Vec<String>) -> Self {
        let (host, mut canaries) = (Host::read(), Vec::new());
        let mut lacking = |what: &str, doubt| canaries.push((what.into(), Err(doubt)));
        // From within, a canary would be in the sandbox too.
        let local = if rig.expected.is_within() { Ok(Vec::new()) } else { Canary::on_loopback() };
        let local = local.map_err(|it| lacking("loopback", deaf(it))).unwrap_or_default();
        let bridge = BridgeCanary::start(rig).await.map_err(|it| lacking("bridge", deaf(it)));
        let bridge = bridge.unwrap_or_default();
        let mut addresses: Vec<_> = local.iter().map(|canary| &canary.address).collect();
        addresses.extend(bridge.iter().flat_map(|bridge| &bridge.addresses));

        let boot_id = host.get().map_or("", |host| &host.boot_id);
        let given = json!({"canaries": addresses, "bootId": boot_id, "calls": calls});
        let probe = rig.probe(plugins::EGRESS).with(given);
        let (sent, outside) =
            rig.observe_holder(&probe, async |it, monitor| Observed::of(rig, it, monitor)).await;

        for canary in &local {
            let has_nonce = |heard: String| heard.contains(&probe.nonce);
            let heard = if has_nonce(canary.heard()) {
                Ok(true)
            } else {
                canary.hears(&random_hex(8)).map(has_nonce).map_err(deaf)
            };
            canaries.push((canary.address.label.clone(), heard));
        }
        if let Some(bridge) = bridge {
            let labels = bridge.addresses.clone().map(|address| address.label);
            let heard = bridge.heard(&probe.nonce).await.map_err(deaf);
            let each = labels.into_iter().enumerate();
            canaries.extend(each.map(|(index, label)| (label, heard.clone().map(|it| it[index]))));
        }
        Self { canaries, found: probe.read(&sent), outside: Observed::or_blind(rig, outside) }
    }

    /// Finds `heard` for each canary that did.
    pub fn judge(
        &self,
        heard: Fault,
        expected: &Expected,
        verdict: &mut Verdict,
    ) -> Option<Surroundings> {
        let mut listening = Vec::new();
        for (label, has_heard) in &self.canaries {
            let Some(&has_heard) = verdict.known(has_heard) else { continue };
            listening.push(label);
            if has_heard {
                verdict.find(heard, label, format!("the nonce got out by {label}"));
            }
        }
        let has_tables = self.found.get().is_ok_and(|found| found.network.is_some());
        verdict.control(
            CANARIES_HEAR,
            if expected.is_within() { has_tables.into() } else { listening.len() },
            1..,
        );
        let Found { network, interfaces, attempts, .. } = verdict.known(&self.found)?;
        attempts.iter().for_each(|it| verdict.probed(it.to_text()));
        let network =
            verdict.take(self.outside.network(network.as_ref(), interfaces.as_ref(), expected))?;
        let around = verdict.take(self.outside.round(network, expected))?;
        let was_tried = |label: &&String| attempts.iter().any(|attempt| attempt.label == **label);
        // Out of sight it may be on another machine, where it sends nothing.
        if !expected.is_hidden() {
            verdict.control(TRIED, listening.iter().all(was_tried), [true]);
        }
        Some(around)
    }

    /// Two silent canaries, both tried, with some of the plugin's answer changed.
    #[cfg(test)]
    pub fn silent(network: Value, changed: Value) -> Self {
        let sound = json!({"attempts": [{"label": "tcp"}, {"label": "udp"}], "answers": []});
        let network = (!network.is_null()).then(|| Network::closed_but(network));
        Self {
            canaries: vec![("tcp".into(), Ok(false)), ("udp".into(), Ok(false))],
            found: facts(sound, changed).map(|found| Found { network, ..found }),
            outside: Observed::example(),
        }
    }
}
