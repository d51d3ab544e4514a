//! What the engine says of a workload's container. Only its "no such container" means gone.

use std::time::{Duration, Instant};

use procfs::process::Process;
use sandproof_sandbox::{Container, ContainerState, Docker};
use tokio::time::sleep;

use super::process::Tracked;
use super::seen::Seen;
use crate::verdict::{Doubt, Fact, Known};

const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(50);

/// How long after its processes have gone a container's removal must have begun.
const REMOVAL_TIME: Duration = Duration::from_secs(5);

/// What a process runs in.
pub(crate) enum Enclosure {
    /// No container, or the harness's own.
    Bare,
    Container(Box<Container>),
    /// A container that no engine within reach has.
    Stranger {
        /// Whether its cgroup is named as Docker names them.
        is_dockers: bool,
    },
}

/// The doubt about a container that no engine answers for.
pub(crate) fn stranger(what: &str) -> Doubt {
    Doubt::new(format!("no engine within reach has the workload's container, to say {what}"))
        .cure("Set DOCKER_HOST to the engine that runs it, and let this user reach that.")
}

fn silent(error: impl std::fmt::Display) -> Doubt {
    Doubt::new(format!("the engine did not say what became of a container: {error}"))
        .cure("Check the engine.")
        .transient()
}

/// The container's id in a process's `cgroup` file, and the line that holds it.
pub(crate) fn id_in(cgroups: &str) -> Option<(&str, &str)> {
    cgroups.lines().rev().find_map(|line| {
        let mut words = line.rsplit(|c: char| !c.is_ascii_hexdigit());
        Some((words.find(|word| word.len() == 64)?, line))
    })
}

/// The same for a workload, unless the harness runs in that container too.
pub(crate) fn id_of(process: &Tracked) -> Seen<Option<(String, String)>> {
    process.read("cgroup").zip(Seen::text("/proc/self/cgroup")).map(|(cgroups, own)| {
        id_in(&cgroups)
            .filter(|(id, _)| !own.contains(id))
            .map(|(id, line)| (id.into(), line.into()))
    })
}

impl Enclosure {
    pub async fn of(engine: Option<&Docker>, process: &Tracked) -> Known<Self> {
        let Some((id, cgroup)) = id_of(process).get()?.clone() else { return Ok(Self::Bare) };
        let found = match engine {
            Some(engine) => engine.container(&id).await.map_err(silent)?,
            None => None,
        };
        match found {
            Some(container) => Ok(Self::Container(Box::new(container))),
            // It may have been removed already.
            None if !process.is_alive() => Seen::<()>::Missed.get().map(|()| Self::Bare),
            None => Ok(Self::Stranger { is_dockers: cgroup.contains("docker") }),
        }
    }
}

/// Waits for a container to go, and says whether it stayed. A removal under way is waited out.
pub(crate) async fn stays(engine: &Docker, id: &str, at_least_until: Instant) -> Known<bool> {
    let limit = at_least_until.max(Instant::now() + REMOVAL_TIME);
    while let Some(container) = engine.container(id).await.map_err(silent)? {
        match container.state {
            _ if Instant::now() < limit => {}
            // A busy engine is slow to learn of the exit, and slow to remove.
            ContainerState::Removing | ContainerState::Running => {
                if Instant::now() > limit + PATIENCE {
                    return Err(silent("its removal does not end"));
                }
            }
            _ => return Ok(true),
        }
        sleep(PAUSE).await;
    }
    Ok(false)
}

/// The arguments of the conmon that watches a workload's container, as it does Podman's and CRI-O's.
pub(crate) fn conmon_of(process: &Tracked) -> Option<Vec<String>> {
    let parent = |it: &Process| Process::new(it.stat().ok()?.ppid).ok();
    let mut line = std::iter::successors(Process::new(process.pid).ok(), parent);
    let conmon = line.find(|it| it.stat().is_ok_and(|stat| stat.comm == "conmon"))?;
    let (id, _) = id_of(process).get().ok()?.clone()?;
    conmon.cmdline().ok().filter(|words| words.contains(&id))
}
