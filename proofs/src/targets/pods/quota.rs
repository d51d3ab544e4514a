//! Starting pods where a quota or a node has room for only a few.

use std::cell::Cell;
use std::time::{Duration, Instant};

use sandproof_kubernetes::{Cluster, Pod, Refusal, Template};

/// How long the cluster may still count a pod that has gone.
const LAG: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);

/// A cluster, and the pods of this run that will soon make way for others.
pub(crate) struct Quota {
    pub cluster: Cluster,
    passing: Cell<usize>,
    freed: Cell<Option<Instant>>,
}

/// Counts a pod as one that will end by itself, for as long as it lives.
pub(crate) struct Passing<'a>(&'a Quota);

impl Quota {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, passing: Cell::new(0), freed: Cell::new(None) }
    }

    /// A refusal for want of room is final only when no pod of ours is about to leave some.
    /// `wait` is what passes between two tries.
    pub async fn start(
        &self,
        template: &Template,
        wait: impl AsyncFn(Duration),
    ) -> anyhow::Result<Pod> {
        let mut template = template.clone();
        loop {
            let error = match self.cluster.start(&template).await {
                Err(error) if error.downcast_ref().is_some_and(Refusal::is_for_room) => error,
                started => return started,
            };
            let may_clear =
                self.passing.get() > 0 || self.freed.get().is_some_and(|it| it.elapsed() < LAG);
            match template.asking_less().filter(|_| error.root_cause().to_string().contains("cpu"))
            {
                Some(less) => template = less,
                None if may_clear => wait(PAUSE).await,
                None => return Err(error),
            }
        }
    }

    pub fn passing(&self) -> Passing<'_> {
        self.passing.set(self.passing.get() + 1);
        Passing(self)
    }
}

impl Drop for Passing<'_> {
    fn drop(&mut self) {
        self.0.passing.set(self.0.passing.get() - 1);
        self.0.freed.set(Some(Instant::now()));
    }
}
