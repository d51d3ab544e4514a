//! A workload on a kernel of its own, seen through the host processes that its launch started.
//!
//! One of them runs that kernel. Its cgroups, its ids and its death are the workload's.

use std::path::Path;

use procfs::process::{FDTarget, LimitValue, Limits, Process};
use serde::{Deserialize, Serialize};

use super::neighbours::{Moment, Neighbour, everyone};
use super::process::{Tracked, parsed};
use super::seen::Seen;

/// What runs the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MonitorKind {
    #[serde(rename = "gvisor")]
    Gvisor,
    /// QEMU, Firecracker, or anything else that holds a KVM machine.
    #[serde(rename = "vm")]
    VirtualMachine,
}

/// How the processes of one launch are known.
pub(crate) struct Launch {
    /// When it was asked for. No older process is part of it.
    pub asked: Moment,
    /// What they inherit as their limit on file locks.
    pub mark: u64,
    /// The sandbox's name and its container's id, which a daemon puts on their command lines.
    pub words: Vec<String>,
    /// The id of its pod, which is in the names of their cgroups.
    pub pod: Option<String>,
}

/// One process of a launch.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub pid: i32,
    pub program: String,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Monitor {
    pub engine: MonitorKind,
    pub kernel: Tracked,
    pub runner: Member,
    /// The rest of the launch, less what the kernel's process started itself.
    pub helpers: Vec<Member>,
}

impl Member {
    fn read(process: &Neighbour) -> Self {
        let words = Process::new(process.pid).and_then(|it| it.cmdline()).unwrap_or_default();
        let (first, arguments) = words.split_first().unwrap_or((&process.name, &[]));
        let program = Path::new(first).file_name().unwrap_or_default().display().to_string();
        Self { pid: process.pid, program, arguments: arguments.into() }
    }

    /// A released binary is named `firecracker-vVERSION-ARCH`.
    pub fn is_firecracker(&self) -> bool {
        self.program == "firecracker" || self.program.starts_with("firecracker-v")
    }

    pub fn is_qemu(&self) -> bool {
        let file = std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        let file = file.file_name().unwrap_or_default().to_string_lossy();
        [&*self.program, &file].iter().any(|it| it.starts_with("qemu-system") || *it == "qemu-kvm")
    }

    fn engine(&self) -> Option<MonitorKind> {
        let holds_a_machine = || {
            let open = Process::new(self.pid).and_then(|it| it.fd()).into_iter().flatten();
            open.flatten().any(|it| it.target == FDTarget::AnonInode("kvm-vm".into()))
        };
        match self.program.as_str() {
            "runsc-sandbox" => Some(MonitorKind::Gvisor),
            _ => (self.is_qemu() || self.is_firecracker() || holds_a_machine())
                .then_some(MonitorKind::VirtualMachine),
        }
    }
}

/// Whether a text has this word, and not only a longer one that begins with it.
fn mentions(text: &str, word: &str) -> bool {
    text.split(word).skip(1).any(|rest| !rest.starts_with(char::is_alphanumeric))
}

impl Launch {
    fn has(&self, member: &Member, cgroups: &str) -> bool {
        if let Some(pod) = &self.pod {
            // Each of its containers has a file server, and systemd writes a hyphen as an underscore.
            let is_anothers = member.program == "runsc-gofer" && !self.is_named_by(member);
            return cgroups.replace('_', "-").contains(pod) && !is_anothers;
        }
        let has_mark = matches!(
            parsed(member.pid, "limits"),
            Seen::Is(Limits { max_file_locks: locks, .. })
                if matches!(locks.soft_limit, LimitValue::Value(it) if it == self.mark)
        );
        has_mark || self.is_named_by(member)
    }

    fn is_named_by(&self, member: &Member) -> bool {
        member.arguments.iter().any(|it| self.words.iter().any(|word| mentions(it, word)))
    }

    /// Its monitor. `None` if nothing that it started on this host runs a kernel.
    pub fn monitor(&self) -> Seen<Option<Monitor>> {
        everyone().and_then(|mut all| {
            all.retain(|_, process| process.started >= self.asked);
            let mut members = Vec::from_iter(all.values().map(Member::read));
            let is_below = |member: &Member, tops: &[i32]| {
                let line = std::iter::successors(all.get(&member.pid), |it| all.get(&it.parent));
                line.take(all.len()).skip(1).any(|above| tops.contains(&above.pid))
            };
            let known = Vec::from_iter(
                members.iter().filter(|it| self.has(it, &all[&it.pid].cgroups)).map(|it| it.pid),
            );
            members
                .retain(|it| known.contains(&it.pid) || self.pod.is_none() && is_below(it, &known));
            let kernels =
                Vec::from_iter(members.iter().filter_map(|it| Some((it.pid, it.engine()?))));
            let tops = Vec::from_iter(kernels.iter().map(|(pid, _)| *pid));
            members.retain(|it| !is_below(it, &tops));
            let (runners, helpers): (Vec<_>, _) =
                members.into_iter().partition(|it| tops.contains(&it.pid));
            let runner = match &runners[..] {
                [] => return Seen::Is(None),
                [runner] => runner.clone(),
                _ => return Seen::OutOfSight("its launch started more than one kernel".into()),
            };
            let engine = kernels.iter().find(|(pid, _)| *pid == runner.pid).map(|(_, it)| *it);
            // Its pid must not have passed to another process since the list was made.
            let is_same = |it: &Tracked| {
                Neighbour::read(it.pid).is_some_and(|now| now.started == all[&it.pid].started)
            };
            match Tracked::untagged(runner.pid).filter(is_same).zip(engine) {
                Some((kernel, engine)) => {
                    Seen::Is(Some(Monitor { engine, kernel, runner, helpers }))
                }
                None => Seen::Missed,
            }
        })
    }
}

#[test]
fn a_name_is_not_mentioned_by_a_longer_one() {
    assert!(mentions("box-1", "box-1") && mentions("--bundle=/run/box-1/root", "box-1"));
    assert!(!mentions("box-12", "box-1") && !mentions("box", "box-1"));
}
