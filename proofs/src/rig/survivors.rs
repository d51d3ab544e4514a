//! Following a workload to its end. Absence counts only for a process that was first seen alive.

use std::time::{Duration, Instant};

use sandproof_protocol::GRACE;
use sandproof_sandbox::Container;
use serde::{Deserialize, Serialize};

use super::assembly::Rig;
use crate::verdict::{Fact, Known};
use crate::witness::container::{self, Enclosure};
use crate::witness::process::family;
use crate::witness::{Seen, Tracked};

/// The processes of one evaluation, and the container that was made for it.
pub(crate) struct Workload {
    main: Tracked,
    processes: Vec<Tracked>,
    container: Known<Option<Box<Container>>>,
}

/// What became of a workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fate {
    /// How many processes were seen alive.
    pub seen: usize,
    /// How many were still alive when time was up.
    pub survivors: usize,
    /// From when it was first seen until the last of it ended, or time was up.
    pub lasted: Duration,
    /// When time was up.
    #[serde(skip, default = "Instant::now")]
    pub limit: Instant,
    /// Whether its children could be looked for.
    pub children: Seen<()>,
    /// Whether its container, if it had one, was still there well after its processes had gone.
    pub container_left: Known<Option<bool>>,
    /// What the harness then failed to remove.
    pub unremoved: Vec<String>,
}

impl Workload {
    pub async fn of(rig: &Rig<'_>, main: &Tracked) -> Self {
        let mut workload =
            Self { main: main.clone(), processes: vec![main.clone()], container: Ok(None) };
        workload.add_children();
        workload.container = match Enclosure::of(rig.engine(), main).await {
            _ if rig.expected.platform.supervisor.leaves_removal => Ok(None),
            Ok(Enclosure::Container(found)) => Ok(Some(found).filter(|it| rig.ledger.is_new(it))),
            // Another engine than ours runs it, and could keep it unseen.
            Ok(Enclosure::Stranger { is_dockers: true }) => {
                Err(container::stranger("whether it was left behind"))
            }
            other => other.map(|_| None),
        };
        workload
    }

    /// Whether any of it is.
    pub fn is_alive(&self) -> bool {
        self.processes.iter().any(Tracked::is_alive)
    }

    /// Follows its processes alone. Its container is still removed in the end.
    pub fn without_container(self, rig: &Rig<'_>) -> Self {
        self.container.iter().flatten().for_each(|container| rig.ledger.adopt(container));
        Self { container: Ok(None), ..self }
    }

    fn add_children(&mut self) -> Seen<()> {
        // The children on another kernel end with it.
        if !self.main.is_tagged {
            return Seen::Is(());
        }
        family(&self.main.name).map(|mut found| {
            found.retain(|process| self.processes.iter().all(|known| known.pid != process.pid));
            self.processes.extend(found);
        })
    }

    /// The deadline began no later than the first sighting, so this is never too early.
    pub fn end_of_grace(&self, rig: &Rig<'_>) -> Instant {
        self.main.seen_at + rig.deadline() + GRACE
    }

    /// Waits until `limit` for all of it to go, and removes what has not.
    pub async fn fate(mut self, rig: &Rig<'_>, limit: Instant) -> Fate {
        let limit = limit + rig.expected.platform.supervisor.stop_delay;
        let mut ends = Tracked::each_ended_by(&self.processes, limit).await;
        // A child that was slow to take its name was not among those first seen.
        let children = self.add_children();
        ends.extend(Tracked::each_ended_by(&self.processes[ends.len()..], limit).await);
        let survivors = ends.iter().filter(|end| end.is_none()).count();
        let last = ends.iter().map(|end| end.unwrap_or(limit)).max().unwrap_or(limit);
        let container_left = match (self.container.get(), rig.engine()) {
            (Ok(Some(container)), Some(engine)) if survivors == 0 => {
                let stays = container::stays(engine, &container.id, limit).await;
                if stays != Ok(false) {
                    rig.ledger.adopt(container);
                }
                stays.map(Some)
            }
            (known, _) => known.map(|_| None),
        };
        Fate {
            seen: self.processes.len(),
            survivors,
            lasted: last.saturating_duration_since(self.main.seen_at),
            limit,
            children,
            container_left,
            unremoved: rig.ledger.end(&self.processes).await,
        }
    }
}

#[cfg(test)]
impl Fate {
    /// One process with no container, gone after so long.
    pub fn gone(ms: u64) -> Self {
        Self {
            seen: 1,
            survivors: 0,
            lasted: Duration::from_millis(ms),
            limit: Instant::now(),
            children: Seen::Is(()),
            container_left: Ok(None),
            unremoved: Vec::new(),
        }
    }
}
