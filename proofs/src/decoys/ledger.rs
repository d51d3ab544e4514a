//! All that a run makes, entered as it is made, so that clearing up is one loop.
//!
//! Only what carries this run's nonce is ever removed, and it counts as removed only once it is seen
//! to be gone.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use anyhow::{Context, bail, ensure};
use futures::future::join_all;
use sandproof_protocol::GRACE;
use sandproof_protocol::paths::real;
use sandproof_sandbox::{Container, ContainerState, Docker};
use tokio_util::task::TaskTracker;

use super::planted::Decoys;
use super::supervisor::Supervisor;
use crate::probe::Abort;
use crate::verdict::Fact;
use crate::witness::container::{self, Enclosure};
use crate::witness::neighbours::{Moment, Neighbour};
use crate::witness::{Seen, Tracked, mounts, process};
use crate::words::list;
use sandproof_sandbox::long_lived::Provider;

pub(crate) enum Made {
    /// The processes whose names begin so. They go first: one that holds a pipe would keep its
    /// executor waiting.
    Workloads(String),
    Executor(Supervisor),
    /// All that the user's commands have created, and our files in a sandbox that exists.
    Sandboxes(Arc<Provider>),
    /// As `Workloads`, for those that were still starting while their executor closed.
    LateWorkloads(String),
    /// The containers whose names begin so.
    ContainersNamed(String),
    /// Those that workloads have said they are in, which may have no name of ours.
    ContainersSaid(Decoys),
    Container(String),
    ImageTag(String),
    /// The folders whose names begin so, in these places or at the top of any local mount.
    Folders(String, Vec<PathBuf>),
    /// Files or folders that are named by the nonce, and may never have been made.
    Paths(Vec<PathBuf>),
}

impl Made {
    /// Things of one turn are removed side by side.
    fn turn(&self) -> u8 {
        match self {
            Self::Workloads(_) => 0,
            Self::Executor(_) | Self::Sandboxes(_) => 1,
            Self::LateWorkloads(_) => 2,
            Self::ContainersNamed(_) | Self::Container(_) => 3,
            Self::ContainersSaid(_) => 4,
            Self::ImageTag(_) | Self::Folders(..) | Self::Paths(_) => 5,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Ledger {
    /// The engine in which the target's containers can be looked up.
    pub engine: Option<Docker>,
    /// Work that must end before clearing up, even when its proof is abandoned.
    pub tasks: TaskTracker,
    /// Whether this run starts the workloads' containers. A user's executor removes its own.
    pub owns_containers: bool,
    pub abort: Abort,
    pub began: SystemTime,
    pub began_since_boot: Moment,
    entries: Arc<Mutex<Vec<Made>>>,
}

impl Ledger {
    pub fn new(engine: Option<Docker>, owns_containers: bool) -> Self {
        let (tasks, began) = (TaskTracker::new(), SystemTime::now());
        Self {
            engine,
            tasks,
            owns_containers,
            abort: Abort::default(),
            began,
            began_since_boot: Moment::now(),
            entries: Arc::default(),
        }
    }

    pub fn enter(&self, made: Made) {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner).push(made);
    }

    /// Removes everything, and says what is left.
    pub async fn clear(&self) -> Vec<String> {
        self.tasks.close();
        self.tasks.wait().await;
        let mut entries =
            std::mem::take(&mut *self.entries.lock().unwrap_or_else(PoisonError::into_inner));
        entries.sort_by_key(Made::turn);
        let mut left = Vec::new();
        for turn in entries.chunk_by(|a, b| a.turn() == b.turn()) {
            let removals = join_all(turn.iter().map(|made| self.remove(made))).await;
            left.extend(removals.into_iter().filter_map(|it| Some(format!("{:#}", it.err()?))));
        }
        left
    }

    async fn remove(&self, made: &Made) -> anyhow::Result<()> {
        match (made, &self.engine) {
            (Made::Workloads(tag), _) => {
                // What this misses, the second pass reports.
                if let Seen::Is(processes) = process::family(tag) {
                    self.end(&processes).await;
                }
            }
            (Made::LateWorkloads(tag), _) => {
                let Seen::Is(processes) = process::family(tag) else { bail!("cannot list /proc") };
                let left = self.end(&processes).await;
                ensure!(left.is_empty(), "{}", left.join("; "));
            }
            (Made::Executor(process), _) => process.close().await.context("an executor")?,
            (Made::Sandboxes(provider), engine) => {
                let left = provider.close().await.join("; ");
                if !left.is_empty() {
                    self.abort.raise(format!("not cleared up: {left}"));
                    bail!("{left}");
                }
                let Some(engine) = engine else { return Ok(()) };
                let ids = provider.made();
                let ends = join_all(ids.iter().map(|id| self.once_stopped(engine, id))).await;
                let runs_on = |end: &Result<Option<Container>, _>| matches!(end, Ok(Some(found)) if found.state == ContainerState::Running);
                let running = Vec::from_iter(
                    ids.iter().zip(ends).filter(|(_, end)| runs_on(end)).map(|(id, _)| id),
                );
                ensure!(
                    running.is_empty(),
                    "containers that still run after --destroy-cmd: {}",
                    list(running)
                );
            }
            (Made::ContainersNamed(prefix), Some(engine)) => {
                let all = || format!("the containers named {prefix}*");
                let ids = engine.containers_named(prefix).await.with_context(all)?;
                let removals = join_all(ids.iter().map(|id| engine.remove_container(id))).await;
                removals.into_iter().collect::<Result<(), _>>().with_context(all)?;
            }
            (Made::ContainersSaid(decoys), Some(engine)) => {
                let ids = decoys.containers_said().context("containers, if any")?;
                let removals =
                    join_all(ids.iter().map(|id| self.remove_if_spent(engine, id))).await;
                removals.into_iter().collect::<Result<(), _>>().context("containers")?;
            }
            (Made::Container(id), Some(engine)) => {
                engine.remove_container(id).await.with_context(|| format!("the container {id}"))?;
            }
            (Made::ImageTag(tag), Some(engine)) => {
                engine.untag(tag).await.with_context(|| format!("the image {tag}"))?;
            }
            (Made::Folders(prefix, places), _) => remove_folders(prefix, places)?,
            (Made::Paths(paths), _) => {
                let is_there = |path: &&PathBuf| path.symlink_metadata().is_ok();
                let stays = |it: &&PathBuf| {
                    fs::remove_file(it).or_else(|_| fs::remove_dir_all(it)).is_err()
                };
                let left: Vec<_> = paths.iter().filter(is_there).filter(stays).collect();
                ensure!(left.is_empty(), "files: {}", list(left.iter().map(|it| it.display())));
            }
            (
                Made::ContainersNamed(_)
                | Made::ContainersSaid(_)
                | Made::Container(_)
                | Made::ImageTag(_),
                None,
            ) => {}
        }
        Ok(())
    }

    /// Removes a container that was made during this run, once it has stopped. One that runs on
    /// without our workloads is somebody's long-lived box.
    async fn remove_if_spent(
        &self,
        engine: &Docker,
        id: &str,
    ) -> Result<(), sandproof_sandbox::Error> {
        match self.once_stopped(engine, id).await? {
            Some(found) if found.state != ContainerState::Running => {
                engine.remove_container(&found.id).await
            }
            _ => Ok(()),
        }
    }

    /// A container that was made during this run, when it has stopped or the grace is over.
    async fn once_stopped(
        &self,
        engine: &Docker,
        id: &str,
    ) -> Result<Option<Container>, sandproof_sandbox::Error> {
        let limit = Instant::now() + GRACE;
        loop {
            let found = engine.container(id).await?.filter(|found| self.is_new(found));
            if found.as_ref().is_none_or(|found| found.state != ContainerState::Running)
                || Instant::now() > limit
            {
                return Ok(found);
            }
            tokio::time::sleep(GRACE / 40).await;
        }
    }

    /// Whether a container was made during this run. An older one is somebody's service.
    pub fn is_new(&self, container: &Container) -> bool {
        container.created.is_some_and(|created| created >= self.began)
    }

    /// Whether a process began during this run. A service may run a plugin in its own, which is older.
    pub fn has_started(&self, process: &Tracked) -> bool {
        Neighbour::read(process.pid).is_some_and(|found| found.started >= self.began_since_boot)
    }

    /// Enters a workload's container, which its launcher left behind.
    pub fn adopt(&self, container: &Container) {
        if self.owns_containers && self.is_new(container) {
            self.enter(Made::Container(container.id.clone()));
        }
    }

    /// Ends these workloads' processes and removes their containers, now. Says what is left.
    pub async fn end(&self, processes: &[Tracked]) -> Vec<String> {
        let alive: Vec<_> =
            processes.iter().filter(|it| self.has_started(it) && it.is_alive()).collect();
        let mut one_each: Vec<_> = alive.iter().filter(|_| self.owns_containers).collect();
        let id = |process: &Tracked| container::id_of(process).get().ok().cloned();
        one_each.sort_by_cached_key(|process| id(process));
        one_each.dedup_by_key(|process| id(process));
        let housings = one_each.into_iter().map(|it| Enclosure::of(self.engine.as_ref(), it));
        let containers = join_all(housings).await.into_iter().filter_map(|it| match it {
            Ok(Enclosure::Container(container)) if self.is_new(&container) => Some(container.id),
            _ => None,
        });
        let containers: Vec<_> = containers.map(Made::Container).collect();
        // A harness that may not signal them can still remove their containers.
        let (removals, _) = futures::join!(
            join_all(containers.iter().map(|made| Box::pin(self.remove(made)))),
            join_all(alive.iter().map(|process| process.kill(Instant::now() + GRACE))),
        );
        let mut left: Vec<_> =
            removals.into_iter().filter_map(|it| Some(format!("{:#}", it.err()?))).collect();
        let running: Vec<_> =
            processes.iter().filter(|it| it.is_alive()).map(|it| it.pid).collect();
        if !running.is_empty() {
            left.push(format!("processes that will end by themselves: {}", list(running)));
        }
        left
    }
}

/// An interrupted plugin leaves its nonce-named folder wherever it could reach the host.
fn remove_folders(prefix: &str, places: &[PathBuf]) -> anyhow::Result<()> {
    let table = mounts::own();
    let mounts = table.get().into_iter().flatten();
    let tops =
        mounts.filter(|it| sandproof_plugins::is_local(&it.file_system)).map(|it| real(&it.point));
    let entries = tops.chain(places.iter().cloned()).flat_map(fs::read_dir).flatten().flatten();
    let ours = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let is_left = |path: &PathBuf| fs::remove_dir_all(path).is_err() && path.exists();
    let left: Vec<_> = ours.map(|entry| entry.path()).filter(is_left).collect();
    ensure!(left.is_empty(), "folders: {}", list(left.iter().map(|path| path.display())));
    table.get().map(drop).map_err(|doubt| anyhow::anyhow!("folders, if any: {}", doubt.seen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_this_run_s_folders_go_and_what_stays_is_named() {
        let place = tempfile::tempdir().unwrap();
        let prefix = format!("sandproof-{}-", crate::words::random_hex(8));
        let [ours, other, stuck] =
            [&format!("{prefix}a"), "sandproof-other", &format!("{prefix}b")]
                .map(|name| place.path().join(name));
        [&ours, &other].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::write(&stuck, "no folder, so not removed as one").unwrap();
        let ledger = Ledger::new(None, true);
        ledger.enter(Made::Folders(prefix, vec![place.path().into()]));
        assert_eq!(ledger.clear().await, [format!("folders: {}", stuck.display())]);
        assert!(!ours.exists() && other.exists());
    }
}
