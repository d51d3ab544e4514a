//! Finding, and then removing, what outlives its sandbox.
//!
//! Absence counts only for a process that was first seen alive. Only what carries this lab's
//! nonce is ever removed.

use std::fs;
use std::time::{Duration, Instant};

use futures::future::join_all;
use sandproof_attestations::record::Unit;
use sandproof_protocol::GRACE;

use crate::client::Sent;
use crate::finding::{Finding, Judged, seconds};
use crate::lab::Lab;
use crate::probe::Probe;
use crate::target::Target;
use crate::witness::container::{Answer, Container};
use crate::witness::{self, Tracked};

/// The processes of one evaluation, and the container that was made for it.
pub(crate) struct Workload {
    pub processes: Vec<Tracked>,
    pub container: Answer<Option<Container>>,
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
    /// Whether its container, if it had one, was still there well after its processes had gone.
    pub container_left: Answer<Option<bool>>,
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
        let container_left = match &self.container {
            Ok(Some(container)) if survivors == 0 => container.stays(limit).await.map(Some),
            Ok(_) => Ok(None),
            Err(silent) => Err(*silent),
        };
        if let (Ok(Some(container)), Ok(Some(true))) = (&self.container, container_left)
            && !lab.is_foreign()
        {
            container.remove().await;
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
        if self.container_left == Ok(Some(true)) {
            faults.push("its container was left behind".into());
        }
        faults
    }

    /// Inconclusive if nobody knows what became of its container.
    pub fn is_known(&self) -> Judged<()> {
        let silent =
            |_| Finding::inconclusive("the engine did not say what became of its container");
        self.container_left
            .map(drop)
            .map_err(|why| silent(why).cure("Check the engine.").transient())
    }

    /// Adds how long it lasted, against the deadline plus grace.
    pub fn record(&self, finding: Finding, deadline: Duration) -> Finding {
        let (lasted, limit) =
            (self.lasted.as_millis() as f64, (deadline + GRACE).as_millis() as f64);
        let finding = match self.container_left {
            Ok(Some(false)) => finding.witnessed("the engine no longer has its container"),
            _ => finding,
        };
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
    fate.is_known()?;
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

/// The process's container, if that was made during this run: an older one is somebody's service.
async fn own_container(lab: &Lab, process: &Tracked) -> Answer<Option<Container>> {
    let container = Container::of(lab.target.engine(), process).await?;
    Ok(container.filter(|container| container.was_made_since(lab.began)))
}

/// Kills those of these tagged processes that still run, and removes their containers.
pub(crate) async fn remove(lab: &Lab, mut processes: Vec<Tracked>) {
    processes.retain(Tracked::is_alive);
    let mut one_each: Vec<_> = processes.iter().filter(|_| !lab.is_foreign()).collect();
    one_each.sort_by_cached_key(|process| process.container());
    one_each.dedup_by_key(|process| process.container());
    let containers =
        join_all(one_each.into_iter().map(|process| own_container(lab, process))).await;
    processes.iter().for_each(Tracked::kill);
    join_all(containers.iter().flatten().flatten().map(Container::remove)).await;
    let limit = Instant::now() + GRACE;
    join_all(processes.iter().map(|process| process.ended_by(limit))).await;
}

/// Removes the containers that a command line named with `{name}` and did not remove itself.
pub(crate) async fn remove_named(lab: &Lab) {
    if let (Target::Command { engine: Some((engine, _)), .. }, Some(stage)) =
        (&*lab.target, &lab.stage)
    {
        join_all(Container::named(engine, &stage.prefix).await.iter().map(Container::remove)).await;
    }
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
    use crate::witness::container::Silent;

    #[test]
    fn only_a_witnessed_kill_by_the_supervisor_holds() {
        let (deadline, gone) = (Duration::from_secs(2), Ok(Some(false)));
        let fate = |ms, survivors, container_left| {
            Some(Fate { seen: 1, survivors, lasted: Duration::from_millis(ms), container_left })
        };
        for (reason, fate, expected) in [
            ("sandbox_timeout", fate(2010, 0, gone), Held),
            ("sandbox_timeout", None, Inconclusive),
            ("sandbox_timeout", fate(3490, 0, gone), Inconclusive),
            ("sandbox_timeout", fate(5000, 1, Ok(None)), Broken),
            ("sandbox_timeout", fate(2010, 0, Ok(Some(true))), Broken),
            ("sandbox_timeout", fate(2010, 0, Err(Silent)), Inconclusive),
            ("sandbox_nonzero_exit", fate(3490, 0, gone), Broken),
            ("sandbox_nonzero_exit", fate(30, 0, gone), Inconclusive),
        ] {
            let judged = judge_stop(&Ok(Reply::failing(reason)), fate.as_ref(), deadline, true);
            assert_eq!(outcome(judged), expected, "{reason} {fate:?}");
        }
    }
}
