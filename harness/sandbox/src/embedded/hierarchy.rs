//! Where this process may make cgroups.
//!
//! Always beneath its own, so that limits set on the supervisor bind its sandboxes too.

use std::path::PathBuf;

use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Controller {
    Memory,
    Cpu,
    Pids,
}

impl Controller {
    pub(super) const ALL: [Self; 3] = [Self::Memory, Self::Cpu, Self::Pids];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpu => "cpu",
            Self::Pids => "pids",
        }
    }
}

/// A cgroup in which sandboxes' cgroups are made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Hierarchy {
    pub parent: PathBuf,
    /// Whether it is cgroup v2.
    pub unified: bool,
    pub controllers: Vec<Controller>,
    pub counts_swap: bool,
}

impl Hierarchy {
    pub(super) fn has(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }
}

/// 1 or 2: the kind of cgroup that limits memory, CPU and pids on this host.
pub fn cgroup_version() -> Option<u8> {
    if own_cgroups(Controller::ALL.map(Some)).iter().any(Option::is_some) {
        Some(1)
    } else {
        own_cgroup(None).map(|_| 2)
    }
}

/// How a user without cgroups gets them.
pub(super) fn cure() -> &'static str {
    match cgroup_version() {
        Some(2) => {
            "run in a systemd login session whose user@.service has `Delegate=cpu memory pids`, in \
             a service with `Delegate=yes`, or as root; or use `--runtime docker`"
        }
        Some(_) => {
            "run as root with /sys/fs/cgroup writable, boot with \
             systemd.unified_cgroup_hierarchy=1 for cgroup v2, or use `--runtime docker`"
        }
        None => "mount cgroup2 on /sys/fs/cgroup, or use `--runtime docker`",
    }
}

/// The directory of this process's cgroup: for a v1 controller, or else in the v2 tree.
pub(super) fn own_cgroup(v1: Option<Controller>) -> Option<PathBuf> {
    let [dir] = own_cgroups([v1]);
    dir
}

/// The same for several, from one reading of the mounts.
pub(super) fn own_cgroups<const N: usize>(each: [Option<Controller>; N]) -> [Option<PathBuf>; N] {
    let tables = Process::myself().and_then(|me| Ok((me.cgroups()?.0, me.mountinfo()?.0)));
    each.map(|v1| tables.as_ref().ok().and_then(|(cgroups, mounts)| find(v1, cgroups, mounts)))
}

fn find(
    v1: Option<Controller>,
    cgroups: &[ProcessCGroup],
    mounts: &[MountInfo],
) -> Option<PathBuf> {
    let own = cgroups.iter().find(|own| match v1 {
        Some(controller) => own.controllers.iter().any(|name| name == controller.name()),
        None => own.hierarchy == 0,
    })?;
    mounts.iter().rev().find_map(|mount| {
        let wanted = match v1 {
            Some(it) => mount.fs_type == "cgroup" && mount.super_options.contains_key(it.name()),
            None => mount.fs_type == "cgroup2",
        };
        let below = std::path::Path::new(&own.pathname).strip_prefix(&mount.root).ok();
        let dir: PathBuf = mount.mount_point.join(below.filter(|_| wanted)?).components().collect();
        dir.is_dir().then_some(dir)
    })
}
