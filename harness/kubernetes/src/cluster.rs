//! The pods of one run: starting each, and seeing them all gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use crate::client::Client;
use crate::guest::Guest;
use crate::job_watch::{ByJob, JobWatch};
use crate::jobs::Jobs;
use crate::json::{name, named, text};
use crate::pod::{Door, Pod};
use crate::pod_facts::mount_points;
use crate::progress::{Progress, progress, said};
use crate::template::{RUN_LABEL, Template};
use crate::wire::{Collection, Stream};
use sandproof_protocol::pod::POD_ARGUMENT;

/// How long a pod may take to run, its image's pull included.
const STARTS_WITHIN: Duration = Duration::from_secs(300);

/// How long a kubelet may take to say anything of a pod that it was given.
const CLAIMS_WITHIN: Duration = Duration::from_secs(30);

const GOES_WITHIN: Duration = Duration::from_secs(30);

/// How long the kubelet may take to tell why a container ended.
const TELLS_WITHIN: Duration = Duration::from_secs(5);

/// A cluster, for one run.
pub struct Cluster {
    /// What reads from it.
    pub client: Client,
    guest: Arc<Guest>,
    run: String,
    /// What the name of each Job begins with.
    prefix: String,
    life: Duration,
    /// For each namespace, its pods and the warnings about them.
    boards: HashMap<String, (JobWatch, JobWatch)>,
    started: AtomicU32,
    has_tar: AtomicBool,
    jobs: Jobs,
}

impl Client {
    /// Begins to watch the namespaces in which pods will be started. `run` is a few random letters
    /// and digits, and no pod lasts longer than `life` once it runs.
    pub async fn begin(
        self,
        namespaces: &[&String],
        guest: Arc<Guest>,
        run: String,
        life: Duration,
    ) -> anyhow::Result<Cluster> {
        self.require_version().await?;
        let (prefix, mut boards) = (format!("sandproof-{run}-"), HashMap::new());
        for &namespace in namespaces {
            let pods = Collection {
                labels: format!("{RUN_LABEL}={run}"),
                ..Collection::of("pods", namespace)
            };
            let warnings =
                Collection { fields: "type=Warning".into(), ..Collection::of("events", namespace) };
            let both = tokio::try_join!(
                JobWatch::open(&self.api, pods, &prefix),
                JobWatch::open(&self.api, warnings, &prefix)
            )?;
            boards.insert(namespace.clone(), both);
        }
        let (jobs, life) = (Jobs::new(self.api.clone()), STARTS_WITHIN + life);
        Ok(Cluster {
            client: self,
            guest,
            run,
            prefix,
            life,
            boards,
            started: 0.into(),
            has_tar: true.into(),
            jobs,
        })
    }
}

impl Cluster {
    /// Starts a pod, and brings the guest in. If the cluster will not run it, the error is a `Refusal`.
    pub async fn start(&self, template: &Template) -> anyhow::Result<Pod> {
        let Template { namespace, container, role, .. } = template;
        let name = format!("{}{}", self.prefix, self.started.fetch_add(1, Ordering::Relaxed));
        let started = async {
            let object = template.clone().job(&name, &self.run, &self.guest, self.life);
            let job = self.jobs.create(namespace, &name, object).await?;
            let object = self.running(namespace, &name, container).await?;
            let door = Door::of(&self.client.api, &object, container);
            let paths =
                Vec::from_iter(mount_points(named(&object["spec"]["containers"], container)));
            let (greeting, _lifeline) = match door
                .furnish(self.guest.files_for(role), &self.has_tar, &paths)
                .await
            {
                Err(_) if self.was_killed(&door, &name).await => bail!(
                    "it ran out of memory. On this node the guest's files count against its limit, so it needs a higher one"
                ),
                furnished => furnished?,
            };
            anyhow::Ok(Pod { _lifeline, job, door, object, greeting })
        };
        let failure = || format!("the {role} pod does not start in the namespace {namespace}");
        started.await.with_context(failure)
    }

    async fn running(&self, namespace: &str, job: &str, container: &str) -> anyhow::Result<Value> {
        let (pods, warnings) = self.boards.get(namespace).context("it is not watched")?;
        let (mut pods, mut warnings) = (pods.now.clone(), warnings.now.clone());
        let (limit, mut claim_by, mut was_there) = (Instant::now() + STARTS_WITHIN, None, false);
        loop {
            let [pod, warning] = [&mut pods, &mut warnings]
                .map(|all| all.borrow_and_update().get(job).cloned().unwrap_or_default());
            if was_there && pod.is_null() {
                bail!("something deleted it");
            }
            was_there = !pod.is_null();
            let (until, why) = match progress(&pod, &warning, container) {
                Progress::Running => return Ok(pod),
                Progress::Refused(refusal)
                    if !self.guest.is_early()
                        && refusal.0.contains(r#""sh": executable file not found"#) =>
                {
                    return Err(refusal).context(
                        "its image has no sh to stream the guest in with; give --guest-image",
                    );
                }
                Progress::Refused(refusal) => return Err(refusal.into()),
                Progress::Unclaimed => {
                    let why = format!(
                        "the kubelet of {} does not take it up",
                        text(&pod["spec"]["nodeName"])
                    );
                    (*claim_by.get_or_insert(Instant::now() + CLAIMS_WITHIN), why)
                }
                Progress::Waiting => (
                    limit,
                    format!(
                        "it does not run after {} s. {}",
                        STARTS_WITHIN.as_secs(),
                        said(&warning)
                    ),
                ),
            };
            let news = async {
                tokio::select! { it = pods.changed() => it, it = warnings.changed() => it }
            };
            timeout_at(until, news).await.context(why)??;
        }
    }

    /// Starts our binary in a pod, in this role.
    pub async fn exec(&self, pod: &Pod, role: &str) -> anyhow::Result<Stream> {
        pod.door.open(&self.guest.words(&[role])).await
    }

    /// Has a pod send a word to these addresses.
    pub async fn knock(&self, from: &Pod, word: &str, addresses: &[String]) -> anyhow::Result<()> {
        from.door
            .run(
                &[self.guest.words(&[POD_ARGUMENT, "knock", word]), addresses.to_vec()].concat(),
                &[],
            )
            .await
    }

    /// Once it is awaited: whether the kernel has ended the pod's container for its memory.
    pub fn ran_out_of_memory(&self, pod: &Pod) -> impl Future<Output = bool> + Send + use<> {
        self.was_killed(&pod.door, &pod.job.name)
    }

    fn was_killed(&self, door: &Door, job: &str) -> impl Future<Output = bool> + Send + use<> {
        let ([namespace, _, container], job) = (door.names.clone(), job.to_owned());
        let mut pods = self.boards[&namespace].0.now.clone();
        async move {
            let was_killed = |all: &ByJob| {
                let status =
                    all.get(&job).map(|it| named(&it["status"]["containerStatuses"], &container));
                status.is_some_and(|it| it["state"]["terminated"]["reason"] == "OOMKilled")
            };
            matches!(timeout(TELLS_WITHIN, pods.wait_for(was_killed)).await, Ok(Ok(_)))
        }
    }

    /// Removes every Job of this run, and says what is not then seen to be gone.
    pub async fn clear(&self) -> Vec<String> {
        let mut left = self.jobs.clear().await;
        let limit = Instant::now() + if left.is_empty() { GOES_WITHIN } else { Duration::ZERO };
        for (namespace, (pods, _)) in &self.boards {
            let _ = timeout_at(limit, pods.now.clone().wait_for(ByJob::is_empty)).await;
            left.extend(
                pods.now.borrow().values().map(|it| format!("the pod {namespace}/{}", name(it))),
            );
        }
        left
    }
}
