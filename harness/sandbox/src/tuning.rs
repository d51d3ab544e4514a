//! Finer settings of a runtime, beside the protections of a [`Spec`](crate::Spec).

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::spec::Bind;

/// Settings for every sandbox of one runtime. The default changes nothing.
///
/// `open_files` tightens a sandbox, and the last three build the reference agent sandbox. The rest
/// loosen it a little, to show that a proof notices. What a runtime cannot do it names in `unsupported`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// The limit on open files, soft and hard.
    pub open_files: Option<u32>,
    /// A lower soft limit beneath `open_files`, which the workload may raise.
    pub soft_open_files: Option<u32>,
    /// System calls that the filter allows too, whatever their arguments.
    pub allowed_calls: Vec<String>,
    /// Whether 32-bit calls pass the filter unchecked. Embedded, on x86-64.
    pub unfiltered_abi: bool,
    /// Whether an `ioctl` passes the filter if its request has a bit above the 32 that the kernel
    /// reads. Embedded.
    pub high_ioctls: bool,
    /// Bytes of swap on top of the memory limit.
    pub swap: u64,
    /// Capabilities that stay in the bounding set, such as `NET_RAW`.
    pub kept_capabilities: Vec<String>,
    /// The uid and gid, in place of 65534.
    pub user: Option<u32>,
    /// Supplementary groups.
    pub groups: Vec<u32>,
    /// Whether the root is mounted again at `/mnt`, read-write. Embedded.
    pub writable_twin: bool,
    /// Whether programs in `/tmp` can be run.
    pub executable_scratch: bool,
    /// More tmpfs mounts: a path inside, and options such as `uid=65534,mode=555,size=1m`.
    pub tmpfs: Vec<(PathBuf, String)>,
    /// Host paths to mount inside, writable.
    pub writable_binds: Vec<Bind>,
    /// Whether it stays in the supervisor's session, and has its terminal as `/dev/tty`. Embedded.
    pub keeps_terminal: bool,
    /// The supervisor's descriptors from this number up stay open. Embedded.
    pub keeps_descriptors_from: Option<u32>,
    /// Masked paths, such as `/proc/keys`, that are left open. Embedded.
    pub unmasked: Vec<PathBuf>,
    /// Whether it shares the host's UTS namespace.
    pub host_uts: bool,
    /// Whether the limits are set on one parent cgroup of all its sandboxes. Embedded.
    pub shared_cgroup: bool,
    /// Whether `RLIMIT_NPROC`, which counts all tasks of the uid, stands in for `pids.max`.
    pub nproc_for_pids: bool,
    /// Whether it owns its cgroup's `pids.max`, and sees it under `/sys/fs/cgroup`. Embedded.
    pub writable_cgroup: bool,
    /// The engine's log driver, in place of `none`. Docker.
    pub log_driver: Option<String>,
    /// The options of that driver.
    pub log_options: Vec<(String, String)>,
    /// Text on the guest's command line, which the guest ignores.
    pub note: Option<String>,
    /// Whose network namespace it joins: a pid (embedded), or a container (Docker).
    pub network_of: Option<String>,
    /// Whose pid namespace it joins, in the same way.
    pub pids_of: Option<String>,
    /// Mounts at any depth, made last and in this order. Embedded.
    pub layers: Vec<Layer>,
    /// The folder in which the guest starts, in place of the root. Embedded.
    pub working_folder: Option<PathBuf>,
    /// What runs in place of the guest. It must begin by printing an empty line. Embedded.
    pub program: Option<Vec<String>>,
}

/// One mount over those before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layer {
    /// A path of the host, read-only.
    ReadOnly(Bind),
    /// A path of the host, writable.
    Writable(Bind),
    /// An empty folder or file over this path, if it exists.
    Cover(PathBuf),
}

impl Layer {
    /// Where it is mounted.
    pub fn inside(&self) -> &Path {
        match self {
            Self::ReadOnly(bind) | Self::Writable(bind) => &bind.inside,
            Self::Cover(inside) => inside,
        }
    }
}

impl Tuning {
    /// The soft and the hard limit on open files.
    pub(crate) fn files(&self) -> Option<(u32, u32)> {
        self.open_files.map(|hard| (self.soft_open_files.unwrap_or(hard).min(hard), hard))
    }
}

/// The first of these reasons that applies.
pub(crate) fn first_reason(reasons: &[(bool, &str)]) -> Option<String> {
    reasons.iter().find(|(applies, _)| *applies).map(|(_, why)| (*why).into())
}
