//! What belongs to the host: its kernel and its namespaces.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::seen::Seen;
use crate::verdict::{Doubt, Known};

const KINDS: [&str; 5] = ["pid", "ipc", "uts", "mnt", "net"];

/// The kernel's first namespaces have fixed numbers, also for a harness that is in none of them.
const FIRST: [&str; 3] = ["ipc:[4026531839]", "uts:[4026531838]", "pid:[4026531836]"];

/// Where the harness is, as to the machine that the workloads run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Vantage {
    #[default]
    Host,
    /// In a container that shares only that machine's processes.
    Container,
    /// On another machine.
    Away,
    /// In the very sandbox, whose namespaces and mounts are no host's.
    Within,
}

/// What a plugin's view is compared with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Host {
    pub boot_id: String,
    /// The harness's, init's and the kernel's first, as links read: `net:[4026531840]`.
    pub namespaces: Vec<String>,
    /// Where those cannot be read, the namespaces of a second sandbox.
    second: Vec<String>,
}

/// A process's namespace of one kind, as its link reads.
pub(crate) fn namespace(process: impl std::fmt::Display, kind: &str) -> Seen<String> {
    let path = format!("/proc/{process}/ns/{kind}");
    Seen::of(&path, fs::read_link(&path)).map(|link| link.to_string_lossy().into_owned())
}

/// The namespaces of a private network. While this lives they count as the host's, since a launcher that
/// leaves its sandbox in them would leave it in the host's.
pub(crate) struct StandIn(Vec<String>);

fn stand_ins() -> MutexGuard<'static, Vec<String>> {
    static ALL: Mutex<Vec<String>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl StandIn {
    pub fn of(holder: u32) -> Self {
        let read =
            |kind| if let Seen::Is(link) = namespace(holder, kind) { Some(link) } else { None };
        let links = Vec::from_iter(["net", "mnt"].into_iter().filter_map(read));
        stand_ins().extend(links.clone());
        Self(links)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // The kernel gives a number out again, perhaps to another private network by now.
        let mut all = stand_ins();
        for link in &self.0 {
            all.iter().position(|it| it == link).map(|place| all.remove(place));
        }
    }
}

impl Host {
    pub fn read() -> Seen<Self> {
        let mut host = Seen::text("/proc/sys/kernel/random/boot_id").map(|id| Self {
            boot_id: id.trim().into(),
            namespaces: Vec::new(),
            second: Vec::new(),
        });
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
            host.namespaces.extend(stand_ins().clone());
            host
        })
    }

    /// The machine as it is known from inside a sandbox: by the fixed numbers alone.
    pub fn from_within() -> Seen<Self> {
        Self::read().map(|own| Self { namespaces: FIRST.map(String::from).into(), ..own })
    }

    /// A machine, by the boot ids and namespaces of two sandboxes that were on it together: what both
    /// were in is the machine's.
    pub fn under_both(
        [one, other]: [(Option<&String>, &[String]); 2],
        is_here: bool,
    ) -> Seen<Self> {
        let shared_kernel = one.0.filter(|_| one.0 == other.0).cloned();
        let known = if is_here {
            Self::read().map(|own| (own.namespace("pid").cloned(), own.boot_id))
        } else {
            shared_kernel.clone().map_or(Seen::Missed, |id| Seen::Is((None, id)))
        };
        known.map(|(processes, boot_id)| {
            // Each other kernel counts its own from the same number.
            let is_on_it = shared_kernel.as_ref() == Some(&boot_id);
            let shared = one.1.iter().filter(|link| is_on_it && other.1.contains(link));
            let namespaces = shared.cloned().chain(processes).chain(FIRST.map(String::from));
            Self { boot_id, namespaces: namespaces.collect(), second: other.1.into() }
        })
    }

    /// Itself, if a plugin that read this boot id shares its kernel.
    pub fn shared_with(&self, boot_id: Option<&str>) -> Known<&Self> {
        if boot_id == Some(&self.boot_id) {
            Ok(self)
        } else {
            Err(Doubt::new(
                "this sandbox has a kernel of its own, or hides which it has, so it cannot be \
             compared with this host",
            )
            .cure("Run sandproof on the sandbox's own kernel, and mount /proc in the sandbox.")
            .blind())
        }
    }

    pub fn has_namespace(&self, link: &str) -> bool {
        self.namespaces.iter().any(|own| own == link)
    }

    /// The namespaces of one kind from which a workload's must differ.
    pub fn compared(&self, kind: &str) -> Vec<&String> {
        let all = if self.second.is_empty() { &self.namespaces } else { &self.second };
        all.iter().filter(|link| link.starts_with(kind)).collect()
    }

    /// The harness's own namespace of one kind.
    pub fn namespace(&self, kind: &str) -> Option<&String> {
        self.namespaces.iter().find(|link| link.starts_with(kind))
    }

    #[cfg(test)]
    pub fn example() -> Seen<Self> {
        let namespaces = KINDS.map(|kind| format!("{kind}:[1]")).into();
        Seen::Is(Self { boot_id: "here".into(), namespaces, second: Vec::new() })
    }
}
