//! One tagged process, held by a pidfd so that a reused pid is never mistaken for it.
//!
//! A plugin names its process with a tag that only its own request holds. Only a process that was
//! found alive under such a tag, or its monitor, is ever waited for or signalled.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use procfs::FromBufRead;
pub(crate) use procfs::process::Status;
use procfs::process::{LimitValue, Limits};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::seen::Seen;

/// How long a wait blocks its thread before it can be abandoned.
const WAIT_STEP: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub(crate) struct Tracked {
    pub pid: i32,
    pub name: String,
    pub seen_at: Instant,
    /// Whether its name is a tag. A monitor's is not, and other sandboxes' monitors have it too.
    pub is_tagged: bool,
    handle: Arc<OwnedFd>,
}

/// Every process that this host's /proc shows.
pub(crate) fn pids() -> Seen<Vec<i32>> {
    Seen::of("/proc", fs::read_dir("/proc")).map(|entries| {
        entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    })
}

/// The live processes whose names are wanted.
pub(crate) fn named(wanted: impl Fn(&str) -> bool) -> Seen<Vec<Tracked>> {
    let open = |pid| Tracked::open(pid, name_of(pid).filter(|name| wanted(name))?);
    let kernels = kernel_threads();
    pids().map(|pids| {
        pids.into_iter().filter(|pid| !kernels.contains(pid)).filter_map(open).collect()
    })
}

/// They are most of an idle host's processes, and one read names them all.
fn kernel_threads() -> BTreeSet<i32> {
    let is_their_parent = name_of(2).is_some_and(|name| name == "kthreadd");
    let children = fs::read_to_string("/proc/2/task/2/children").ok().filter(|_| is_their_parent);
    children.unwrap_or_default().split_whitespace().flat_map(str::parse).collect()
}

/// The live processes that carry this tag, children included.
pub(crate) fn family(tag: &str) -> Seen<Vec<Tracked>> {
    named(|name| name.starts_with(tag))
}

/// One of the /proc files of any process, such as its status.
pub(crate) fn parsed<T: FromBufRead>(pid: i32, file: &str) -> Seen<T> {
    let path = format!("/proc/{pid}/{file}");
    Seen::text(&path).and_then(|text| Seen::of(path, T::from_buf_read(text.as_bytes())))
}

/// The most memory that a process has held.
pub(crate) fn peak_memory(pid: i32) -> Seen<u64> {
    parsed(pid, "status").and_then(|status: Status| {
        Seen::of("the executor's memory", status.vmhwm.map(|kib| kib << 10).ok_or("it has ended"))
    })
}

fn name_of(pid: i32) -> Option<String> {
    let mut name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    name.pop();
    Some(name)
}

impl Tracked {
    fn open(pid: i32, name: String) -> Option<Self> {
        let handle = Arc::new(pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?);
        Some(Self { pid, name, seen_at: Instant::now(), is_tagged: true, handle })
            .filter(Self::has_its_name)
    }

    /// A process that was tied to a plugin's launch in another way.
    pub(super) fn untagged(pid: i32) -> Option<Self> {
        Some(Self { is_tagged: false, ..Self::open(pid, name_of(pid)?)? })
    }

    /// A zombie is not alive.
    pub fn is_alive(&self) -> bool {
        !self.ends_within(Duration::ZERO)
    }

    /// Whether it is alive, under the name by which it was found.
    pub fn has_its_name(&self) -> bool {
        name_of(self.pid).as_ref() == Some(&self.name) && self.is_alive()
    }

    fn ends_within(&self, wait: Duration) -> bool {
        let wait = Timespec::try_from(wait).unwrap_or_default();
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&wait)) == Ok(1)
    }

    /// When it ended, unless it is still alive at `limit`.
    pub async fn ended_by(&self, limit: Instant) -> Option<Instant> {
        Self::each_ended_by(std::slice::from_ref(self), limit).await[0]
    }

    /// The same for several, of which only the latest time is exact. They share one thread, as a
    /// witness pod may have no more tasks than the fork bomb that it watches.
    pub async fn each_ended_by(all: &[Self], limit: Instant) -> Vec<Option<Instant>> {
        loop {
            let (processes, now) = (all.to_vec(), Instant::now());
            let until = limit.min(now + WAIT_STEP);
            let end = move |it: &Self| {
                it.ends_within(until.saturating_duration_since(Instant::now())).then(Instant::now)
            };
            // The time is taken on a thread of its own, where no other proof can delay it.
            let ends = tokio::task::spawn_blocking(move || processes.iter().map(end).collect());
            let ends = ends.await.unwrap_or_else(|_| vec![None; all.len()]);
            if ends.iter().all(Option::is_some) || limit <= now {
                return ends;
            }
        }
    }

    /// What `read` finds under its pid, if that was still this process afterwards.
    pub fn look<T>(&self, read: impl FnOnce(i32) -> Seen<T>) -> Seen<T> {
        let seen = read(self.pid);
        // A process loses its namespaces and cgroups a moment before it counts as ended.
        let wait = if matches!(seen, Seen::Is(_)) { Duration::ZERO } else { WAIT_STEP / 4 };
        if self.ends_within(wait) { Seen::Missed } else { seen }
    }

    /// One of its /proc files, as text.
    pub fn read(&self, file: &str) -> Seen<String> {
        self.look(|pid| Seen::text(format!("/proc/{pid}/{file}")))
    }

    /// The status of a file, as the process sees it.
    pub fn status_of(&self, path: &std::path::Path) -> Seen<std::fs::Metadata> {
        self.look(|pid| {
            Seen::of(
                path.display(),
                std::fs::symlink_metadata(format!("/proc/{pid}/root{}", path.display())),
            )
        })
    }

    /// One of its /proc files, parsed.
    pub fn parsed<T: FromBufRead>(&self, file: &str) -> Seen<T> {
        self.look(|pid| parsed(pid, file))
    }

    pub fn status(&self) -> Seen<Status> {
        self.parsed("status")
    }

    /// Its hard `RLIMIT_NPROC`.
    pub fn task_rlimit(&self) -> Seen<Option<u64>> {
        self.parsed("limits").map(|all: Limits| match all.max_processes.hard_limit {
            LimitValue::Value(most) => Some(most),
            LimitValue::Unlimited => None,
        })
    }

    /// The cores on which it may run.
    pub fn cores(&self) -> Seen<Vec<u32>> {
        self.status().and_then(|status| {
            let ranges = Seen::of("its cores", status.cpus_allowed_list.ok_or("none are listed"));
            ranges.map(|ranges| ranges.into_iter().flat_map(|(first, last)| first..=last).collect())
        })
    }

    /// Asks it to end its wait to be seen. That may be refused, or ignored; the wait then runs out
    /// by itself. So nothing may rest on this: see what the process does next.
    pub fn hurry(&self) {
        let _ = pidfd_send_signal(&self.handle, Signal::URG);
    }

    /// It does this itself where it has a writable /proc. From here it may be refused.
    pub fn offer_to_oom_killer(&self) {
        let file =
            fs::File::options().write(true).open(format!("/proc/{}/oom_score_adj", self.pid));
        let _ = file.ok().filter(|_| self.is_alive()).map(|mut file| file.write_all(b"1000"));
    }

    /// Kills it, and says whether it has ended by `limit`.
    pub async fn kill(&self, limit: Instant) -> bool {
        let _ = pidfd_send_signal(&self.handle, Signal::KILL);
        self.ended_by(limit).await.is_some()
    }
}

#[tokio::test]
async fn a_survivor_does_not_hide_the_end_of_those_behind_it() {
    let start = |_| std::process::Command::new("sleep").arg("60").spawn().unwrap();
    let mut children = [(); 3].map(start);
    let all = children.each_ref().map(|it| Tracked::untagged(it.id() as i32).unwrap());
    let ended = async |wait| {
        let ends = Tracked::each_ended_by(&all, Instant::now() + wait).await;
        Vec::from_iter(ends.iter().map(Option::is_some))
    };
    children[1].kill().unwrap();
    children[1].wait().unwrap();
    let of_one = ended(Duration::from_millis(20)).await;
    children.iter_mut().for_each(|it| it.kill().unwrap());
    assert_eq!(of_one, [false, true, false]);
    assert_eq!(ended(Duration::from_secs(60)).await, [true; 3]);
    children.iter_mut().for_each(|it| drop(it.wait()));
}
