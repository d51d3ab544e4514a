//! What belongs to the host: its kernel and its namespaces.

use std::fs;

use sandproof_kubernetes::Greeting;

use super::seen::Seen;
use crate::verdict::{Doubt, Known};

const KINDS: [&str; 5] = ["pid", "ipc", "uts", "mnt", "net"];

/// The kernel's first namespaces have fixed numbers, also for a harness that is in none of them.
const FIRST: [&str; 3] = ["ipc:[4026531839]", "uts:[4026531838]", "pid:[4026531836]"];

/// What a plugin's view is compared with.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub boot_id: String,
    /// The harness's, init's and the kernel's first, as links read: `net:[4026531840]`.
    pub namespaces: Vec<String>,
}

/// A process's namespace of one kind, as its link reads.
pub(crate) fn namespace(process: impl std::fmt::Display, kind: &str) -> Seen<String> {
    let path = format!("/proc/{process}/ns/{kind}");
    Seen::of(&path, fs::read_link(&path)).map(|link| link.to_string_lossy().into_owned())
}

impl Host {
    pub fn read() -> Seen<Self> {
        let mut host = Seen::text("/proc/sys/kernel/random/boot_id")
            .map(|id| Self { boot_id: id.trim().into(), namespaces: Vec::new() });
        for kind in KINDS {
            host = host.zip(namespace("self", kind)).map(|(mut host, own)| {
                host.namespaces.push(own);
                // Only root may read init's. They differ only for a harness that is itself confined.
                if let Seen::Is(inits) = namespace(1, kind) {
                    host.namespaces.push(inits);
                }
                host
            });
        }
        host.map(|mut host| {
            host.namespaces.extend(FIRST.map(String::from));
            host
        })
    }

    /// A node, by two copies of a pod that were on it together: what both were in is the node's. A
    /// witness pod cannot read the node's namespaces, and shares only its processes.
    pub fn of_node([one, other]: &[Greeting; 2], is_here: bool) -> Seen<Self> {
        let shared_kernel = one.boot_id.clone().filter(|_| one.boot_id == other.boot_id);
        let known = match is_here {
            true => Self::read().map(|own| (own.namespace("pid").cloned(), own.boot_id)),
            false => shared_kernel.clone().map_or(Seen::Missed, |id| Seen::Is((None, id))),
        };
        known.map(|(processes, boot_id)| {
            // Each other kernel counts its own from the same number.
            let is_on_it = shared_kernel.as_ref() == Some(&boot_id);
            let shared =
                one.namespaces.iter().filter(|it| is_on_it && other.namespaces.contains(it));
            let namespaces = shared.cloned().chain(processes).chain(FIRST.map(String::from));
            Self { boot_id, namespaces: namespaces.collect() }
        })
    }

    /// Itself, if a plugin that read this boot id shares its kernel.
    pub fn shared_with(&self, boot_id: Option<&str>) -> Known<&Self> {
        match boot_id == Some(&self.boot_id) {
            true => Ok(self),
            false => Err(Doubt::new(
                "this sandbox has a kernel of its own, or hides which it has, so it cannot be \
                 compared with this host",
            )
            .cure("Run sandproof on the sandbox's own kernel, and mount /proc in the sandbox.")
            .blind()),
        }
    }

    pub fn has_namespace(&self, link: &str) -> bool {
        self.namespaces.iter().any(|own| own == link)
    }

    /// The harness's own namespace of one kind.
    pub fn namespace(&self, kind: &str) -> Option<&String> {
        self.namespaces.iter().find(|link| link.starts_with(kind))
    }

    #[cfg(test)]
    pub fn example() -> Seen<Self> {
        let namespaces = KINDS.map(|kind| format!("{kind}:[1]")).into();
        Seen::Is(Self { boot_id: "here".into(), namespaces })
    }
}
