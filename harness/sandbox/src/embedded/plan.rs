//! What a supervisor and its jailer say to each other, one packet a message.

use std::path::PathBuf;

use rustix::process::{getegid, geteuid, getgroups};
use sandproof_protocol::{Isolation, ResourceLimits};
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::hierarchy::Controller;
use crate::launch;
use crate::spec::{Network, Spec};
use crate::tuning::Tuning;

/// The most bytes in one message.
pub(super) const MESSAGE_BYTES: usize = 64 << 10;
/// Asks the jailer to send SIGTERM to the guest's init.
pub(super) const TERMINATE: u8 = b'T';
/// Asks the jailer to kill the sandbox.
pub(super) const KILL: u8 = b'K';

/// What gives the jailer the right to build a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Privilege {
    /// It is root, and the guest becomes another user of the host.
    Root,
    /// A user namespace, in which the guest is the same user of the host under another number.
    UserNamespace,
}

/// The supervisor's first message. The control socket and the guest's pipes come with it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub supervisor: u32,
    pub privilege: Privilege,
    /// What to apply: the spec that was asked for, less what this host cannot do.
    pub spec: Spec,
    pub tuning: Tuning,
    pub cgroup: Cgroup,
    /// What to run. Without it the sandbox tries its pids limit, and exits 0 if that holds.
    pub guest: Option<Guest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Guest {
    pub rootfs: PathBuf,
    pub words: Vec<String>,
}

/// The jailer's one message, sent when no process of the sandbox is left. A guest cannot forge it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Ending {
    /// A step of the set-up failed, and the guest never ran.
    Failed(String),
    Exited {
        code: i32,
        out_of_memory: bool,
    },
}

impl Plan {
    /// Whether the guest is to get descriptors or the terminal of the supervisor.
    pub(super) fn inherits(&self) -> bool {
        let Self { spec, tuning, .. } = self;
        !spec.close_descriptors || tuning.keeps_descriptors_from.is_some() || tuning.keeps_terminal
    }

    /// What a guest that became ready under this plan has, since any failed step ends the set-up.
    pub(super) fn isolation(&self) -> Isolation {
        let spec = &self.spec;
        let is_root = self.privilege == Privilege::UserNamespace && has_root_ids();
        let memory = spec.memory.filter(|_| self.cgroup.has(Controller::Memory));
        Isolation {
            network_disabled: spec.network == Network::None && self.tuning.network_of.is_none(),
            read_only_rootfs: spec.read_only_root,
            non_root: spec.non_root && !is_root,
            capabilities_dropped: spec.drop_capabilities,
            no_new_privileges: spec.no_new_privileges,
            input_mount_read_only: true,
            docker_socket_exposed: launch::mounts_a_socket(spec),
            resource_limits: ResourceLimits {
                memory_mb: memory.map(|bytes| bytes.div_ceil(1 << 20)),
                cpus: spec.cpus.filter(|_| self.cgroup.has(Controller::Cpu)),
                pids_limit: spec.pids,
                wall_clock_ms: None,
            },
        }
    }
}

/// Whether this process has root's uid or is in root's group.
pub(super) fn has_root_ids() -> bool {
    let in_group = getgroups().is_ok_and(|groups| groups.iter().any(|group| group.is_root()));
    geteuid().is_root() || getegid().is_root() || in_group
}
