//! Where this process may make cgroups.
//!
//! Always beneath its own, so that limits set on the supervisor bind its sandboxes too.

use std::fs;
use std::path::PathBuf;

use procfs::process::Process;
use sandproof_protocol::Limits;
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::delegation;
use crate::{Spec, unique_name};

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
    if Controller::ALL.iter().any(|&controller| own_cgroup(Some(controller)).is_some()) {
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
    let me = Process::myself().ok()?;
    let own = me.cgroups().ok()?.into_iter().find(|own| match v1 {
        Some(controller) => own.controllers.iter().any(|name| name == controller.name()),
        None => own.hierarchy == 0,
    })?;
    me.mountinfo().ok()?.into_iter().rev().find_map(|mount| {
        let wanted = match v1 {
            Some(it) => mount.fs_type == "cgroup" && mount.super_options.contains_key(it.name()),
            None => mount.fs_type == "cgroup2",
        };
        let below = std::path::Path::new(&own.pathname).strip_prefix(&mount.root).ok();
        let dir: PathBuf = mount.mount_point.join(below.filter(|_| wanted)?).components().collect();
        dir.is_dir().then_some(dir)
    })
}

/// The hierarchies that work, and why each other controller does not.
pub(super) fn discover() -> (Vec<Hierarchy>, Vec<(Controller, String)>) {
    let v1 = Controller::ALL.map(|controller| own_cgroup(Some(controller)));
    let unified = v1.iter().all(Option::is_none);
    let v2 = if unified { delegation::obtain() } else { Err("it is not mounted".into()) };

    let (mut hierarchies, mut missing) = (Vec::<Hierarchy>::new(), Vec::new());
    for (controller, v1) in Controller::ALL.into_iter().zip(v1) {
        let parent = v1.map_or_else(|| v2.clone(), Ok);
        match parent.and_then(|parent| try_out(parent, unified, controller)) {
            Ok(new) => match hierarchies.iter_mut().find(|it| it.parent == new.parent) {
                Some(shared) => shared.controllers.push(controller),
                None => hierarchies.push(new),
            },
            Err(why) => {
                missing.push((controller, format!("no {} cgroup: {why}", controller.name())))
            }
        }
    }
    (hierarchies, missing)
}

/// Makes a cgroup with this controller's limit, and removes it again.
fn try_out(parent: PathBuf, unified: bool, controller: Controller) -> Result<Hierarchy, String> {
    if unified && !delegation::lists(&parent.join("cgroup.subtree_control"), controller) {
        return Err(format!("the controller is not delegated to {}", parent.display()));
    }
    let name = unique_name();
    let swap_limit = if unified { "memory.swap.max" } else { "memory.memsw.limit_in_bytes" };
    let swap_limit = parent.join(&name).join(swap_limit);
    let hierarchy =
        Hierarchy { parent, unified, controllers: vec![controller], counts_swap: false };
    let cgroup = Cgroup { name, hierarchies: vec![hierarchy.clone()] };
    let made = cgroup.create(&Spec::strict(&Limits::default()));
    let counts_swap = fs::exists(swap_limit).unwrap_or(false);
    made.and(cgroup.remove()).map_err(|error| error.cause())?;
    Ok(Hierarchy { counts_swap, ..hierarchy })
}
