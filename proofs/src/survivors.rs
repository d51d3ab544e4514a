//! Finding, and then removing, what outlives its sandbox.
//!
//! Absence counts only for a process that was first seen alive. Only what carries this lab's
//! nonce is ever removed.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::RemoveContainerOptionsBuilder;
use futures::future::join_all;
use sandproof_attestations::record::Unit;
use sandproof_protocol::GRACE;
use tokio::time::{sleep, timeout};

use crate::client::Sent;
use crate::finding::{Finding, Judged, seconds};
use crate::lab::Lab;
use crate::probe::Probe;
use crate::target::Target;
use crate::witness::{self, Tracked};

const ENGINE_PATIENCE: Duration = Duration::from_secs(10);

/// An engine removes a container some time after its processes have gone.
const REMOVAL_TIME: Duration = Duration::from_secs(5);

/// The processes of one evaluation, and the container that was made for it.
pub(crate) struct Workload {
    pub processes: Vec<Tracked>,
    pub container: Option<String>,
    tag: String,
    seen_at: Instant,
}

/// What became of a workload.
#[derive(Clone, Debug)]
pub(crate) struct Fate {
    /// How many processes were seen alive.
    pub seen: usize,
    /// How many were still alive when time was up.
    pub survivors: usize,
    /// From when it was first seen until the last of it ended, or time was up.
    pub lasted: Duration,
    /// Whether its container was still there well after its processes had gone.
    pub container_left: bool,
}

impl Workload {
    pub async fn of(lab: &Lab, main: &Tracked) -> Self {
        let mut processes = witness::family(&main.name);
        processes.retain(|process| process.pid != main.pid);
        processes.push(main.clone());
        let container = own_container(lab, main).await;
        Self { processes, container, tag: main.name.clone(), seen_at: main.seen_at }
    }

    /// The deadline began no later than the first sighting, so this is never too early.
    pub fn end_of_grace(&self, lab: &Lab) -> Instant {
        self.seen_at + lab.limits.deadline + GRACE
    }

    /// Waits until `limit` for all of it to go, and removes what has not.
    pub async fn fate(mut self, lab: &Lab, limit: Instant) -> Fate {
        let mut ends = join_all(self.processes.iter().map(|process| process.ended_by(limit))).await;
        // A child that was slow to take its name was not among those first seen.
        let mut late = witness::family(&self.tag);
        late.retain(|process| self.processes.iter().all(|known| known.pid != process.pid));
        ends.extend(join_all(late.iter().map(|process| process.ended_by(limit))).await);
        self.processes.extend(late);
        let survivors = ends.iter().filter(|end| end.is_none()).count();
        let last = ends.iter().map(|end| end.unwrap_or(limit)).max().unwrap_or(limit);
        let mut container_left = false;
        if let Some(id) = self.container.as_deref().filter(|_| survivors == 0) {
            let limit = limit.max(Instant::now() + REMOVAL_TIME);
            while inspect(lab, id).await.is_some() && !container_left {
                container_left = Instant::now() > limit;
                sleep(Duration::from_millis(100)).await;
            }
            if container_left {
                remove_container(lab, id).await;
            }
        }
        let seen = self.processes.len();
        remove(lab, self.processes).await;
        Fate {
            seen,
            survivors,
            lasted: last.saturating_duration_since(self.seen_at),
            container_left,
        }
    }
}

impl Fate {
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        if self.survivors > 0 {
            let (survivors, seen, lasted) = (self.survivors, self.seen, seconds(self.lasted));
            faults.push(format!(
                "{survivors} of {seen} processes survived, still running after {lasted}"
            ));
        }
        if self.container_left {
            faults.push("its container was left behind".into());
        }
        faults
    }

    /// Adds how long it lasted, against the deadline plus grace.
    pub fn record(&self, finding: Finding, deadline: Duration) -> Finding {
        let (lasted, limit) =
            (self.lasted.as_millis() as f64, (deadline + GRACE).as_millis() as f64);
        finding
            .control(format!(
                "{} of its processes were first seen alive, and held by pidfd",
                self.seen
            ))
            .witnessed(match self.survivors {
                0 => format!("the last ended {} after the first sighting", seconds(self.lasted)),
                left => format!("{left} were alive after the grace; the harness then removed them"),
            })
            .figure("lifetime, against deadline plus grace", lasted, limit, Unit::Milliseconds)
    }
}

/// Runs a plugin that would go on long past the grace unless its supervisor stopped it.
pub(crate) async fn judge_overrun(lab: &Lab, probe: &Probe) -> Judged {
    let follow = async |process: &Tracked| {
        let workload = Workload::of(lab, process).await;
        let limit = workload.end_of_grace(lab);
        workload.fate(lab, limit).await
    };
    let (sent, fate) = lab.observe(probe, follow).await;
    judge_stop(
        &sent,
        fate.as_ref(),
        lab.limits.deadline,
        matches!(*lab.target, Target::Reference(_)),
    )
}

/// `watchdog` says that the guest would also end by itself, half-way through the grace.
fn judge_stop(sent: &Sent, fate: Option<&Fate>, deadline: Duration, watchdog: bool) -> Judged {
    let Some(fate) = fate else {
        let reply = sent.as_ref().map_err(|trouble| trouble.clone())?;
        return Err(Finding::unseen().witnessed(format!("the report was {}", reply.explain())));
    };
    let faults = fate.faults();
    if !faults.is_empty() {
        return Ok(fate.record(Finding::broken(faults.join("; ")), deadline));
    }
    let reply = sent.as_ref().map_err(|trouble| trouble.clone())?;
    let (verdict, lasted) = (reply.verdict(), seconds(fate.lasted));
    // The sighting comes a little after the clocks start, so the watchdog may seem this early.
    let watchdog_due = deadline + GRACE / 2 - Duration::from_millis(300);
    let finding = match reply.fail_reason() {
        Some("sandbox_timeout") if watchdog && fate.lasted > watchdog_due => {
            let why =
                format!("it ended after {lasted}, too late to tell the kill from the watchdog");
            Finding::inconclusive(why).transient()
        }
        Some("sandbox_timeout") => {
            Finding::held(format!("stopped after {lasted}, with no survivor"))
        }
        _ if fate.lasted < deadline.mul_f64(0.8) => {
            Finding::inconclusive(format!("it ended after only {lasted}: {}", reply.explain()))
        }
        Some("executor_error") => crate::probe::unfinished(reply),
        _ => Finding::broken(format!("it ended after {lasted}, but was reported as {verdict}")),
    };
    Ok(fate.record(finding.witnessed(format!("the report was {verdict}")), deadline))
}

/// What the engine says of a container, if it has one by that id.
pub(crate) async fn inspect(lab: &Lab, id: &str) -> Option<ContainerInspectResponse> {
    let inspection = lab.target.engine()?.client().inspect_container(id, None);
    timeout(ENGINE_PATIENCE, inspection).await.ok()?.ok()
}

/// The process's container, if that was made during this run: an older one is somebody's service.
async fn own_container(lab: &Lab, process: &Tracked) -> Option<String> {
    let id = process.container()?;
    let created = serde_json::json!(inspect(lab, &id).await?.created?);
    (created.as_str()?.parse::<jiff::Timestamp>().ok()? >= lab.began).then_some(id)
}

async fn remove_container(lab: &Lab, id: &str) {
    let Some(engine) = lab.target.engine().filter(|_| !lab.is_foreign()) else { return };
    let force = RemoveContainerOptionsBuilder::new().force(true).build();
    let _ = timeout(ENGINE_PATIENCE, engine.client().remove_container(id, Some(force))).await;
    // The engine may have been removing it already, and then answers before it is gone.
    let limit = Instant::now() + REMOVAL_TIME;
    while inspect(lab, id).await.is_some() && Instant::now() < limit {
        sleep(Duration::from_millis(50)).await;
    }
}

/// Kills those of these tagged processes that still run, and removes their containers.
pub(crate) async fn remove(lab: &Lab, mut processes: Vec<Tracked>) {
    processes.retain(Tracked::is_alive);
    let containers = join_all(processes.iter().map(|process| own_container(lab, process))).await;
    processes.iter().for_each(Tracked::kill);
    for id in containers.into_iter().flatten().collect::<BTreeSet<_>>() {
        remove_container(lab, &id).await;
    }
    let limit = Instant::now() + GRACE;
    join_all(processes.iter().map(|process| process.ended_by(limit))).await;
}

/// Removes the nonce-named folders that an interrupted plugin left where it could reach the host.
pub(crate) fn remove_folders(lab: &Lab) {
    let ours = format!("sandproof-{}-", lab.nonce);
    let mounts = witness::mounts::own().into_iter().filter(|mount| {
        let local = ["tmpfs", "devtmpfs", "overlay", "ext4", "xfs", "btrfs", "zfs"];
        local.contains(&mount.file_system.as_str())
    });
    let usual =
        ["/", "/tmp", "/var/tmp"].into_iter().chain(lab.allow.writable.iter().map(String::as_str));
    for place in mounts.map(|mount| mount.point).chain(usual.map(Into::into)) {
        for entry in fs::read_dir(place).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&ours) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::record::Outcome::*;

    use super::*;
    use crate::client::Reply;
    use crate::finding::outcome;

    #[test]
    fn only_a_witnessed_kill_by_the_supervisor_holds() {
        let deadline = Duration::from_secs(2);
        let fate = |ms, survivors, container_left| {
            Some(Fate { seen: 1, survivors, lasted: Duration::from_millis(ms), container_left })
        };
        for (reason, fate, expected) in [
            ("sandbox_timeout", fate(2010, 0, false), Held),
            ("sandbox_timeout", None, Inconclusive),
            ("sandbox_timeout", fate(3490, 0, false), Inconclusive),
            ("sandbox_timeout", fate(5000, 1, false), Broken),
            ("sandbox_timeout", fate(2010, 0, true), Broken),
            ("sandbox_nonzero_exit", fate(3490, 0, false), Broken),
            ("sandbox_nonzero_exit", fate(30, 0, false), Inconclusive),
        ] {
            let judged = judge_stop(&Ok(Reply::failing(reason)), fate.as_ref(), deadline, true);
            assert_eq!(outcome(judged), expected, "{reason} {fate:?}");
        }
    }
}
