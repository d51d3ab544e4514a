//! What the cluster last said of this run's Jobs, kept up by two watches for each namespace.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::json::{items, text};
use crate::wire::{Change, Collection};

const PAUSE: Duration = Duration::from_secs(1);

/// An object for each Job, by the Job's name.
pub(crate) type ByJob = HashMap<String, Value>;

/// One watch.
pub(crate) struct JobWatch {
    pub now: watch::Receiver<ByJob>,
    _task: AbortOnDropHandle<()>,
}

struct Watcher {
    api: Api,
    of: Collection,
    /// What the name of each of this run's Jobs begins with.
    prefix: String,
    now: watch::Sender<ByJob>,
}

impl Watcher {
    /// The Job of a pod, or of what an event is about.
    fn job(&self, object: &Value) -> Option<String> {
        let about = object.get("involvedObject").unwrap_or(&object["metadata"]);
        let number = text(&about["name"]).strip_prefix(&self.prefix)?.split('-').next()?;
        Some(format!("{}{number}", self.prefix))
    }

    async fn begin(&self) -> anyhow::Result<BoxStream<'static, Change>> {
        let list = self.api.list(&self.of).await?;
        let ours = items(&list["items"]).iter().filter_map(|it| Some((self.job(it)?, it.clone())));
        self.now.send_replace(ours.collect());
        self.api.watch(&self.of, text(&list["metadata"]["resourceVersion"])).await
    }

    async fn keep_up(self, mut changes: BoxStream<'static, Change>) {
        loop {
            while let Some(change) = changes.next().await {
                let (Change::Is(object) | Change::Gone(object)) = &change;
                let Some(job) = self.job(object) else { continue };
                self.now.send_modify(|all| match change {
                    Change::Is(object) => drop(all.insert(job, object)),
                    Change::Gone(_) => drop(all.remove(&job)),
                });
            }
            tokio::time::sleep(PAUSE).await;
            // Whoever waits for news has a timeout of its own.
            changes = self.begin().await.unwrap_or_else(|_| futures::stream::empty().boxed());
        }
    }
}

impl JobWatch {
    pub async fn open(api: &Api, of: Collection, prefix: &str) -> anyhow::Result<Self> {
        let (sender, now) = watch::channel(ByJob::new());
        let watcher = Watcher { api: api.clone(), of, prefix: prefix.into(), now: sender };
        let changes = watcher.begin().await?;
        Ok(Self { now, _task: AbortOnDropHandle::new(tokio::spawn(watcher.keep_up(changes))) })
    }
}
