//! One tagged process, held by a pidfd so that a reused pid is never mistaken for it.

use std::fs;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// How long a wait blocks its thread before it can be abandoned.
const WAIT_STEP: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub(crate) struct Tracked {
    pub pid: i32,
    pub name: String,
    pub seen_at: Instant,
    handle: Arc<OwnedFd>,
}

pub(super) fn name_of(pid: i32) -> Option<String> {
    let mut name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    name.pop();
    Some(name)
}

impl Tracked {
    pub(super) fn open(pid: i32, name: String, seen_at: Instant) -> Option<Self> {
        let handle = Arc::new(pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?);
        let process = Self { pid, name, seen_at, handle };
        (name_of(pid)? == process.name && process.is_alive()).then_some(process)
    }

    /// A zombie is not alive.
    pub fn is_alive(&self) -> bool {
        !self.ends_within(Duration::ZERO)
    }

    fn ends_within(&self, wait: Duration) -> bool {
        let wait = Timespec::try_from(wait).unwrap_or_default();
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&wait)) == Ok(1)
    }

    /// When it ended, unless it is still alive at `limit`.
    pub async fn ended_by(&self, limit: Instant) -> Option<Instant> {
        loop {
            let left = limit.saturating_duration_since(Instant::now());
            let process = self.clone();
            // The time is taken on a thread of its own, where no other proof can delay it.
            let step = move || process.ends_within(left.min(WAIT_STEP)).then(Instant::now);
            let ended = tokio::task::spawn_blocking(step).await.ok().flatten();
            if ended.is_some() || left.is_zero() {
                return ended;
            }
        }
    }

    /// One of its /proc files, if it was still this process when the file had been read.
    pub fn read(&self, file: &str) -> Option<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).ok()?;
        self.is_alive().then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The container that it runs in, unless the harness runs in that one too.
    pub fn container(&self) -> Option<String> {
        let id_in = |cgroups: &str| {
            let mut words = cgroups.rsplit(|c: char| !c.is_ascii_hexdigit());
            words.find(|word| word.len() == 64).map(str::to_owned)
        };
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        id_in(&self.read("cgroup")?).filter(|id| !own.contains(id))
    }

    /// Ends its wait to be seen. Where that is not permitted, the wait runs out by itself.
    pub fn release(&self) {
        let _ = pidfd_send_signal(&self.handle, Signal::URG);
    }

    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.handle, Signal::KILL);
    }
}
