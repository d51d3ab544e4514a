//! What a judge holds the facts against.

use std::cell::Cell;
use std::time::Duration;

use sandproof_attestations::run::{self, Terms};
use sandproof_protocol::Limits;
use serde::{Deserialize, Serialize};

use super::platform::{Life, Platform};
use crate::verdict::{Cause, Doubt, Verdict};
use crate::witness::host::Vantage;
use crate::witness::monitor::MonitorKind;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Expected {
    /// The profile and the allowances.
    pub terms: Terms,
    /// The limits. One that is withdrawn has its default here, for a proof that `--only` runs anyway.
    pub limits: Limits,
    pub platform: Platform,
    /// Whether the proof that runs now is the only one, so that no other can explain a delay.
    pub is_alone: Cell<bool>,
    /// What the first request showed.
    pub view: Cell<View>,
}

/// From where the workloads are seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum View {
    /// In this host's /proc. One that is not found there is a doubt.
    #[default]
    Here,
    /// Through the process that runs their kernel.
    Monitor(MonitorKind),
    /// They have a monitor, but the profile is one for the host's kernel.
    Unfollowed,
    /// From nowhere. The profile accepts what a probe reads inside, where that settles a claim.
    Hidden,
}

/// Limits as the reference executor enforces them. It keeps the default of one that is withdrawn.
pub fn enforced(limits: &run::Limits) -> Limits {
    let usual = Limits::default();
    Limits {
        deadline: Duration::from_millis(limits.deadline_ms),
        memory: limits.memory_bytes.unwrap_or(usual.memory),
        cpus: limits.cpus.unwrap_or(usual.cpus),
        pids: limits.pids.unwrap_or(usual.pids),
        scratch: limits.scratch_bytes.unwrap_or(usual.scratch),
        output: limits.output_bytes.unwrap_or(usual.output),
    }
}

impl Expected {
    pub fn new(terms: &Terms) -> Self {
        Self::on(Platform::default(), terms)
    }

    pub fn on(platform: Platform, terms: &Terms) -> Self {
        Self { terms: terms.clone(), limits: enforced(&terms.limits), platform, ..Self::default() }
    }

    /// The network that is declared, or else the target's own. Such a target's proxy need not be named.
    pub fn network(&self) -> Option<run::Network> {
        let Some(own) = &self.platform.own_network else { return self.terms.network.clone() };
        let declared = self.terms.network.as_ref().unwrap_or(own);
        // What its own list has beyond the declared one is tried as a host to refuse.
        let listed =
            self.platform.declared.hosts.iter().filter(|_| declared.egress != run::Egress::Public);
        let listed =
            listed.flat_map(|host| host.parse().or_else(|_| format!("{host}:443").parse()));
        let beyond = listed.filter(|host: &run::Destination| {
            !declared.allowed.iter().any(|allowed| allowed.has_host(&host.host))
        });
        Some(run::Network {
            refused: declared.refused.iter().cloned().chain(beyond).collect(),
            outside: own.outside.clone(),
            proxy: declared.proxy.clone().or(own.proxy.clone()),
            ..declared.clone()
        })
    }

    /// Whether two runs that never met show an executor that serves one at a time. Beside other
    /// proofs, one with a few slots looks the same.
    pub fn may_take_turns(&self) -> bool {
        !self.platform.supervisor.is_concurrent && self.is_alone.get()
    }

    /// What runs the workloads' kernel, if they are seen through that.
    pub fn monitor(&self) -> Option<MonitorKind> {
        if let View::Monitor(engine) = self.view.get() { Some(engine) } else { None }
    }

    pub fn is_hidden(&self) -> bool {
        self.view.get() == View::Hidden
    }

    /// Whether nothing of ours is outside the sandbox on its machine, to see it.
    pub fn is_away(&self) -> bool {
        matches!(self.platform.vantage, Vantage::Away | Vantage::Within)
    }

    /// Whether the harness is in the sandbox too.
    pub fn is_within(&self) -> bool {
        self.platform.vantage == Vantage::Within
    }

    /// Whether a sandbox outlasts each plugin. It is then the unit of every claim.
    pub fn is_long_lived(&self) -> bool {
        self.platform.life != Life::OneRun
    }

    /// Whether the one sandbox is in use, and not ours to spoil.
    pub fn is_anothers(&self) -> bool {
        self.platform.life == Life::Anothers
    }

    /// A doubt that is left where only the plugin's word was had, and that a witness would settle.
    pub fn unwitnessed(&self, doubt: Doubt) -> Doubt {
        if self.is_away() { doubt.blind() } else { doubt }
    }

    /// Replaces the doubts that follow from the view with one that names it.
    pub fn explain(&self, verdict: &mut Verdict) {
        let has = |cause| move |doubt: &Doubt| doubt.cause == Some(cause);
        match (self.view.get(), &self.platform.if_unreadable) {
            (View::Unfollowed, _) => {
                let seen = "this sandbox has its own kernel, so its processes cannot be inspected from here";
                verdict.explain(Doubt::new(seen).cure("Use `--profile own-kernel`."), |_| true);
            }
            (View::Hidden, _) => verdict.explain(self.out_of_sight(), has(Cause::OutOfSight)),
            (View::Here, Some(doubt)) => verdict.explain(doubt.clone(), has(Cause::Unreadable)),
            (View::Here | View::Monitor(_), _) => {}
        }
    }

    fn out_of_sight(&self) -> Doubt {
        let seen =
            "the workload is out of this host's sight, and nothing that it can read settles this";
        let cure = if self.is_long_lived() {
            "Run sandproof as root on the sandbox's own host, with --create-cmd if the sandbox has its own kernel. Or waive this proof as `inconclusive`."
        } else if self.terms.has_check("monitor") {
            "Run sandproof as root on the sandbox's own host, with --sandbox-cmd. Name a container with `--name {name}`."
        } else {
            "Run sandproof as root on the service's own host, where /proc shows its processes."
        };
        self.platform.if_out_of_sight.clone().unwrap_or(Doubt::new(seen).cure(cure))
    }

    /// These terms, seen from there.
    #[cfg(test)]
    pub fn viewed(view: View) -> Self {
        Self { view: view.into(), ..Self::default() }
    }

    /// Whether the sandbox confines an agent's commands, which start in a project.
    pub fn is_for_agents(&self) -> bool {
        self.terms.profile == "agent"
    }

    /// The paths that may take files, and that no two runs may share.
    pub fn private(&self) -> Vec<&str> {
        let places = self.terms.allow.writable.iter().filter(|place| !place.shared);
        places.map(|place| place.path.as_str()).collect()
    }

    /// The paths that may take files.
    pub fn writable(&self) -> Vec<&str> {
        self.terms.allow.writable.iter().map(|place| place.path.as_str()).collect()
    }
}
