//! The cgroup of one sandbox: a directory of the same name in each hierarchy.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use super::hierarchy::{Controller, Hierarchy};
use crate::cache;
use crate::error::{At, Error};
use crate::launch::{CPU_PERIOD, cpu_quota};
use crate::owner::Owner;
use crate::spec::Spec;
use crate::tuning::Tuning;

const EMPTY_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Cgroup {
    pub name: String,
    /// The name of a parent that it shares with other sandboxes, and that has the limits.
    pub shared: Option<String>,
    pub hierarchies: Vec<Hierarchy>,
}

impl Cgroup {
    pub(super) fn has(&self, controller: Controller) -> bool {
        self.hierarchies.iter().any(|hierarchy| hierarchy.has(controller))
    }

    pub(super) fn dirs(&self) -> impl Iterator<Item = (&Hierarchy, PathBuf)> {
        let below: PathBuf = self.shared.iter().chain([&self.name]).collect();
        self.hierarchies.iter().map(move |hierarchy| (hierarchy, hierarchy.parent.join(&below)))
    }

    /// Its directory, if it is a v2 cgroup.
    pub(super) fn unified_dir(&self) -> Option<PathBuf> {
        self.dirs().find(|(hierarchy, _)| hierarchy.unified).map(|(_, dir)| dir)
    }

    /// Makes it, with the limits of `spec`. After an error, `remove` takes what was made.
    pub(super) fn create(&self, spec: &Spec, tuning: &Tuning) -> Result<(), Error> {
        for (hierarchy, dir) in self.dirs() {
            let dir = match &self.shared {
                Some(shared) => make_under(hierarchy.parent.join(shared), &dir)?,
                // Others may read the limits, whatever the umask.
                None => cache::make_dir(&dir).at("create", &dir).map(|()| dir)?,
            };
            if let Some(bytes) = spec.memory.filter(|_| hierarchy.has(Controller::Memory)) {
                limit_memory(hierarchy, &dir, bytes, tuning.swap)?;
            }
            if let Some(cpus) = spec.cpus.filter(|_| hierarchy.has(Controller::Cpu)) {
                limit_cpu(hierarchy, &dir, cpus)?;
            }
            if let Some(pids) =
                spec.pids.filter(|_| hierarchy.has(Controller::Pids) && !tuning.nproc_for_pids)
            {
                set(&dir, "pids.max", pids)?;
            }
        }
        Ok(())
    }

    /// Moves the calling process in. It must have one thread.
    pub(super) fn join(&self) -> Result<(), Error> {
        // Moving "this thread" on v1 avoids a host-wide lock that waits for an RCU grace period.
        self.dirs().try_for_each(|(it, dir)| {
            set(&dir, if it.unified { "cgroup.procs" } else { "tasks" }, 0)
        })
    }

    /// Whether the kernel killed one of its processes for memory.
    pub(super) fn ran_out_of_memory(&self) -> bool {
        self.dirs().filter(|(it, _)| it.has(Controller::Memory)).any(|(it, dir)| {
            let file = dir.join(if it.unified { "memory.events" } else { "memory.oom_control" });
            let counts = fs::read_to_string(file).unwrap_or_default();
            counts
                .lines()
                .any(|line| line.strip_prefix("oom_kill ").is_some_and(|kills| kills != "0"))
        })
    }

    /// Sends SIGKILL to its present members.
    pub(super) fn kill(&self) {
        self.dirs().for_each(|(_, dir)| kill(&dir));
    }

    /// Lifts the CPU limit, under which even killed processes wait their turn to exit.
    pub(super) fn unthrottle(&self) {
        for (hierarchy, dir) in self.dirs().filter(|(it, _)| it.has(Controller::Cpu)) {
            let _ = if hierarchy.unified {
                set(&dir, "cpu.max", "max")
            } else {
                set(&dir, "cpu.cfs_quota_us", -1)
            };
        }
    }

    /// Kills its members and removes it, if it is there.
    pub(super) fn remove(&self) -> Result<(), Error> {
        let outcomes: Vec<_> = self.dirs().map(|(_, dir)| remove(&dir)).collect();
        if let Some(shared) = &self.shared {
            // The kernel refuses this until the last of the sandboxes has gone.
            self.hierarchies.iter().for_each(|it| drop(fs::remove_dir(it.parent.join(shared))));
        }
        outcomes.into_iter().collect()
    }
}

/// Makes `dir` in `shared`, which another sandbox may make or remove at any moment.
fn make_under(shared: PathBuf, dir: &Path) -> Result<PathBuf, Error> {
    let make = || {
        let _ = cache::make_dir(&shared);
        cache::make_dir(dir)
    };
    (0..100).fold(make(), |made, _| made.or_else(|_| make())).at("create", dir)?;
    Ok(shared)
}

fn set(dir: &Path, file: &str, value: impl ToString) -> Result<(), Error> {
    let path = dir.join(file);
    let opened = File::options().write(true).open(&path);
    opened.and_then(|mut file| file.write_all(value.to_string().as_bytes())).at("write", path)
}

fn limit_memory(hierarchy: &Hierarchy, dir: &Path, bytes: u64, swap: u64) -> Result<(), Error> {
    set(dir, if hierarchy.unified { "memory.max" } else { "memory.limit_in_bytes" }, bytes)?;
    match (hierarchy.unified, hierarchy.counts_swap) {
        (true, true) => set(dir, "memory.swap.max", swap),
        (false, true) => set(dir, "memory.memsw.limit_in_bytes", bytes.saturating_add(swap)),
        (_, false) => Ok(()),
    }
}

fn limit_cpu(hierarchy: &Hierarchy, dir: &Path, cpus: f64) -> Result<(), Error> {
    let quota = cpu_quota(cpus);
    if hierarchy.unified {
        return set(dir, "cpu.max", format!("{quota} {CPU_PERIOD}"));
    }
    // A new v1 cgroup has our period already. It refuses a quota above an ancestor's, which binds it.
    let is_tighter = |ancestor: &Path| {
        let number =
            |file| fs::read_to_string(ancestor.join(file)).ok()?.trim().parse::<f64>().ok();
        let rate = number("cpu.cfs_quota_us").zip(number("cpu.cfs_period_us"));
        rate.is_some_and(|(quota, period)| quota > 0.0 && quota / period <= cpus)
    };
    match set(dir, "cpu.cfs_quota_us", quota) {
        Err(_) if dir.ancestors().any(is_tighter) => Ok(()),
        outcome => outcome,
    }
}

/// The processes in the cgroup at `dir` that this pid namespace can see.
pub(super) fn members(dir: &Path) -> Vec<Pid> {
    let listed = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    listed.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
}

fn kill(dir: &Path) {
    if set(dir, "cgroup.kill", 1).is_ok() {
        return;
    }
    // A pid that is still listed after its pidfd was opened has not gone to a stranger.
    let open = |pid| Some((pid, pidfd_open(pid, PidfdFlags::empty()).ok()?));
    let opened: Vec<_> = members(dir).into_iter().filter_map(open).collect();
    let still = members(dir);
    for (_, pidfd) in opened.iter().filter(|(pid, _)| still.contains(pid)) {
        let _ = pidfd_send_signal(pidfd, Signal::KILL);
    }
}

fn remove(dir: &Path) -> Result<(), Error> {
    let began = Instant::now();
    loop {
        match fs::remove_dir(dir) {
            Err(error)
                if error.kind() == ErrorKind::ResourceBusy && began.elapsed() < EMPTY_WITHIN =>
            {
                kill(dir);
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(_) if !dir.exists() => return Ok(()),
            outcome => return outcome.at("remove", dir),
        }
    }
}

/// Removes the cgroups of dead supervisors, with whatever runs in them.
pub(super) fn sweep(hierarchies: &[Hierarchy]) {
    for entry in hierarchies.iter().flat_map(|hierarchy| cache::entries(&hierarchy.parent)) {
        let name = entry.file_name().to_string_lossy().into_owned();
        // A name with a suffix is a unit of systemd's.
        match Owner::of(&name).filter(|_| name.starts_with("sandproof-") && !name.contains('.')) {
            Some(Owner::Dead) => {
                let inside = cache::entries(&entry.path()).map(|it| it.path());
                let mut dirs = inside.filter(|path| path.is_dir()).chain([entry.path()]);
                if let Err(error) = dirs.try_for_each(|dir| remove(&dir)) {
                    tracing::warn!("{error}");
                }
            }
            // The kernel refuses this while anything runs in it.
            Some(Owner::OutOfSight)
                if cache::older_than(entry.metadata(), Duration::from_secs(3600)) =>
            {
                let _ = fs::remove_dir(entry.path());
            }
            _ => {}
        }
    }
}
