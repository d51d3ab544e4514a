//! The protections that a sandbox is asked to have.

use std::path::PathBuf;
use std::time::Duration;

use sandproof_protocol::{GRACE, Limits};
use serde::{Deserialize, Serialize};

/// How to build one sandbox. Each field governs one protection, all its layers and no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// When the guest's init ends everything, counted from the request line.
    pub watchdog: Option<Duration>,
    /// Whether the sandbox dies with its supervisor, on runtimes that can arrange it.
    pub dies_with_supervisor: bool,
    /// Bytes of memory, swap included.
    pub memory: Option<u64>,
    /// CPU rate, in cores.
    pub cpus: Option<f64>,
    /// Processes and threads.
    pub pids: Option<u32>,
    /// What is mounted on `/tmp`. It is `noexec`, unless a [`Tuning`](crate::Tuning) says otherwise.
    pub scratch: Scratch,
    /// Whether there is a writable `/dev/shm`.
    pub shared_memory: bool,
    /// Whether the root is mounted read-only. Writes never reach the image either way.
    pub read_only_root: bool,
    /// Which network it joins.
    pub network: Network,
    /// Whether it has its own pid namespace.
    pub private_pids: bool,
    /// Whether it has its own IPC namespace.
    pub private_ipc: bool,
    /// Whether it runs as an unprivileged user, inside and on the host.
    pub non_root: bool,
    /// Whether all five capability sets are emptied.
    pub drop_capabilities: bool,
    /// Whether `no_new_privs` is set.
    pub no_new_privileges: bool,
    /// Whether a seccomp filter is on.
    pub seccomp: bool,
    /// Whether the supervisor's other descriptors are closed.
    pub close_descriptors: bool,
    /// Variables to set inside.
    pub env: Vec<(String, String)>,
    /// Host paths to mount inside, read-only.
    pub binds: Vec<Bind>,
}

/// The writable space of a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scratch {
    /// A tmpfs of its own, of this many bytes or of the kernel's default size.
    Private(Option<u64>),
    /// A directory of the host.
    Host(PathBuf),
}

/// The network of a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// Its own namespace, with loopback alone.
    None,
    /// The host's namespace.
    Host,
    /// The engine's default bridge.
    Bridge,
}

/// A file, directory or socket of the host, mounted inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    /// Its path on the host.
    pub host: PathBuf,
    /// Its path inside, directly under the root.
    pub inside: PathBuf,
}

impl Spec {
    /// Every protection on, at these limits.
    pub fn strict(limits: &Limits) -> Self {
        Self {
            watchdog: Some(limits.deadline + GRACE / 2),
            dies_with_supervisor: true,
            memory: Some(limits.memory),
            cpus: Some(limits.cpus),
            pids: Some(limits.pids),
            scratch: Scratch::Private(Some(limits.scratch)),
            shared_memory: false,
            read_only_root: true,
            network: Network::None,
            private_pids: true,
            private_ipc: true,
            non_root: true,
            drop_capabilities: true,
            no_new_privileges: true,
            seccomp: true,
            close_descriptors: true,
            env: Vec::new(),
            binds: Vec::new(),
        }
    }
}
