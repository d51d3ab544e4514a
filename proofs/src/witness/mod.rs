//! Seeing a workload from outside, through this host's /proc.
//!
//! A plugin names its process with a tag that holds this run's nonce. Only a process that was
//! found alive under such a tag is ever examined, waited for or signalled.

pub(crate) mod cgroup;
pub(crate) mod container;
pub(crate) mod exposure;
pub(crate) mod mounts;
mod process;

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

pub(crate) use process::Tracked;
use tokio::sync::oneshot;

const SHORTEST_PAUSE: Duration = Duration::from_millis(8);

/// Watches the process table for the tags of one lab.
pub(crate) struct Witness {
    prefix: String,
    issued: AtomicU32,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    awaited: Mutex<HashMap<String, oneshot::Sender<Tracked>>>,
    has_seen: AtomicBool,
}

impl Shared {
    fn awaited(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<Tracked>>> {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scan(&self) {
        let mut awaited = self.awaited();
        awaited.retain(|_, waiter| !waiter.is_closed());
        let tags: Vec<String> = awaited.keys().cloned().collect();
        drop(awaited);
        if tags.is_empty() {
            return;
        }
        for process in named(|name| tags.iter().any(|tag| tag == name)) {
            self.has_seen.store(true, Ordering::Relaxed);
            if let Some(waiter) = self.awaited().remove(&process.name) {
                let _ = waiter.send(process);
            }
        }
    }
}

impl Witness {
    pub fn new() -> Self {
        let shared = Arc::<Shared>::default();
        let weak = Arc::downgrade(&shared);
        std::thread::spawn(move || keep_scanning(&weak));
        Self { prefix: format!("sp{}", crate::random_hex(4)), issued: AtomicU32::new(0), shared }
    }

    /// A new process name. The kernel keeps 15 bytes, which leaves one for a child's mark.
    pub fn tag(&self) -> String {
        format!("{}{:04x}", self.prefix, self.issued.fetch_add(1, Ordering::Relaxed) & 0xffff)
    }

    /// Yields the first process that takes this name.
    pub fn watch(&self, tag: &str) -> oneshot::Receiver<Tracked> {
        let (waiter, sighting) = oneshot::channel();
        self.shared.awaited().insert(tag.to_owned(), waiter);
        sighting
    }

    /// Whether any workload has been visible, so that missing one may be bad luck.
    pub fn has_sight(&self) -> bool {
        self.shared.has_seen.load(Ordering::Relaxed)
    }

    /// Every live process of this lab's plugins.
    pub fn all_tagged(&self) -> Vec<Tracked> {
        family(&self.prefix)
    }
}

fn keep_scanning(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        let cpu_time = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let began = cpu_time();
        shared.scan();
        // On a host with many processes, watching still takes no more than a fifth of a core.
        let spent = Duration::try_from(cpu_time() - began).unwrap_or_default();
        std::thread::sleep(SHORTEST_PAUSE.max(spent * 4));
    }
}

/// The live processes that carry this tag, children included.
pub(crate) fn family(tag: &str) -> Vec<Tracked> {
    named(|name| name.starts_with(tag))
}

fn named(wanted: impl Fn(&str) -> bool) -> Vec<Tracked> {
    pids()
        .filter_map(|pid| {
            let name = process::name_of(pid).filter(|name| wanted(name))?;
            Tracked::open(pid, name, Instant::now())
        })
        .collect()
}

/// Every process that this host's /proc shows.
pub(crate) fn pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Which kernel the harness runs on.
pub(crate) fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned())
}

/// Whether a plugin that read this boot id shares the harness's kernel.
pub(crate) fn is_this_kernel(reported: Option<&str>) -> bool {
    reported.is_some() && reported == boot_id().as_deref()
}

/// The namespaces of one kind that count as the host's: the harness's, init's and the kernel's first.
pub(crate) fn host_namespaces(kind: &str) -> Vec<String> {
    let first = match kind {
        "ipc" => Some(4_026_531_839_u32),
        "uts" => Some(4_026_531_838),
        "pid" => Some(4_026_531_836),
        _ => None,
    };
    ["self", "1"]
        .iter()
        .filter_map(|process| fs::read_link(format!("/proc/{process}/ns/{kind}")).ok())
        .map(|link| link.to_string_lossy().into_owned())
        .chain(first.map(|inode| format!("{kind}:[{inode}]")))
        .collect()
}

/// The value of one field of a /proc status file.
pub(crate) fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}
