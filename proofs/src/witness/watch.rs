//! Watching the process table for the tags of one run.
//!
//! A plugin that must be seen from outside takes a *tag* as its process name, and waits. A thread scans `/proc`
//! for tags, and holds each process that it finds by a pidfd. The proof reads that process's ids or cgroups, and
//! ends its wait with SIGURG. That signal may be refused, so nothing rests on it. A process that was never seen
//! alive is never counted as gone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::load::Load;
use super::process::{Tracked, named};
use super::seen::Seen;
use crate::words::random_hex;

const SHORTEST_PAUSE: Duration = Duration::from_millis(8);

pub(crate) struct Witness {
    /// What each of its tags begins with.
    pub prefix: String,
    issued: AtomicU32,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    awaited: Mutex<HashMap<String, oneshot::Sender<Tracked>>>,
    is_blind: bool,
    has_seen: AtomicBool,
    load: Mutex<Load>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn scan(&self) {
        let mut awaited = locked(&self.awaited);
        awaited.retain(|_, waiter| !waiter.is_closed());
        let tags: Vec<String> = awaited.keys().cloned().collect();
        drop(awaited);
        if tags.is_empty() || self.is_blind {
            return;
        }
        // Whoever waits for a tag that is not found is told that it was missed.
        let Seen::Is(found) = named(|name| tags.iter().any(|tag| tag == name)) else { return };
        for process in found {
            self.has_seen.store(true, Ordering::Relaxed);
            if let Some(waiter) = locked(&self.awaited).remove(&process.name) {
                let _ = waiter.send(process);
            }
        }
    }
}

impl Witness {
    /// One that is `blind` finds nothing, as no process of this host is to be taken for a workload.
    pub fn new(is_blind: bool) -> Self {
        let shared = Arc::new(Shared { is_blind, ..Shared::default() });
        let weak = Arc::downgrade(&shared);
        std::thread::spawn(move || keep_scanning(&weak));
        Self { prefix: format!("sp{}", random_hex(4)), issued: AtomicU32::new(0), shared }
    }

    /// A new process name. The kernel keeps 15 bytes, which leaves one for a child's mark.
    pub fn tag(&self) -> String {
        format!("{}{:04x}", self.prefix, self.issued.fetch_add(1, Ordering::Relaxed) & 0xffff)
    }

    /// Yields the first process that takes this name.
    pub fn watch(&self, tag: &str) -> oneshot::Receiver<Tracked> {
        let (waiter, sighting) = oneshot::channel();
        locked(&self.shared.awaited).insert(tag.to_owned(), waiter);
        sighting
    }

    /// Whether any workload has been visible, so that missing one may be bad luck.
    pub fn has_sight(&self) -> bool {
        self.shared.has_seen.load(Ordering::Relaxed)
    }

    /// Notes that a workload which was asked for at that time has just shown itself.
    pub fn note_start(&self, asked: Instant) {
        locked(&self.shared.load).note_start(asked.elapsed());
    }

    /// Does some work, and says whether the machine was too crowded meanwhile, or is too slow, to keep time.
    pub async fn with_crowding<T>(&self, work: impl Future<Output = T>) -> (T, bool) {
        let before = *locked(&self.shared.load);
        let done = work.await;
        let load = *locked(&self.shared.load);
        (done, load.was_crowded_since(&before) || load.is_slow())
    }
}

fn keep_scanning(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        let cpu_time = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let began = cpu_time();
        shared.scan();
        locked(&shared.load).sample();
        // On a host with many processes, watching still takes no more than a fifth of a core.
        let spent = Duration::try_from(cpu_time() - began).unwrap_or_default();
        std::thread::sleep(SHORTEST_PAUSE.max(spent * 4));
    }
}
