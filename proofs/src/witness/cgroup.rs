//! The limits that the kernel holds for a process: the tightest of its cgroup and its ancestors.

use std::fs;
use std::path::{Path, PathBuf};

use super::Tracked;
use super::mounts::{self, Mount};

/// cgroup v1 spells "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// One controller's directories for a process, innermost first.
pub(crate) struct Lineage {
    directories: Vec<PathBuf>,
    unified: bool,
}

/// What a process may keep in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryCap {
    pub memory: Option<u64>,
    pub with_swap: SwapCap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SwapCap {
    /// Memory and swap together.
    At(u64),
    Unlimited,
    /// The kernel does not count swap by cgroup.
    Unaccounted {
        host_has_swap: bool,
    },
}

impl Lineage {
    /// `None` where this host does not show the process's cgroup for that controller.
    pub fn of(process: &Tracked, controller: &str) -> Option<Self> {
        Self::locate(&process.read("cgroup")?, &mounts::own(), controller)
    }

    fn locate(cgroups: &str, mounts: &[Mount], controller: &str) -> Option<Self> {
        let has = |names: &str| names.split(',').any(|name| name == controller);
        let entries = || cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (names, path) = entries()
            .find(|(names, _)| has(names))
            .or_else(|| entries().find(|(names, _)| names.is_empty()))?;
        let unified = names.is_empty();
        let serves = |mount: &&Mount| match mount.file_system.as_str() {
            "cgroup2" => unified,
            "cgroup" => !unified && has(&mount.super_options),
            _ => false,
        };
        mounts.iter().filter(serves).find_map(|mount| {
            let below = Path::new(path).strip_prefix(&mount.root).ok()?;
            let directories: Vec<_> = below.ancestors().map(|a| mount.point.join(a)).collect();
            (!below.starts_with("..") && directories[0].is_dir())
                .then_some(Self { directories, unified })
        })
    }

    fn tightest(&self, file: &str) -> Option<u64> {
        let limits = self.directories.iter().filter_map(|directory| number(directory, file));
        limits.filter(|&limit| limit < NO_LIMIT).min()
    }

    fn has(&self, file: &str) -> bool {
        self.directories.iter().any(|directory| directory.join(file).exists())
    }

    pub fn pids(&self) -> Option<u64> {
        self.tightest("pids.max")
    }

    pub fn memory(&self) -> MemoryCap {
        let (memory_file, swap_file) = match self.unified {
            true => ("memory.max", "memory.swap.max"),
            false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"),
        };
        let memory = self.tightest(memory_file);
        let with_swap = match (self.tightest(swap_file), memory) {
            (Some(swap), Some(memory)) if self.unified => SwapCap::At(memory + swap),
            (Some(both), _) if !self.unified => SwapCap::At(both),
            _ if self.has(swap_file) => SwapCap::Unlimited,
            _ => {
                let swaps = fs::read_to_string("/proc/swaps").unwrap_or_default();
                SwapCap::Unaccounted { host_has_swap: swaps.lines().count() > 1 }
            }
        };
        MemoryCap { memory, with_swap }
    }

    /// The tightest CPU quota in cores, with its period in microseconds.
    pub fn cpu_quota(&self) -> Option<(f64, u64)> {
        let quota = |directory: &PathBuf| {
            let (quota, period) = if self.unified {
                let both = fs::read_to_string(directory.join("cpu.max")).ok()?;
                let (quota, period) = both.trim().split_once(' ')?;
                (quota.parse::<u64>().ok()?, period.parse().ok()?)
            } else {
                (number(directory, "cpu.cfs_quota_us")?, number(directory, "cpu.cfs_period_us")?)
            };
            Some((quota as f64 / period as f64, period))
        };
        self.directories.iter().filter_map(quota).min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// How many cores its cpuset holds, if that is fewer than the host's.
    pub fn cpuset(&self) -> Option<usize> {
        let file = if self.unified { "cpuset.cpus.effective" } else { "cpuset.effective_cpus" };
        let cores = |path: PathBuf| count_cores(&fs::read_to_string(path).ok()?);
        let own = self.directories.iter().find_map(|directory| cores(directory.join(file)))?;
        (own < cores("/sys/devices/system/cpu/online".into())?).then_some(own)
    }
}

/// `None` also for "max" and -1, which mean no limit.
fn number(directory: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(directory.join(file)).ok()?.trim().parse().ok()
}

fn count_cores(ranges: &str) -> Option<usize> {
    let width = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    ranges.trim().split(',').map(width).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unified(files: &[(&str, &str)]) -> (tempfile::TempDir, Lineage) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("outer/inner")).unwrap();
        for (file, text) in files {
            fs::write(root.path().join(file), text).unwrap();
        }
        let table = format!("1 0 0:9 / {} rw - cgroup2 none rw", root.path().display());
        let mounts = mounts::parse(&table);
        assert!(Lineage::locate("0::/../outer\n", &mounts, "memory").is_none());
        let lineage = Lineage::locate("0::/outer/inner\n", &mounts, "memory").unwrap();
        (root, lineage)
    }

    #[test]
    fn an_ancestor_s_limit_counts() {
        let (_root, lineage) = unified(&[
            ("outer/inner/cpu.max", "max 100000\n"),
            ("outer/cpu.max", "50000 100000\n"),
            ("outer/inner/pids.max", "90\n"),
            ("outer/pids.max", "40\n"),
        ]);
        assert_eq!(lineage.cpu_quota(), Some((0.5, 100_000)));
        assert_eq!(lineage.pids(), Some(40));
    }

    #[test]
    fn swap_adds_to_memory_on_the_unified_hierarchy() {
        for (swap, expected) in [("max\n", SwapCap::Unlimited), ("50\n", SwapCap::At(150))] {
            let (_root, lineage) = unified(&[
                ("outer/inner/memory.max", "100\n"),
                ("outer/inner/memory.swap.max", swap),
            ]);
            assert_eq!(lineage.memory(), MemoryCap { memory: Some(100), with_swap: expected });
        }
    }

    #[test]
    fn core_lists_are_counted() {
        assert_eq!(count_cores("0-3,8\n"), Some(5));
        assert_eq!(count_cores("\n"), None);
    }
}
