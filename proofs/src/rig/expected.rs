//! What a judge holds the facts against.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use sandproof_attestations::run::{self, Terms};
use sandproof_kubernetes::{Fittings, Greeting};
use sandproof_protocol::Limits;
use serde::{Deserialize, Serialize};

use crate::verdict::{Doubt, Verdict};
use crate::witness::monitor::Engine;

#[derive(Clone, Default)]
pub(crate) struct Expected {
    /// The profile and the allowances.
    pub terms: Terms,
    /// The limits. One that is withdrawn has its default here, for a proof that `--only` runs anyway.
    pub limits: Limits,
    pub habits: Habits,
    /// Whether the proof that runs now is the only one, so that no other can explain a delay.
    pub is_alone: Cell<bool>,
    /// What the first request showed.
    pub view: Cell<View>,
    pub pod: Option<InPod>,
}

/// What is known of a workload that a kubelet starts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InPod {
    pub fittings: Fittings,
    /// What two copies of it, on one node at one time, said of themselves.
    pub copies: [Greeting; 2],
    /// Whether the proofs run on that node, in a witness pod.
    pub is_witnessed: bool,
}

/// From where the workloads are seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum View {
    /// In this host's /proc. One that is not found there is a doubt.
    #[default]
    Here,
    /// Through the process that runs their kernel.
    Monitor(Engine),
    /// They have a monitor, but the profile is one for the host's kernel.
    Unfollowed,
    /// From nowhere. The profile accepts what a probe reads inside, where that settles a claim.
    Hidden,
}

/// What is known of the executor's ways. The default knows nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Habits {
    /// It gives the protocol's own reasons and shapes, where another may word things differently.
    pub speaks_exactly: bool,
    /// It serves all requests at once, where another may serve them in turn.
    pub is_concurrent: bool,
    /// It reports a timeout only after all that it does to stop the sandbox.
    pub stops_before_it_answers: bool,
    /// The clock is sandproof's, which stops a sandbox whose request is dropped just as at the deadline.
    pub stops_when_dropped: bool,
    /// Its guest also ends by itself, half-way through the grace.
    pub has_watchdog: bool,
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
        Self { terms: terms.clone(), limits: enforced(&terms.limits), ..Self::default() }
    }

    /// Whether two runs that never met show an executor that serves one at a time. Beside other
    /// proofs, one with a few slots looks the same.
    pub fn may_take_turns(&self) -> bool {
        !self.habits.is_concurrent && self.is_alone.get()
    }

    /// What runs the workloads' kernel, if they are seen through that.
    pub fn monitor(&self) -> Option<Engine> {
        if let View::Monitor(engine) = self.view.get() { Some(engine) } else { None }
    }

    pub fn is_hidden(&self) -> bool {
        self.view.get() == View::Hidden
    }

    /// Whether the workload is on a node, and nothing of ours is there to see it.
    pub fn is_away(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| !pod.is_witnessed)
    }

    /// A doubt that is left where only the plugin's word was had, and that a witness pod would settle.
    pub fn unwitnessed(&self, doubt: Doubt) -> Doubt {
        if self.is_away() { doubt.blind() } else { doubt }
    }

    pub fn fittings(&self) -> Option<&Fittings> {
        self.pod.as_ref().map(|pod| &pod.fittings)
    }

    /// Whether the kubelet made what is mounted there for this pod alone.
    pub fn is_pods_own(&self, point: &Path) -> bool {
        self.fittings().is_some_and(|it| it.own_mounts.iter().any(|own| own == point))
    }

    /// Replaces the doubts that follow from the view with one that names it.
    pub fn explain(&self, verdict: &mut Verdict) {
        match self.view.get() {
            View::Unfollowed => {
                let seen = "this sandbox has its own kernel, so its processes cannot be inspected from here";
                verdict.explain(Doubt::new(seen).cure("Use `--profile own-kernel`."), |_| true);
            }
            View::Hidden if self.is_away() => {
                let doubt = Doubt::new("only a witness pod on the workload's node can see this");
                let cure = "Give --witness-namespace NAME, where a pod may have hostPID.";
                verdict.explain(doubt.cure(cure), |doubt| doubt.is_blind);
            }
            View::Hidden if self.pod.is_some() => {
                let doubt = Doubt::new(
                    "the witness pod finds neither the workload nor what runs its kernel",
                );
                verdict.explain(
                    doubt.cure("Use gVisor, or a virtual machine on QEMU or Firecracker."),
                    |doubt| doubt.is_blind,
                );
            }
            View::Hidden => {
                let seen = "the workload is out of this host's sight, and nothing that it can read settles this";
                let cure = match self.terms.has_check("monitor") {
                    true => {
                        "Run sandproof as root on the sandbox's own host, with --sandbox-cmd. Name a container with `--name {name}`."
                    }
                    false => {
                        "Run sandproof as root on the service's own host, where /proc shows its processes."
                    }
                };
                verdict.explain(Doubt::new(seen).cure(cure), |doubt| doubt.is_blind);
            }
            View::Here if self.pod.is_some() => {
                let seen = "the witness pod cannot read all of a workload that has a capability or a user namespace";
                verdict.explain(
                    Doubt::new(seen).cure("Set `securityContext.capabilities.drop: [ALL]`."),
                    |it| it.seen.starts_with("cannot read /proc/") && it.seen.contains("denied"),
                );
            }
            View::Here | View::Monitor(_) => {}
        }
    }

    /// These terms, seen from there.
    #[cfg(test)]
    pub fn viewed(view: View) -> Self {
        Self { view: view.into(), ..Self::default() }
    }

    /// These terms, for a pod with a witness.
    #[cfg(test)]
    pub fn of_pod(fittings: Fittings) -> Self {
        let copy = serde_json::json!({"version": "", "ids": [1, 1], "namespaces": ["pid:[7]", "ipc:[7]", "uts:[7]", "mnt:[7]"]});
        let copies = serde_json::from_value(serde_json::json!([copy, copy])).unwrap();
        Self { pod: Some(InPod { fittings, copies, is_witnessed: true }), ..Self::default() }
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
