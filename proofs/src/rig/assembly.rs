//! A rig, put together from what every run has and what its target builds.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, future, stream};
use sandproof_plugins::Plugin;
use sandproof_protocol::{GRACE, Limits};
use sandproof_sandbox::{Docker, Uplink, Workspace};
use serde_json::{Value, json};
use tokio::sync::MutexGuard;

use super::expected::{Expected, View};
use super::parts::{Change, Launched, Need, Parts};
use super::recorder::Recorder;
use super::shared_facts::SharedFacts;
use super::shared_turn::Turns;
use crate::decoys::ledger::{Ledger, Made};
use crate::decoys::planted::Decoys;
use crate::outside::{Outside, OutsideLink, Side};
use crate::probe::{Answer, Client, Found, Probe, Roster, Sent, Way};
use crate::verdict::{Doubt, Known};
use crate::witness::headroom::Headroom;
use crate::witness::host::{Host, Vantage};
use crate::witness::neighbours::Moment;
use crate::witness::{Seen, Tracked, Witness, mounts};
use crate::words::random_hex;

/// What an executor may need, beyond the deadline and grace, to start and remove a sandbox.
const OVERHEAD: Duration = Duration::from_secs(10);

/// How long a plugin waits for its monitor to be looked at. No signal can cut that short.
const MONITOR_WAIT: Duration = Duration::from_millis(750);

/// The longest answer in Python. Piston kills a run that prints over 1024 characters.
const MOST_PRINTED: usize = 900;

/// The room that a report may take beside the guest's output.
pub(crate) const REPORT_ROOM: u64 = 1 << 20;

/// What is there before any executor starts, so that even a pooled sandbox comes after the decoys.
pub(crate) struct Setup {
    /// Names this run's folders.
    pub nonce: String,
    pub witness: Witness,
    pub decoys: Decoys,
    pub ledger: Ledger,
    /// That of `[network]`, if this process keeps it.
    pub outside: Option<Rc<Outside>>,
    _workspace: Option<Workspace>,
}

impl Setup {
    pub fn prepare(
        ledger: Ledger,
        expected: &Expected,
        outside: Option<Rc<Outside>>,
    ) -> anyhow::Result<Self> {
        let workspace = (!expected.is_within()).then(Workspace::create).transpose()?;
        let decoys = match workspace.as_ref().map(Workspace::path) {
            Some(folder) => Decoys::plant(folder)
                .with_context(|| format!("cannot write in {}", folder.display()))?,
            None => Decoys::unplanted(),
        };
        let (nonce, witness) = (random_hex(8), Witness::new(expected.is_away()));
        let setup = Self { nonce, witness, decoys, ledger, outside, _workspace: workspace };
        let places = ["/", "/tmp", "/var/tmp"].into_iter().chain(expected.writable());
        setup.ledger.enter(Made::Folders(setup.folders(), places.map(Into::into).collect()));
        setup.ledger.enter(Made::Workloads(setup.witness.prefix.clone()));
        setup.ledger.enter(Made::LateWorkloads(setup.witness.prefix.clone()));
        if setup.ledger.owns_containers {
            setup.ledger.enter(Made::ContainersSaid(setup.decoys.clone()));
        }
        Ok(setup)
    }

    /// What a launcher is given of `[network]`.
    pub fn uplink(&self) -> Uplink {
        self.outside.as_ref().map(|outside| outside.uplink()).unwrap_or_default()
    }

    /// What the name of each folder that a plugin makes begins with.
    fn folders(&self) -> String {
        format!("sandproof-{}-", self.nonce)
    }
}

/// What was read of the first workload, for the sake of later ones.
#[derive(Default)]
pub(crate) struct First {
    /// Its mounts, if it could not read them itself.
    pub mount_table: Option<String>,
    /// Whether it ran in a container of our engine that has a route out.
    pub is_bridged: bool,
    /// Whether it was seen to have only loopback.
    pub is_cut_off: bool,
    /// What it could take without harm to an older process, if that was seen.
    pub room: Option<Headroom>,
    /// That what its image runs before each command was left out, or may have been.
    pub skipped_entrypoint: Option<Doubt>,
    /// The id of its container.
    pub container: Option<String>,
    /// Whether it read another boot id than the harness has.
    pub is_elsewhere: bool,
}

pub(crate) struct Rig<'a> {
    pub expected: Expected,
    pub witness: &'a Witness,
    pub decoys: &'a Decoys,
    pub ledger: &'a Ledger,
    pub outside: Option<Rc<dyn OutsideLink>>,
    /// The network in which launchers start.
    pub host_side: Side,
    pub survey: SharedFacts,
    /// The way to the executor under test.
    pub client: Client,
    pub parts: Parts,
    pub first: RefCell<First>,
    pub recorder: Option<Recorder>,
    /// The file of the key that will sign the run.
    pub signing_key: Option<PathBuf>,
    pub(super) turns: Turns,
    folders: String,
    jobs: usize,
}

impl<'a> Rig<'a> {
    pub fn new(
        setup: &'a Setup,
        parts: Parts,
        expected: Expected,
        jobs: usize,
    ) -> anyhow::Result<Self> {
        let Setup { witness, decoys, ledger, .. } = setup;
        let client = client(parts.way.clone(), &expected.limits, jobs)?;
        Ok(Self {
            expected,
            witness,
            decoys,
            ledger,
            outside: parts.outside.clone().or_else(|| Some(setup.outside.clone()?)),
            host_side: setup.outside.as_ref().map(|outside| outside.host()).unwrap_or_default(),
            survey: SharedFacts::default(),
            client,
            parts,
            first: RefCell::default(),
            recorder: None,
            signing_key: None,
            turns: Turns::default(),
            folders: setup.folders(),
            jobs,
        })
    }

    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::Launcher => self.parts.launcher.is_some(),
            Need::Pinning => self.parts.pinning.is_some(),
            Need::Collector => self.parts.collector.is_some(),
            Need::Agent => self.parts.agent.is_some(),
        }
    }

    /// The engine in which the target's containers can be looked up.
    pub fn engine(&self) -> Option<&Docker> {
        self.ledger.engine.as_ref()
    }

    /// The machine that the workloads run on.
    pub fn host(&self) -> Seen<Host> {
        self.expected.platform.host.clone().unwrap_or_else(Host::read)
    }

    /// A path of the harness as that machine has it.
    pub fn on_host(&self, path: PathBuf) -> PathBuf {
        let volume = self.expected.platform.harness_volume.as_deref();
        volume.and_then(|volume| mounts::source_of(&path, volume)).unwrap_or(path)
    }

    /// Whether the machine's paths, users and groups are the harness's own.
    pub fn is_on_host(&self) -> bool {
        self.expected.platform.vantage == Vantage::Host
    }

    /// Does some work, and gives that machine's mounts which last through it.
    pub async fn with_mounts<T>(&self, work: impl Future<Output = T>) -> (T, mounts::Tables) {
        if self.expected.is_within() {
            (work.await, [mounts::older_than_init(), Seen::Is(Vec::new())])
        } else if self.expected.is_away() {
            (work.await, [Seen::Missed, Seen::Missed])
        } else {
            let (done, tables) = mounts::lasting(work).await;
            // An engine may mount a container's /dev/shm on the host first. That lasts as long as the container.
            let own =
                self.first.borrow().container.clone().filter(|_| self.expected.is_long_lived());
            let is_own = |mount: &mounts::Mount| {
                mount.file_system == "tmpfs"
                    && own.as_ref().is_some_and(|id| mount.point.iter().any(|name| name == &**id))
            };
            (
                done,
                tables.map(|table| {
                    table.map(|all| all.into_iter().filter(|mount| !is_own(mount)).collect())
                }),
            )
        }
    }

    pub fn deadline(&self) -> Duration {
        self.expected.limits.deadline
    }

    /// The time that one request may take when nothing is ahead of it.
    pub fn turn(&self) -> Duration {
        turn(&self.expected.limits)
    }

    /// A new path in this run's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.decoys.home.join(format!("{name}-{}", random_hex(4)))
    }

    pub(super) fn client_for(&self, way: Way, limits: &Limits) -> anyhow::Result<Client> {
        client(way, limits, self.jobs)
    }

    /// Another executor like the one under test, for a proof that measures, misconfigures or kills one.
    pub async fn launch(&self, change: Change) -> Known<(Client, Launched)> {
        let (launcher, _) = self.parts.launcher.as_ref().ok_or(Need::Launcher.unmet())?;
        let start = async {
            let launched = launcher.launch(change, self.ledger).await?;
            let client =
                self.client_for(Way::Executor(launched.endpoint.clone()), &self.expected.limits)?;
            anyhow::Ok((client, launched))
        };
        let failed = |error| Doubt::new(format!("cannot start another executor: {error:#}"));
        start.await.map_err(|error| failed(error).transient())
    }

    /// A fresh evaluation of a plugin.
    pub fn probe(&self, plugin: Plugin) -> Probe {
        let (backend, tag) = (self.expected.platform.supervisor.backend(), self.witness.tag());
        let mut probe = Probe::new(plugin, backend, tag, &self.folders, self.deadline());
        if self.client.takes_source() {
            // A service's clock also counts the start of its sandbox.
            let budget = self.deadline().mul_f64(0.6).as_millis();
            probe = probe.with(json!({
                "budgetMs": budget,
                "mostPrinted": MOST_PRINTED,
                "mountTable": self.first.borrow().mount_table,
                "saysContainer": self.ledger.owns_containers,
            }));
        }
        if self.expected.is_long_lived() {
            let harness = self.expected.is_within().then(std::process::id);
            probe = probe.with(json!({"isLongLived": true, "harnessPid": harness}));
        }
        probe = match self.expected.view.get() {
            View::Monitor(engine) => {
                let wait = self.deadline().mul_f64(0.3).min(MONITOR_WAIT).as_millis();
                probe.with(json!({"aloud": true, "monitor": engine, "lingerMs": wait}))
            }
            View::Hidden => probe.with(json!({"isHidden": true, "lingerMs": 0})),
            View::Here | View::Unfollowed => probe,
        };
        if self.parts.decoy_folders.has_workdir {
            probe.with(
                json!({"projects": self.decoys.projects(), "plantedAt": self.decoys.planted_at()}),
            )
        } else {
            probe
        }
    }

    /// What tells a plugin whether it may use up a limit: only one that no older process is under.
    /// Where that was not seen from here, the plugin looks for such processes itself.
    pub fn filling(&self, is_enough: impl FnOnce(Headroom) -> bool) -> Value {
        let may_fill = if self.expected.platform.is_always_fresh {
            Some(true)
        } else if self.expected.is_anothers() {
            Some(false)
        } else {
            self.first.borrow().room.map(is_enough)
        };
        json!({"mayFill": may_fill, "runAgeMs": self.ledger.began_since_boot.age().as_millis()})
    }

    /// Runs a plugin to its end, and returns what it found.
    pub async fn ask<T: Found>(&self, plugin: Plugin, fields: Value) -> Answer<T> {
        let probe = self.probe(plugin).with(fields);
        probe.read(&match self.turns.take(&probe) {
            Some(turn) => turn.observe(async |_| ()).await.0,
            None => self.client.run(&probe).await,
        })
    }

    /// Whether a harmless plugin runs now.
    pub async fn works(&self) -> Known {
        let fields = json!({"lingerMs": 0});
        self.ask::<Value>(sandproof_plugins::ECHO, fields).await.whole().map(drop)
    }

    /// The run's long-lived sandboxes, if it has such.
    pub fn roster(&self) -> Option<&Roster> {
        if let Way::LongLived(roster, _) = &self.parts.way { Some(roster) } else { None }
    }

    /// The turn with the spare of those, which a proof holds while it has probes there.
    pub async fn take_spare(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.roster()?.take_spare().await)
    }

    /// The moment before which no process of the next plugin's sandbox began, unless that is a stranger.
    pub fn sandbox_asked_for(&self) -> Moment {
        if self.expected.is_long_lived() { self.ledger.began_since_boot } else { Moment::now() }
    }

    /// Runs a plugin, and looks at its process from outside while it waits to be seen.
    pub async fn observe<T>(
        &self,
        probe: &Probe,
        look: impl AsyncFnOnce(&Tracked) -> T,
    ) -> (Sent, Seen<T>) {
        match self.turns.take(probe) {
            Some(turn) => turn.observe(look).await,
            None => self.observe_during(&probe.tag, self.client.run(probe), look).await,
        }
    }

    /// Awaits a reply, and calls `look` if a process takes the tag before it comes.
    pub async fn observe_during<T>(
        &self,
        tag: &str,
        reply: impl Future<Output = Sent>,
        look: impl AsyncFnOnce(&Tracked) -> T,
    ) -> (Sent, Seen<T>) {
        let asked = std::time::Instant::now();
        let examine = async |process: Tracked| {
            self.witness.note_start(asked);
            if self.ledger.has_started(&process) {
                process.offer_to_oom_killer();
            }
            let seen = look(&process).await;
            process.hurry();
            Seen::Is(seen)
        };
        let reply = std::pin::pin!(reply);
        match future::select(self.witness.watch(tag), reply).await {
            future::Either::Left((Ok(process), reply)) => {
                future::join(reply, examine(process)).await
            }
            future::Either::Left((Err(_), reply)) => (reply.await, Seen::Missed),
            future::Either::Right((sent, _)) => (sent, Seen::Missed),
        }
    }

    /// Sends what should be refused, and says whether its plugin ran all the same.
    pub async fn attempt(&self, probe: &Probe, reply: impl Future<Output = Sent>) -> (Sent, bool) {
        let (sent, seen) = self.observe_during(&probe.tag, reply, async |_| ()).await;
        let echoed = sent.as_ref().is_ok_and(|reply| reply.mentions(&probe.echo()));
        (sent, echoed || seen == Seen::Is(()))
    }

    /// Runs the cases of one proof, a few at a time, and keeps their order.
    pub async fn each<T>(
        &self,
        cases: impl IntoIterator<Item = impl Future<Output = T>>,
    ) -> Vec<T> {
        let at_once =
            if self.expected.platform.supervisor.is_concurrent { self.jobs.min(2) } else { 1 };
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
fn client(way: Way, limits: &Limits, jobs: usize) -> anyhow::Result<Client> {
    let queue = u32::try_from(jobs + 1).unwrap_or(u32::MAX);
    Client::new(way, turn(limits).saturating_mul(queue), longest_reply(limits))
}

pub(crate) fn longest_reply(limits: &Limits) -> u64 {
    2 * limits.output + 4 * REPORT_ROOM
}
