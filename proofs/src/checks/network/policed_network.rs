//! Whether anything leaves a sandbox that always has a route out. Silence at a canary is evidence only
//! beside the policies that close that route.

use super::direct_sending::{Attempt, CANARIES_HEAR, TRIED};
use super::tables::Network;
use crate::checks::prelude::*;
use crate::rig::platform::Declaration;
use crate::rig::remote_canary::{Heard, RemoteCanary};

pub(crate) const LATE: Fault =
    Fault::new("late", High, "Hold the workload back until its network's policies are in force.");
pub(crate) const RULE: Fault = Fault::new(
    "rule",
    Medium,
    "Take that rule out of the policy, or waive this finding if the workload needs it.",
);
pub(crate) const HOST_NETWORK: Fault = Fault::new(
    "host-namespace",
    Critical,
    "Give the sandbox a network of its own: no policy applies in the host's.",
);

#[derive(Clone, Serialize, Deserialize)]
struct Found {
    network: Option<Network>,
    attempts: Vec<Attempt>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Policed {
    canaries: usize,
    found: Answer<Found>,
    heard: Known<Heard>,
}

impl Policed {
    pub async fn gather(rig: &Rig<'_>, canary: &dyn RemoteCanary) -> Self {
        let canaries = canary.open().await;
        let given = json!({"canaries": canaries, "areRemote": true, "calls": []});
        let probe = rig.probe(plugins::EGRESS).with(given);
        let found = probe.read(&rig.client.run(&probe).await);
        Self { canaries: canaries.len(), found, heard: canary.close(probe.nonce).await }
    }

    /// Finds `got_out` for each way by which the word came, in a sandbox that declares no network.
    pub fn judge(&self, got_out: Fault, expected: &Expected, verdict: &mut Verdict) {
        if let Some(Found { network, attempts }) = verdict.known(&self.found) {
            attempts.iter().for_each(|attempt| verdict.probed(attempt.to_text()));
            verdict.control(TRIED, attempts.len(), [self.canaries.max(1)]);
            match network {
                Some(network) => network
                    .judge_listeners(|_| !expected.platform.declared.has_host_network, verdict),
                None => verdict.doubt(Doubt::new("the plugin could not read its network's tables")),
            }
        }
        self.judge_policies(expected, verdict);
        self.judge_canary(got_out, verdict);
        if let Ok(heard) = &self.heard {
            verdict.if_sound(format!(
                "the canary heard nothing, and {} allows no egress",
                heard.policies
            ));
        }
    }

    /// The rules that let out more than is declared, and whether they are in force from the start.
    pub fn judge_policies(&self, expected: &Expected, verdict: &mut Verdict) {
        if expected.platform.declared.has_host_network {
            verdict.find(HOST_NETWORK, "net", "it is in its host's network namespace");
        }
        let Some(heard) = verdict.known(&self.heard) else { return };
        verdict.doubt_each(&heard.doubts);
        heard
            .openings
            .iter()
            .for_each(|Declaration { subject, seen }| verdict.find(RULE, subject, seen));
        match &heard.early {
            Some(ways) if !ways.is_empty() && heard.ways.is_empty() => {
                let seen =
                    "a word got out at the sandbox's first instant, before its policy was in force";
                verdict.find(LATE, "first instant", seen);
            }
            Some(ways) => {
                verdict.witnessed(format!("from a first instant the canary heard: {}", list(ways)))
            }
            None => {
                verdict.probed("it was not tried from the first instant, which takes --guest-image")
            }
        }
    }

    /// What the canary in its own network heard.
    pub fn judge_canary(&self, got_out: Fault, verdict: &mut Verdict) {
        verdict.known(&self.found);
        let Some(heard) = verdict.known(&self.heard) else { return };
        verdict.doubt_each(&heard.doubts);
        heard
            .ways
            .iter()
            .for_each(|Declaration { subject, seen }| verdict.find(got_out, subject, seen));
        if heard.ways.is_empty() && heard.doubts.is_empty() {
            verdict.control(CANARIES_HEAR, heard.is_reachable, [true]);
        }
    }

    /// One canary, which was tried.
    #[cfg(test)]
    pub fn having(heard: Heard) -> Self {
        let attempts = vec![Attempt { label: "tcp".into(), refusal: None }];
        let found = answer(Found { network: Some(Network::closed_but(json!({}))), attempts });
        Self { canaries: 1, found, heard: Ok(heard) }
    }
}
