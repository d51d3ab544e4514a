//! The limits that the kernel holds for a workload: the tightest of its cgroup and its ancestors.
//!
//! A cgroup that holds the harness too is the job's and not the sandbox's: production will not have
//! it. Its limits are told apart, and never count.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cgroup_root;
use super::mounts::{self, Mount};
use super::process::Tracked;
use super::seen::Seen;

/// cgroup v1 spells "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// One controller's directories for a process, innermost first.
pub(crate) struct Lineage {
    /// Those that do not hold the harness.
    own: Vec<PathBuf>,
    shared: Vec<PathBuf>,
    unified: bool,
}

/// One limit. `None` is known to be no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cap<T> {
    pub own: Option<T>,
    /// What it has only because it shares a cgroup with the harness.
    pub borrowed: Option<T>,
}

impl<T> Cap<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Cap<U> {
        Cap { own: self.own.map(&change), borrowed: self.borrowed.map(&change) }
    }

    /// Says that it has no such limit of its own.
    pub fn lack(&self, what: &str) -> String {
        match self.borrowed {
            None => format!("its cgroups set no {what}"),
            Some(_) => format!("its only {what} is on a cgroup that it shares with others"),
        }
    }
}

/// What a process may keep in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemoryCap {
    pub memory: Cap<u64>,
    pub with_swap: SwapCap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SwapCap {
    /// Memory and swap together.
    At(u64),
    Unlimited,
    /// It has no limit, on a machine that has no swap.
    Absent,
    /// The kernel does not count swap by cgroup.
    Unaccounted {
        host_has_swap: bool,
    },
}

/// A CPU quota.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Quota {
    pub cores: f64,
    pub period_us: u64,
}

impl Lineage {
    pub fn of(process: &Tracked, controller: &str) -> Seen<Self> {
        Self::apart_from(process, controller, &[])
    }

    /// Counts a cgroup as shared also if it holds one of the processes with these `cgroup` files.
    pub fn apart_from(process: &Tracked, controller: &str, others: &[&str]) -> Seen<Self> {
        let tables = process.read("cgroup").zip(Seen::text("/proc/self/cgroup"));
        tables.zip(mounts::own()).and_then(|((workload, harness), mounts)| {
            let hidden = || format!("this host does not show the workload's {controller} cgroup");
            let found =
                Self::locate(&workload, &[&[&*harness], others].concat(), &mounts, controller);
            process.look(|_| found.map_or_else(|| Seen::OutOfSight(hidden()), Seen::Is))
        })
    }

    fn locate(workload: &str, others: &[&str], mounts: &[Mount], controller: &str) -> Option<Self> {
        let (path, unified) = place(workload, controller)?;
        let others: Vec<_> =
            others.iter().map(|it| Some(place(it, controller)?.0)).collect::<Option<_>>()?;
        let serves = |mount: &&Mount| match mount.file_system.as_str() {
            "cgroup2" => unified,
            "cgroup" => !unified && mount.options.contains_key(controller),
            _ => false,
        };
        mounts.iter().filter(serves).find_map(|mount| {
            let (root, path, others): (_, PathBuf, Vec<PathBuf>) =
                match cgroup_root::below(mount, others[0]) {
                    Some(ours) => {
                        let resolve = |it: &Path| cgroup_root::resolve(&ours, it);
                        (
                            Path::new("/"),
                            resolve(path),
                            others.iter().map(|it| resolve(it)).collect(),
                        )
                    }
                    None => (&*mount.root, path.into(), others.iter().map(Into::into).collect()),
                };
            let below = path.strip_prefix(root).ok()?;
            let is_there = !below.starts_with("..") && mount.point.join(below).is_dir();
            let directories = |shared: bool| {
                let is_shared =
                    |it: &&Path| others.iter().any(|other| other.starts_with(root.join(it)));
                let wanted = below.ancestors().filter(|it| is_shared(it) == shared);
                wanted.map(|it| mount.point.join(it)).collect()
            };
            is_there.then(|| Self { own: directories(false), shared: directories(true), unified })
        })
    }

    fn cap<T: PartialOrd>(&self, read: impl Fn(&Path) -> Seen<Option<T>>) -> Seen<Cap<T>> {
        let tightest = |directories: &[PathBuf]| {
            directories.iter().fold(Seen::Is(None), |least, directory| {
                least.zip(read(directory)).map(|pair| {
                    <[_; 2]>::from(pair)
                        .into_iter()
                        .flatten()
                        .reduce(|a, b| if b < a { b } else { a })
                })
            })
        };
        tightest(&self.own).zip(tightest(&self.shared)).map(|(own, borrowed)| Cap { own, borrowed })
    }

    fn limit(&self, file: &str) -> Seen<Cap<u64>> {
        self.cap(|directory| number(directory, file).map(|it| it.filter(|&it| it < NO_LIMIT)))
    }

    /// Whether even its innermost cgroup is shared.
    pub fn has_none_of_its_own(&self) -> bool {
        self.own.is_empty()
    }

    /// How much more it can take before it meets a limit that it shares. One of its own may stop it first.
    fn headroom(&self, limit_file: &str, usage_file: &str) -> Seen<u64> {
        let left = self.cap(|directory| {
            let both = number(directory, limit_file).zip(number(directory, usage_file));
            both.map(|(limit, used)| Some(limit?.saturating_sub(used.unwrap_or(0))))
        });
        self.limit(limit_file).zip(left).map(|(limit, left)| {
            left.borrowed.filter(|left| limit.own.is_none_or(|own| own > *left)).unwrap_or(u64::MAX)
        })
    }

    pub fn task_headroom(&self) -> Seen<u64> {
        self.headroom("pids.max", "pids.current")
    }

    pub fn memory_headroom(&self) -> Seen<u64> {
        if self.unified {
            self.headroom("memory.max", "memory.current")
        } else {
            self.headroom("memory.limit_in_bytes", "memory.usage_in_bytes")
        }
    }

    pub fn pids(&self) -> Seen<Cap<u64>> {
        self.limit("pids.max")
    }

    pub fn memory(&self) -> Seen<MemoryCap> {
        let (memory_file, swap_file) = if self.unified {
            ("memory.max", "memory.swap.max")
        } else {
            ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes")
        };
        let is_counted = self.own.iter().chain(&self.shared).any(|it| it.join(swap_file).exists());
        self.limit(memory_file).zip(self.limit(swap_file)).and_then(|(memory, swap)| {
            let with_swap = match (swap.own, memory.own) {
                (Some(swap), Some(memory)) if self.unified => Seen::Is(SwapCap::At(memory + swap)),
                (Some(both), _) if !self.unified => Seen::Is(SwapCap::At(both)),
                _ if is_counted => Seen::Is(SwapCap::Unlimited),
                _ => has_swap().map(|host_has_swap| SwapCap::Unaccounted { host_has_swap }),
            };
            with_swap.map(|with_swap| MemoryCap { memory, with_swap })
        })
    }

    pub fn cpu_quota(&self) -> Seen<Cap<Quota>> {
        self.cap(|directory| {
            let both = if self.unified {
                setting(directory, "cpu.max").map(|text| {
                    let (quota, period) = text.as_deref()?.split_once(' ')?;
                    quota.parse().ok().zip(period.parse().ok())
                })
            } else {
                (number(directory, "cpu.cfs_quota_us"))
                    .zip(number(directory, "cpu.cfs_period_us"))
                    .map(|(quota, period)| quota.zip(period))
            };
            let quota = |(quota, period_us): (u64, u64)| Quota {
                cores: quota as f64 / period_us as f64,
                period_us,
            };
            both.map(|both| both.map(quota))
        })
    }

    /// How many cores its own cpuset holds, if that is fewer than it would have without one.
    pub fn cpuset(&self) -> Seen<Option<usize>> {
        let file = if self.unified { "cpuset.cpus.effective" } else { "cpuset.effective_cpus" };
        let cores =
            |directory: &Path, file| setting(directory, file).map(|ranges| count_cores(&ranges?));
        let online = cores(Path::new("/sys/devices/system/cpu"), "online");
        self.cap(|directory| cores(directory, file)).zip(online).map(|(cap, online)| {
            cap.own.filter(|&own| cap.borrowed.or(online).is_some_and(|all| own < all))
        })
    }
}

impl MemoryCap {
    /// The same for a run that speaks of this one machine.
    pub fn on_this_machine(self) -> Seen<Self> {
        match self.with_swap {
            SwapCap::Unlimited => has_swap()
                .map(|has| if has { self } else { Self { with_swap: SwapCap::Absent, ..self } }),
            _ => Seen::Is(self),
        }
    }
}

/// A kernel that cannot swap has no such table.
fn has_swap() -> Seen<bool> {
    setting(Path::new("/proc"), "swaps").map(|table| table.is_some_and(|it| it.lines().count() > 1))
}

/// A controller's path in a process's `cgroup` file, and whether that is of the unified hierarchy.
fn place<'a>(table: &'a str, controller: &str) -> Option<(&'a Path, bool)> {
    let entries = || table.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (names, path) = entries()
        .find(|(names, _)| names.split(',').any(|name| name == controller))
        .or_else(|| entries().find(|(names, _)| names.is_empty()))?;
    Some((Path::new(path), names.is_empty()))
}

/// `None` where there is no such file, as for a controller that is off.
fn setting(directory: &Path, file: &str) -> Seen<Option<String>> {
    let path = directory.join(file);
    match fs::read_to_string(&path) {
        // The workload has ended, and its cgroup with it.
        Err(_) if !directory.exists() => Seen::Missed,
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::NODEV.raw_os_error()) => {
            Seen::Missed
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Seen::Is(None),
        read => Seen::of(path.display(), read).map(|text| Some(text.trim().into())),
    }
}

/// `None` also for "max" and -1, which mean no limit.
fn number(directory: &Path, file: &str) -> Seen<Option<u64>> {
    setting(directory, file).map(|text| text?.parse().ok())
}

fn count_cores(ranges: &str) -> Option<usize> {
    let width = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    ranges.split(',').map(width).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A workload in `/outer/inner`.
    fn unified(harness: &str, files: &[(&str, &str)]) -> (tempfile::TempDir, Lineage) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("outer/inner")).unwrap();
        for (file, text) in files {
            fs::write(root.path().join(file), text).unwrap();
        }
        let table = format!("1 0 0:9 / {} rw - cgroup2 none rw", root.path().display());
        let locate = |workload| {
            Lineage::locate(
                workload,
                &[&format!("0::{harness}\n")],
                &mounts::example(&table),
                "memory",
            )
        };
        assert!(locate("0::/../outer\n").is_none());
        let lineage = locate("0::/outer/inner\n").unwrap();
        (root, lineage)
    }

    const LIMITS: [(&str, &str); 6] = [
        ("outer/inner/cpu.max", "max 100000\n"),
        ("outer/cpu.max", "50000 100000\n"),
        ("outer/inner/pids.max", "90\n"),
        ("outer/pids.max", "40\n"),
        ("outer/inner/cpuset.cpus.effective", "0\n"),
        ("outer/cpuset.cpus.effective", "0\n"),
    ];
    const HALF: Option<Quota> = Some(Quota { cores: 0.5, period_us: 100_000 });

    #[test]
    fn an_ancestor_s_limit_counts() {
        let (_root, lineage) = unified("/outermost", &LIMITS);
        assert_eq!(lineage.cpu_quota(), Seen::Is(Cap { own: HALF, borrowed: None }));
        assert_eq!(lineage.pids(), Seen::Is(Cap { own: Some(40), borrowed: None }));
    }

    #[test]
    fn a_limit_that_the_harness_shares_is_not_the_sandbox_s() {
        for harness in ["/outer", "/outer/job"] {
            let (_root, lineage) = unified(harness, &LIMITS);
            assert_eq!(lineage.cpu_quota(), Seen::Is(Cap { own: None, borrowed: HALF }));
            assert_eq!(lineage.pids(), Seen::Is(Cap { own: Some(90), borrowed: Some(40) }));
            assert_eq!(lineage.cpuset(), Seen::Is(None));
        }
    }

    #[test]
    fn a_shared_limit_leaves_only_what_is_unused_unless_a_tighter_one_comes_first() {
        for (own, headroom) in [("max\n", 30), ("31\n", 30), ("30\n", u64::MAX)] {
            let files = [
                ("outer/pids.max", "40\n"),
                ("outer/pids.current", "10\n"),
                ("outer/inner/pids.max", own),
            ];
            let (_root, lineage) = unified("/outer/job", &files);
            assert_eq!(lineage.task_headroom(), Seen::Is(headroom));
        }
    }

    #[test]
    fn a_limit_that_cannot_be_read_is_not_a_missing_one() {
        let (root, lineage) = unified("/", &[]);
        assert_eq!(lineage.pids(), Seen::Is(Cap::default()));
        fs::create_dir(root.path().join("outer/inner/pids.max")).unwrap();
        assert!(matches!(lineage.pids(), Seen::OutOfSight(_)));
        fs::remove_dir_all(root.path().join("outer/inner")).unwrap();
        assert_eq!(lineage.pids(), Seen::Missed);
    }

    #[test]
    fn swap_adds_to_memory_on_the_unified_hierarchy() {
        for (swap, with_swap) in [("max\n", SwapCap::Unlimited), ("50\n", SwapCap::At(150))] {
            let files =
                [("outer/inner/memory.max", "100\n"), ("outer/inner/memory.swap.max", swap)];
            let (_root, lineage) = unified("/", &files);
            let memory = Cap { own: Some(100), borrowed: None };
            assert_eq!(lineage.memory(), Seen::Is(MemoryCap { memory, with_swap }));
        }
    }

    #[test]
    fn a_harness_in_a_cgroup_namespace_finds_a_workload_beside_it() {
        let root = tempfile::tempdir().unwrap();
        let pid = std::process::id().to_string();
        for (file, text) in [
            ("pods/pids.max", "900"),
            ("pods/a/witness/cgroup.procs", &pid),
            ("pods/b/pids.max", "64"),
            ("pods/b/app/cgroup.procs", "0"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        }
        let table = format!("1 0 0:9 /../../.. {} rw - cgroup2 none rw", root.path().display());
        let lineage =
            Lineage::locate("0::/../../b/app", &["0::/"], &mounts::example(&table), "pids");
        assert_eq!(lineage.unwrap().pids(), Seen::Is(Cap { own: Some(64), borrowed: Some(900) }));
    }

    #[test]
    fn core_lists_are_counted() {
        assert_eq!(count_cores("0-3,8"), Some(5));
        assert_eq!(count_cores(""), None);
    }
}
