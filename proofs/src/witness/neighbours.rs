//! Who else is in a workload's namespaces or cgroups. "Not the host's" is not "its own".

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use procfs::process::{Process, Status};
use rustix::time::{ClockId, clock_gettime};

use super::container::id_in;
use super::host::{Host, namespace};
use super::process::{Tracked, parsed, pids};
use super::seen::Seen;
use crate::verdict::Fact;

/// Programs that only keep a container open until its workload comes.
const HOLDERS: [&str; 5] =
    [sandproof_protocol::pod::HOLDER, "sleep", "tini", "docker-init", "dumb-init"];

/// Those that do so only if each of their arguments, or each word of their script, is one of `IDLE`.
const MAY_IDLE: [&str; 6] = ["sh", "bash", "dash", "ash", "tail", "cat"];
const IDLE: &str = "-c -i -l -f -F - /dev/null while do done true : sleep infinity inf wait $! trap exit exec TERM INT \
    tail cat $@";

/// Those that do so for a pod, from a container of their own.
const POD_HOLDERS: [&str; 2] = ["pause", "catatonit"];

/// A time since boot, in the unit of a process's start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub u64);

impl Moment {
    pub fn now() -> Self {
        let (now, ticks) = (clock_gettime(ClockId::Boottime), procfs::ticks_per_second());
        Self(now.tv_sec as u64 * ticks + now.tv_nsec as u64 * ticks / 1_000_000_000)
    }

    /// How long ago it was.
    pub fn age(self) -> Duration {
        Duration::from_millis((Self::now().0 - self.0) * 1000 / procfs::ticks_per_second())
    }
}

/// Any process of the host.
#[derive(Clone, Debug)]
pub(crate) struct Neighbour {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    pub started: Moment,
    /// Its `cgroup` file.
    pub cgroups: String,
}

impl Neighbour {
    /// `None` if it has ended.
    pub fn read(pid: i32) -> Option<Self> {
        let stat = Process::new(pid).and_then(|it| it.stat()).ok().filter(|it| it.state != 'Z')?;
        let Seen::Is(cgroups) = Seen::text(format!("/proc/{pid}/cgroup")) else { return None };
        let (parent, name, started) = (stat.ppid, stat.comm, Moment(stat.starttime));
        Some(Self { pid, parent, name, started, cgroups })
    }

    fn is_idle(&self) -> bool {
        Process::new(self.pid)
            .and_then(|process| process.cmdline())
            .map_or(true, |words| only_waits(&words))
    }

    /// Whether it lives in the same long-lived sandbox: in one container, or else in one cgroup and
    /// in one pid namespace that is not the harness's.
    pub fn is_at_home_with(&self, workload: &Self) -> bool {
        match [self, workload].map(|process| id_in(&process.cgroups).map(|(id, _)| id)) {
            [Some(own), Some(its)]
                if !Seen::text("/proc/self/cgroup").get().is_ok_and(|ours| ours.contains(own)) =>
            {
                own == its
            }
            _ => {
                let harness = std::process::id().cast_signed();
                self.cgroups == workload.cgroups
                    && is_beside(self.pid, workload.pid, "pid") == Some(true)
                    && is_beside(harness, workload.pid, "pid") == Some(false)
            }
        }
    }

    /// Whether it is no part of a sandbox that was asked for at this moment.
    pub fn is_stranger_to(&self, workload: &Self, asked: Moment) -> bool {
        let [own, its] = [self, workload].map(|it| id_in(&it.cgroups).map(|(id, _)| id));
        match self.name.as_str() {
            name if own.is_some() && POD_HOLDERS.contains(&name) => false,
            _ if own.is_some() && own != its => true,
            name if own.is_some()
                && (HOLDERS.contains(&name) || MAY_IDLE.contains(&name) && self.is_idle()) =>
            {
                false
            }
            _ => self.started < asked,
        }
    }
}

fn only_waits(command: &[String]) -> bool {
    let words = command
        .iter()
        .skip(1)
        .flat_map(|argument| argument.split([' ', '\n', '\t', ';', '&', '"', '\'']));
    let is_time = |word: &str| word.trim_end_matches(['s', 'm', 'h', 'd']).parse::<f64>().is_ok();
    words
        .filter(|word| !word.is_empty())
        .all(|word| is_time(word) || IDLE.split(' ').any(|idle| idle == word))
}

/// A workload among all the host's processes, at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Neighbours {
    pub workload: Neighbour,
    all: BTreeMap<i32, Neighbour>,
}

/// Who is in one of a workload's namespaces.
#[derive(Default)]
pub(crate) struct Sharing<'a> {
    pub members: Vec<&'a Neighbour>,
    /// Those that may be. Only root can read the namespaces of another user's processes.
    pub unreadable: Vec<&'a Neighbour>,
}

/// Whether two processes are in one namespace of this kind, unless that may not be read.
fn is_beside(pid: i32, workload: i32, kind: &str) -> Option<bool> {
    let link = |pid| fs::read_link(format!("/proc/{pid}/ns/{kind}"));
    // Anyone may read a network's tables, and each network has its own.
    let table = |pid| fs::metadata(format!("/proc/{pid}/net/dev")).map(|table| table.ino()).ok();
    match link(pid) {
        Ok(its) => Some(link(workload).is_ok_and(|own| own == its)),
        Err(why) if why.kind() != ErrorKind::PermissionDenied => Some(false),
        Err(_) if kind == "net" => Some(table(pid) == Some(table(workload)?)),
        Err(_) => None,
    }
}

/// The environments in the workload's own pid namespace, by the pid that each has in there.
pub(crate) fn environments(process: &Tracked) -> Seen<Vec<(i32, String)>> {
    let own = process.look(|pid| namespace(pid, "pid"));
    own.zip(Host::read()).zip(pids()).map(|((own, host), pids)| {
        let entry = |pid| {
            let inner = *parsed::<Status>(pid, "status").get().ok()?.nspid.as_ref()?.last()?;
            Some((inner, Seen::text(format!("/proc/{pid}/environ")).get().ok()?.clone()))
        };
        let is_inside = |&pid: &i32| namespace(pid, "pid").get() == Ok(&own);
        pids.into_iter()
            .filter(|_| !host.has_namespace(&own))
            .filter(is_inside)
            .filter_map(entry)
            .collect()
    })
}

/// Every live process, by its pid.
pub(super) fn everyone() -> Seen<BTreeMap<i32, Neighbour>> {
    pids()
        .map(|pids| pids.into_iter().filter_map(|pid| Some((pid, Neighbour::read(pid)?))).collect())
}

impl Neighbours {
    pub fn around(process: &Tracked) -> Seen<Self> {
        process.look(|pid| {
            everyone().and_then(|all| {
                all.get(&pid)
                    .cloned()
                    .map_or(Seen::Missed, |workload| Seen::Is(Self { workload, all }))
            })
        })
    }

    /// The others in a workload's namespace of one kind, but for its launchers and their children.
    pub fn sharing(&self, process: &Tracked, kind: &str) -> Seen<Sharing<'_>> {
        process.look(|pid| {
            namespace(pid, kind).map(|_| {
                let is_inside = |other: &Neighbour| is_beside(other.pid, pid, kind);
                let mut sharing = Sharing::default();
                for other in self.others(|launcher| is_inside(launcher) == Some(true)) {
                    match is_inside(other) {
                        Some(true) => sharing.members.push(other),
                        Some(false) => {}
                        None => sharing.unreadable.push(other),
                    }
                }
                // Launchers with only our rights cannot join a namespace whose processes are closed to us.
                if !self.has_foreign_launcher() {
                    sharing.unreadable.clear();
                }
                sharing
            })
        })
    }

    /// Whether a process of another user, such as `sudo` or an engine, started the workload.
    fn has_foreign_launcher(&self) -> bool {
        let harness = self.all.get(&std::process::id().cast_signed());
        let ours = Vec::from_iter(
            harness.into_iter().flat_map(|own| self.line(own)).map(|above| above.pid),
        );
        let uid = rustix::process::geteuid().as_raw();
        let mut launchers =
            self.line(&self.workload).skip(1).take_while(|above| !ours.contains(&above.pid));
        let user = |pid| parsed(pid, "status").get().ok().map(|status: &Status| status.euid);
        // The sandbox's own init is of the workload's user.
        let usual = [Some(uid), user(self.workload.pid), None];
        launchers.any(|launcher| !usual.contains(&user(launcher.pid)))
    }

    /// A process and its ancestors, nearest first.
    pub fn line<'a>(&'a self, of: &'a Neighbour) -> impl Iterator<Item = &'a Neighbour> {
        std::iter::successors(Some(of), |it| self.all.get(&it.parent)).take(self.all.len())
    }

    /// All but the workload, those of its launchers that `is_its` accepts, and their descendants.
    pub fn others(&self, is_its: impl Fn(&Neighbour) -> bool) -> impl Iterator<Item = &Neighbour> {
        let launchers = self.line(&self.workload).skip(1).filter(|it| is_its(it));
        let heads: Vec<_> = launchers.chain([&self.workload]).map(|it| it.pid).collect();
        self.all.values().filter(move |it| self.line(it).all(|above| !heads.contains(&above.pid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, name: &str, started: u64, container: &str) -> Neighbour {
        let cgroups = format!("0::/{}\n", container.repeat(64));
        Neighbour { pid, parent, name: name.into(), started: Moment(started), cgroups }
    }

    #[test]
    fn a_stranger_is_of_another_container_or_was_at_work_before_the_request() {
        for (workloads, name, started, container, is_stranger) in [
            ("a", "sleep", 20, "b", true),
            ("a", "httpd", 5, "a", true),
            ("a", "httpd", 20, "a", false),
            ("a", "sleep", 5, "a", false),
            ("a", "pause", 5, "b", false),
            ("a", "sleep", 5, "", true),
            ("", "sleep", 5, "", true),
            ("", "sleep", 20, "", false),
        ] {
            let (workload, other) =
                (process(9, 1, "w", 30, workloads), process(2, 1, name, started, container));
            assert_eq!(other.is_stranger_to(&workload, Moment(10)), is_stranger, "{other:?}");
        }
    }

    #[test]
    fn what_its_own_launchers_start_is_no_other() {
        let all = [(1, 0), (2, 1), (3, 2), (4, 3), (5, 2), (6, 1)];
        let all: BTreeMap<_, _> =
            all.map(|(pid, parent)| (pid, process(pid, parent, "", 0, ""))).into();
        let company = Neighbours { workload: all[&3].clone(), all };
        let others =
            |launcher| Vec::from_iter(company.others(|it| it.pid == launcher).map(|it| it.pid));
        assert_eq!(others(2), [1, 6]);
        assert_eq!(others(0), [1, 2, 5, 6]);
    }
}
