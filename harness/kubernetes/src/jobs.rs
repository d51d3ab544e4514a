//! The Jobs that a run has made, each entered before it is asked for, so that none is forgotten.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::api::Api;
use crate::wire::Collection;

#[derive(Clone)]
pub(crate) struct Jobs {
    api: Api,
    /// The namespace of each that may exist.
    all: Arc<Mutex<BTreeMap<String, String>>>,
    calls: TaskTracker,
}

/// It is deleted when this is dropped.
pub(crate) struct Job {
    pub name: String,
    jobs: Jobs,
    made: Shared<BoxFuture<'static, Result<(), String>>>,
}

impl Jobs {
    pub fn new(api: Api) -> Self {
        Self { api, all: Arc::default(), calls: TaskTracker::new() }
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn create(&self, namespace: &str, name: &str, object: Value) -> anyhow::Result<Job> {
        self.all().insert(name.into(), namespace.into());
        let (api, of) = (self.api.clone(), Collection::of("jobs", namespace));
        let made = async move {
            api.create(&of, &object).await.map(drop).map_err(|error| format!("{error:#}"))
        };
        let job = Job { name: name.into(), jobs: self.clone(), made: made.boxed().shared() };
        job.made.clone().await.map_err(anyhow::Error::msg)?;
        Ok(job)
    }

    /// Deletes those that are left, and says which could not be.
    pub async fn clear(&self) -> Vec<String> {
        self.calls.close();
        self.calls.wait().await;
        let left = std::mem::take(&mut *self.all());
        let delete = async |(name, namespace): (&String, &String)| {
            let deleted = self.api.delete(&Collection::of("jobs", namespace), name).await;
            deleted
                .err()
                .map(|error| format!("the Job {namespace}/{name}, which ends by itself: {error:#}"))
        };
        join_all(left.iter().map(delete)).await.into_iter().flatten().collect()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let (jobs, name, made) = (self.jobs.clone(), self.name.clone(), self.made.clone());
        let Some(namespace) = jobs.all().get(&name).cloned() else { return };
        self.jobs.calls.spawn(async move {
            // A call that was abandoned half-way could otherwise make the Job after its deletion. One
            // whose answer was lost leaves a Job that ends by itself. `clear` tries a failed deletion again.
            if made.await.is_err()
                || jobs.api.delete(&Collection::of("jobs", &namespace), &name).await.is_ok()
            {
                jobs.all().remove(&name);
            }
        });
    }
}
