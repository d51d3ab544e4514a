//! How much a workload can take without harm to a process that is older than the run.

use procfs::process::{LimitValue, Limits, Status};
use procfs::sys::kernel;

use super::cgroup::Lineage;
use super::neighbours::{Moment, Neighbour, everyone};
use super::process::{Tracked, parsed};
use super::seen::Seen;
use crate::words::distinct;

/// Why a limit was only read.
pub(crate) const SPARED: &str =
    "it was not filled, as a process older than the run is under it too";

/// No probe comes near an `RLIMIT_NPROC` above this.
const OUT_OF_REACH: u64 = 2048;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Headroom {
    /// In bytes. There is none in a box that was there before the run, whose files are in use too.
    pub memory: u64,
    pub tasks: u64,
    /// Whether it has a memory cgroup with no older process in it.
    pub has_own_memory: bool,
}

impl Headroom {
    pub fn of(process: &Tracked, run_began: Moment) -> Seen<Self> {
        everyone().zip(process.read("cgroup")).and_then(|(all, cgroups)| {
            let older = Vec::from_iter(all.values().filter(|other| other.started < run_began));
            let tables = distinct(older.iter().map(|other| other.cgroups.as_str()));
            let apart = |controller| Lineage::apart_from(process, controller, &tables);
            let is_beside_the_harness =
                Lineage::of(process, "memory").map(|all| all.has_none_of_its_own());
            let memory = apart("memory").zip(is_beside_the_harness).and_then(
                |(lineage, is_beside_the_harness)| {
                    let has_own = !lineage.has_none_of_its_own();
                    let is_in_a_box = !has_own && !is_beside_the_harness;
                    lineage
                        .memory_headroom()
                        .map(|bytes| (if is_in_a_box { 0 } else { bytes }, has_own))
                },
            );
            let mut beside = older.iter().filter(|other| other.cgroups == cgroups);
            let tasks = if beside.any(|other| would_meet_its_rlimit(other, process)) {
                Seen::Is(0)
            } else {
                apart("pids").and_then(|lineage| lineage.task_headroom())
            };
            memory.zip(tasks).map(|((memory, has_own_memory), tasks)| Self {
                memory,
                tasks,
                has_own_memory,
            })
        })
    }
}

/// `RLIMIT_NPROC` counts all the tasks of one user.
fn would_meet_its_rlimit(other: &Neighbour, workload: &Tracked) -> bool {
    let uid = |pid| parsed(pid, "status").map(|status: Status| status.ruid);
    let is_low =
        |all: Limits| matches!(all.max_processes.soft_limit, LimitValue::Value(..OUT_OF_REACH));
    parsed(other.pid, "limits").map(is_low) == Seen::Is(true) && uid(other.pid) == uid(workload.pid)
}

/// What systemd allows each unit here, unless someone chose a limit: 15% of the tasks that the kernel can have.
pub(crate) fn systemd_s_usual_tasks() -> Option<u64> {
    let (threads, pids) = (kernel::threads_max().ok()?, kernel::pid_max().ok()?);
    Some(u64::from(threads).min(u64::try_from(pids - 1).ok()?) * 15 / 100)
}
