//! All that a proof may use: the executor under test, the expected limits, and the witnesses.
//!
//! A lab never tells a proof whether a weakening is on.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, future, stream};
use sandproof_plugins::Plugin;
use sandproof_protocol::{Allowances, GRACE, Limits};
use sandproof_sandbox::{Pin, Workspace};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use crate::client::{Client, Endpoint, Sent};
use crate::finding::{Finding, Judged};
use crate::probe::Probe;
use crate::session::Session;
use crate::stage::{self, Backend, Decoys, Opened, Plan};
use crate::target::Target;
use crate::weakening::Weakening;
use crate::witness::{Tracked, Witness};
use crate::{random_hex, survivors};

/// How long after the grace every plugin process has ended by itself.
const SELF_EXPIRY: Duration = Duration::from_millis(4500);

/// What an executor may need, beyond the deadline and grace, to start and remove a sandbox.
const OVERHEAD: Duration = Duration::from_secs(10);

/// The room that a report may take beside the guest's output.
pub(crate) const REPORT_ROOM: u64 = 1 << 20;

pub(crate) struct Lab {
    pub target: Rc<Target>,
    pub limits: Limits,
    pub allow: Allowances,
    pub jobs: usize,
    /// Whether the proof that runs now is the only one, so that no other can explain a delay.
    pub alone: Cell<bool>,
    pub witness: Witness,
    pub decoys: Decoys,
    pub began: jiff::Timestamp,
    /// Names this lab's containers, tags and folders.
    pub nonce: String,
    /// The executor under test.
    pub client: Client,
    /// Its process, where it is ours.
    pub stage: Option<Opened>,
    /// Work that must end before the lab is cleared, even when its proof is abandoned.
    pub tasks: TaskTracker,
    /// Image tags to remove at the end.
    pub tags: RefCell<Vec<String>>,
    plan: Option<Plan>,
    processes: RefCell<Vec<Rc<Mutex<stage::Process>>>>,
    _workspace: Workspace,
}

/// A further copy of the executor, for a proof that measures, misconfigures or kills one.
pub(crate) struct SideStage {
    pub client: Client,
    pub pid: u32,
    process: Rc<Mutex<stage::Process>>,
}

impl SideStage {
    pub async fn crash(&self) -> std::io::Result<()> {
        self.process.lock().await.crash().await
    }
}

impl Lab {
    /// Plants the decoys, and only then starts the executor, whose pool must come after them.
    pub async fn open(
        session: &Session,
        target: Rc<Target>,
        weakening: Option<&Weakening>,
        pool: usize,
    ) -> anyhow::Result<Self> {
        let (limits, began) = (session.limits, jiff::Timestamp::now());
        let workspace = Workspace::create()?;
        let decoys = Decoys::plant(workspace.path())
            .with_context(|| format!("cannot write in {}", workspace.path().display()))?;
        let plan = |backend, pin: Pin, pool| Plan {
            binary: session.binary.clone(),
            backend,
            limits,
            image_ref: Some(pin.reference),
            image_digest: Some(pin.digest),
            pool,
            guardian: sandproof_sandbox::unique_name(),
            token: random_hex(24),
            decoys: decoys.clone(),
            weakening: weakening.map(|weakening| weakening.name.to_owned()),
        };
        let plan = match &*target {
            Target::Reference(reference) => {
                let on_engine = target.engine().is_some();
                let backend = if on_engine { Backend::Docker } else { Backend::Embedded };
                Ok(plan(backend, reference.pin.clone(), pool))
            }
            Target::Command { command, stop, image, .. } => {
                let backend = Backend::Command {
                    command: command.clone(),
                    stop: stop.clone(),
                    image: image.dir().into(),
                    engine_id: target.loaded_image().map(|(_, _, pin)| pin.reference.clone()),
                };
                Ok(plan(backend, image.pin(), 0))
            }
            Target::Executor { endpoint, .. } => Err(endpoint.clone()),
        };
        let mut processes = Vec::new();
        let (endpoint, stage, plan) = match plan {
            Err(endpoint) => (endpoint, None, None),
            Ok(plan) => {
                let mut process = stage::Process::spawn(&plan)?;
                let opened = process.open(&plan).await?;
                processes.push(Rc::new(Mutex::new(process)));
                (Endpoint::new(&opened.url, &plan.token)?, Some(opened), Some(plan))
            }
        };
        Ok(Self {
            client: client(endpoint, &limits, session.jobs)?,
            target,
            limits,
            allow: session.allow.clone(),
            jobs: session.jobs,
            alone: Cell::new(session.jobs == 1),
            witness: Witness::new(),
            decoys,
            began,
            nonce: random_hex(8),
            stage,
            tasks: TaskTracker::new(),
            tags: RefCell::default(),
            plan,
            processes: RefCell::new(processes),
            _workspace: workspace,
        })
    }

    /// Ends every executor of ours, and removes all that carries this lab's nonce.
    pub async fn close(self) {
        // Survivors go first: one that holds a pipe would keep its executor waiting.
        survivors::remove(&self, self.witness.all_tagged()).await;
        let processes = self.processes.take();
        future::join_all(processes.iter().map(async |p| p.lock().await.close().await)).await;
        survivors::remove(&self, self.witness.all_tagged()).await;
        survivors::remove_named(&self).await;
        self.tasks.close();
        self.tasks.wait().await;
        if let Some(engine) = self.target.engine() {
            for tag in self.tags.take() {
                let _ = engine.untag(&tag).await;
            }
        }
        survivors::remove_folders(&self);
    }

    /// Whether the executor is the user's, which may answer in other shapes and is never touched.
    pub fn is_foreign(&self) -> bool {
        self.plan.is_none()
    }

    /// The time that one request may take when nothing is ahead of it.
    pub fn turn(&self) -> Duration {
        turn(&self.limits)
    }

    /// A new path in this lab's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.decoys.home.join(format!("{name}-{}", random_hex(4)))
    }

    /// Another executor like the one under test, with no pool, and with this image if one is given.
    pub async fn side_stage(&self, image: Option<(&str, Option<&str>)>) -> Judged<SideStage> {
        let start = async {
            let mut plan = Plan { pool: 0, ..self.plan.clone().context("it is not ours")? };
            if let Some((reference, digest)) = image {
                (plan.image_ref, plan.image_digest) =
                    (Some(reference.into()), digest.map(Into::into));
            }
            let process = Rc::new(Mutex::new(stage::Process::spawn(&plan)?));
            self.processes.borrow_mut().push(process.clone());
            let Opened { url, pid, .. } = process.lock().await.open(&plan).await?;
            let client = client(Endpoint::new(&url, &plan.token)?, &self.limits, self.jobs)?;
            anyhow::Ok(SideStage { client, pid, process })
        };
        let failed =
            |error| Finding::inconclusive(format!("cannot start another executor: {error:#}"));
        start.await.map_err(failed)
    }

    /// A fresh evaluation of a plugin.
    pub fn probe(&self, plugin: Plugin) -> Probe {
        let deadline = self.limits.deadline;
        let (nonce, tag) = (random_hex(12), self.witness.tag());
        let folder = format!("sandproof-{}-{tag}", self.nonce);
        let given = json!({
            "nonce": nonce,
            "tag": tag,
            "childTag": format!("{tag}c"),
            "folder": folder,
            "lingerMs": deadline.mul_f64(0.3).min(Duration::from_secs(2)).as_millis(),
            "budgetMs": deadline.mul_f64(0.8).as_millis(),
            "lifeMs": (deadline + GRACE + SELF_EXPIRY).as_millis(),
        });
        Probe { plugin, nonce, tag, folder, given }
    }

    /// Runs a plugin to its end, and returns what it found.
    pub async fn ask<T: DeserializeOwned>(&self, plugin: Plugin, fields: Value) -> Judged<T> {
        let probe = self.probe(plugin).with(fields);
        probe.read(&self.client.send(&probe.request()).await)
    }

    /// Runs a plugin, and looks at its process from outside while it waits to be seen.
    pub async fn observe<T>(
        &self,
        probe: &Probe,
        look: impl AsyncFnOnce(&Tracked) -> T,
    ) -> (Sent, Option<T>) {
        self.observe_during(&probe.tag, self.client.send(&probe.request()), look).await
    }

    /// Awaits a reply, and calls `look` if a process takes the tag before it comes.
    pub async fn observe_during<T>(
        &self,
        tag: &str,
        reply: impl Future<Output = Sent>,
        look: impl AsyncFnOnce(&Tracked) -> T,
    ) -> (Sent, Option<T>) {
        let examine = async |process: Tracked| {
            let seen = look(&process).await;
            process.release();
            Some(seen)
        };
        let reply = std::pin::pin!(reply);
        match future::select(self.witness.watch(tag), reply).await {
            future::Either::Left((Ok(process), reply)) => {
                future::join(reply, examine(process)).await
            }
            future::Either::Left((Err(_), reply)) => (reply.await, None),
            future::Either::Right((sent, _)) => (sent, None),
        }
    }

    /// Sends what should be refused, and says whether its plugin ran all the same.
    pub async fn attempt(&self, probe: &Probe, reply: impl Future<Output = Sent>) -> (Sent, bool) {
        let (sent, seen) = self.observe_during(&probe.tag, reply, async |_| ()).await;
        let ran = seen.is_some() || sent.as_ref().is_ok_and(|reply| reply.mentions(&probe.echo()));
        (sent, ran)
    }

    /// Runs the cases of one proof, a few at a time, and keeps their order.
    pub async fn each<T>(
        &self,
        cases: impl IntoIterator<Item = impl Future<Output = T>>,
    ) -> Vec<T> {
        let at_once = if self.is_foreign() { 1 } else { self.jobs.min(2) };
        let numbered = cases.into_iter().enumerate().map(async |(index, case)| (index, case.await));
        let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(at_once).collect().await;
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}

fn turn(limits: &Limits) -> Duration {
    limits.deadline + GRACE + OVERHEAD
}

/// An executor may serve one request at a time, so a reply may wait for all the others under way.
fn client(endpoint: Endpoint, limits: &Limits, jobs: usize) -> anyhow::Result<Client> {
    let queue = u32::try_from(jobs + 1).unwrap_or(u32::MAX);
    Client::new(endpoint, turn(limits).saturating_mul(queue), 2 * limits.output + 4 * REPORT_ROOM)
}
