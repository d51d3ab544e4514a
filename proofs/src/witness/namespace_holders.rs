//! The processes that keep a workload's sandbox in being. While one lives, it can be used again.

use procfs::process::Process;

use super::host::namespace;
use super::neighbours::{Moment, Neighbour, Neighbours};
use super::process::Tracked;
use super::seen::Seen;

/// One part of a sandbox. Its id names no other for as long as a process holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// "mnt", "scratch", "pid", "ipc" or "net".
    pub kind: &'static str,
    id: String,
}

pub(crate) struct Holder {
    pub process: Neighbour,
    /// What it shares with the workload.
    pub parts: Vec<Part>,
}

/// A process's namespaces, and each tmpfs whose mount point is wanted. Only root can read the links
/// of another user's namespaces, but anyone can read its mounts, whose ids tell that namespace.
fn parts(process: impl std::fmt::Display, is_wanted: impl Fn(&str) -> bool) -> Seen<Vec<Part>> {
    Seen::text(format!("/proc/{process}/mountinfo")).map(|table| {
        let first = table.split_once(' ').map(|(id, _)| Part { kind: "mnt", id: id.into() });
        let scratch = table.lines().filter(|line| line.contains(" - tmpfs ")).filter_map(|line| {
            let [_, _, device, root, point, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            is_wanted(point).then(|| Part { kind: "scratch", id: format!("{device} {root}") })
        });
        let others = ["pid", "ipc", "net"].into_iter().filter_map(|kind| {
            let Seen::Is(id) = namespace(&process, kind) else { return None };
            Some(Part { kind, id })
        });
        first.into_iter().chain(scratch).chain(others).collect()
    })
}

/// What a process holds of these parts. One that cannot be read has ended.
fn held_by(process: impl std::fmt::Display, of: &[Part]) -> Vec<Part> {
    let Seen::Is(its) = parts(process, |_| true) else { return Vec::new() };
    of.iter().filter(|part| its.contains(part)).cloned().collect()
}

/// The parts of a workload's sandbox that are not the host's, the one that holds most first.
pub(crate) fn sandbox_of(process: &Tracked, scratch: &[&str]) -> Seen<Vec<Part>> {
    process.look(|pid| parts(pid, |point| scratch.contains(&point))).map(|mut own| {
        let hosts = ["self", "1"].map(|host| held_by(host, &own)).concat();
        own.retain(|part| !hosts.contains(part));
        own
    })
}

/// Every process that holds one of those parts, the workload and its launchers included.
pub(crate) fn of(process: &Tracked, scratch: &[&str]) -> Seen<Vec<Holder>> {
    sandbox_of(process, scratch).zip(Neighbours::around(process)).and_then(|(own, neighbours)| {
        let all = neighbours.others(|_| false).chain([&neighbours.workload]);
        let holders = all.map(|it| Holder { process: it.clone(), parts: held_by(it.pid, &own) });
        process.look(|_| Seen::Is(holders.filter(|it| !it.parts.is_empty()).collect()))
    })
}

impl Holder {
    pub fn is_alive(&self) -> bool {
        let stat = Process::new(self.process.pid).and_then(|it| it.stat());
        stat.is_ok_and(|it| Moment(it.starttime) == self.process.started && it.state != 'Z')
    }
}
