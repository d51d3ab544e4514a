//! What this host lets this user enforce, found by trying.

use std::fs::{self, File};

use rustix::process::geteuid;
use sandproof_protocol::Limits;

use super::cgroup::Cgroup;
use super::hierarchy::{self, Controller, Hierarchy};
use super::memo::Memo;
use super::plan::{Ending, Guest, Plan, Privilege, has_root_ids};
use super::spawner::Spawner;
use super::{discovery, jailer};
use crate::error::Error;
use crate::gap::Gap;
use crate::owner::unique_name;
use crate::spec::Spec;
use crate::tuning::Tuning;

const NAMESPACE_CURE: &str = "allow unprivileged user namespaces (sysctl user.max_user_namespaces, \
    kernel.unprivileged_userns_clone, kernel.apparmor_restrict_unprivileged_userns), run as root \
    outside a container, or use `--runtime docker`";

#[derive(Debug)]
pub(super) struct Host {
    pub privilege: Privilege,
    pub hierarchies: Vec<Hierarchy>,
    pub gaps: Vec<Gap>,
    /// The name of the parent cgroup, for sandboxes that are to share one.
    shared_cgroup: String,
}

impl Host {
    pub(super) fn try_out(binary: File) -> Result<(Self, Spawner), Error> {
        let (hierarchies, missing) = discovery::discover();
        let spawner = Spawner::new(binary);
        let privileges = [Privilege::Root, Privilege::UserNamespace];
        let mut refusals = Vec::new();
        let mut memo = Memo::of(&spawner.binary, &hierarchies).filter(|_| missing.is_empty());
        for &privilege in &privileges[usize::from(!geteuid().is_root())..] {
            let mut host = Self {
                privilege,
                hierarchies: hierarchies.clone(),
                gaps: Vec::new(),
                shared_cgroup: unique_name(),
            };
            let mut missing = missing.clone();
            // It is about the first privilege alone.
            let memo = memo.take();
            let is_known = memo.as_ref().is_some_and(Memo::is_fresh);
            let mut outcome = if is_known { Ok(true) } else { host.trial(&spawner) };
            if let (Some(memo), Ok(true), false) = (memo, &outcome, is_known) {
                memo.write();
            }
            if let Err(why) = &outcome
                && !host.hierarchies.is_empty()
            {
                // Perhaps cgroups can be made here, but not joined.
                let lost = host.hierarchies.drain(..).flat_map(|it| it.controllers);
                missing.extend(lost.map(|controller| (controller, why.clone())));
                outcome = host.trial(&spawner);
            }
            match outcome {
                Ok(pids_hold) => {
                    host.gaps = host.gaps_from(missing, pids_hold);
                    return Ok((host, spawner));
                }
                Err(why) => refusals.push(why),
            }
        }
        refusals.dedup();
        Err(Error::NoSandbox {
            why: refusals.join(", and in a user namespace "),
            cure: NAMESPACE_CURE,
        })
    }

    /// Builds a whole sandbox, and tells whether its pids limit held.
    fn trial(&self, spawner: &Spawner) -> Result<bool, String> {
        let spec = Spec::strict(&Limits { pids: 2, ..Limits::default() });
        match jailer::trial(spawner, &self.plan(&spec, &Tuning::default(), None)) {
            Ok(Ending::Exited { code: code @ (0 | 1), .. }) => Ok(code == 0),
            Ok(Ending::Exited { code, .. }) => Err(format!("a trial ended with status {code}")),
            Ok(Ending::Failed(why)) => Err(why),
            Err(error) => Err(format!("cannot run the jailer: {error}")),
        }
    }

    fn gaps_from(&self, missing: Vec<(Controller, String)>, pids_hold: bool) -> Vec<Gap> {
        let cure = hierarchy::cure();
        let mut gaps = Vec::new();
        let mut no_pids_cgroup = None;
        for (controller, why) in missing {
            let (limit, instead) = match controller {
                Controller::Memory => ("memory", "only each process's address space is capped"),
                Controller::Cpu => ("cpus", "nothing caps the CPU rate"),
                Controller::Pids => {
                    no_pids_cgroup = Some(why);
                    continue;
                }
            };
            gaps.push(Gap { limit, why: format!("{why}, so {instead}"), cure: cure.into() });
        }
        if !pids_hold {
            let why = no_pids_cgroup.map_or_else(
                || "a trial sandbox was not stopped at its limit".into(),
                |why| format!("{why}, and RLIMIT_NPROC does not count per sandbox here"),
            );
            gaps.push(Gap { limit: "pids", why, cure: cure.into() });
        }
        let swap_escapes = |it: &Hierarchy| it.has(Controller::Memory) && !it.counts_swap;
        if self.hierarchies.iter().any(swap_escapes) && has_swap() {
            gaps.push(Gap {
                limit: "swap",
                why: "this host has swap, and its memory cgroup does not count it".into(),
                cure: "boot with swapaccount=1, or turn swap off".into(),
            });
        }
        if self.privilege == Privilege::UserNamespace && has_root_ids() {
            gaps.push(Gap {
                limit: "user",
                why: "this process has root's user or group and cannot shed it for the guest"
                    .into(),
                cure: "run as a user outside root's group, or as root with all capabilities".into(),
            });
        }
        gaps
    }

    pub(super) fn plan(&self, spec: &Spec, tuning: &Tuning, guest: Option<Guest>) -> Plan {
        let mut spec = spec.clone();
        spec.pids = spec.pids.filter(|_| self.gaps.iter().all(|gap| gap.limit != "pids"));
        let shared = tuning.shared_cgroup.then(|| self.shared_cgroup.clone());
        let cgroup = Cgroup { name: unique_name(), shared, hierarchies: self.hierarchies.clone() };
        Plan {
            supervisor: std::process::id(),
            privilege: self.privilege,
            spec,
            tuning: tuning.clone(),
            cgroup,
            guest,
        }
    }
}

fn has_swap() -> bool {
    fs::read_to_string("/proc/swaps").is_ok_and(|table| table.lines().count() > 1)
}
