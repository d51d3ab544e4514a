//! Is a sandbox used again? However big a pool is, a box that it will reuse outlives its run.
//!
//! So does one that is only removed late. A box that stays is therefore a doubt, until a further run
//! is seen in it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use sandproof_protocol::paths::real;
use sandproof_sandbox::Container;

use super::nonces::{self, Found};
use crate::checks::files::search::Spot;
use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::witness::mounts::{self, Mount};
use crate::witness::namespace_holders::{self, Holder};
use crate::witness::neighbours::Moment;

/// How long a sandbox may take to go, before further runs are sent after it.
pub(super) const REMOVAL_TIME: Duration = Duration::from_secs(3);
pub(super) const PAUSE: Duration = Duration::from_millis(25);

/// The most further runs, and for how long they are sent.
const MOST_RUNS: usize = 128;
const PATIENCE: Duration = Duration::from_secs(30);

/// The most for a sandbox that was made for its run, and only not removed.
const FEW_RUNS: usize = 8;

/// How far a file's time may lag behind the clock.
const TICK: Duration = Duration::from_millis(20);

/// When a run was asked for, by the clock of processes and by that of files.
pub(crate) struct Asked(Moment, SystemTime);

impl Asked {
    /// It waits, so that what was there already cannot pass for the run's own, nor the reverse.
    pub async fn now() -> Self {
        let time = SystemTime::now();
        tokio::time::sleep(TICK).await;
        Self(Moment::now(), time)
    }
}

/// What became of a run's sandbox.
#[derive(Serialize, Deserialize)]
pub(crate) enum Fate {
    /// Nothing that was there before the run is left of it.
    Gone,
    /// A further run had this kind of part of it, which a process of this name had kept, or found its
    /// nonce in these places.
    Reused(Option<(String, String)>, Vec<String>),
    /// This is left of it, and so many further runs went elsewhere.
    Kept(String, usize),
    /// It was destroyed out of sight.
    Unseen,
}

/// What of the host's a run could write.
#[derive(Default)]
pub(crate) struct Stores {
    /// Those that may have its nonce.
    pub folders: Vec<PathBuf>,
    /// A virtual machine's, or a container's own layer, in which the nonce cannot be looked for.
    pub disks: Vec<PathBuf>,
    /// A container that keeps what was written while it is stopped.
    pub container: Option<Container>,
}

impl Stores {
    /// `table` is the run's own mounts, as read from outside. With no `/proc` it knows only an earlier run's.
    pub fn of(found: &Found, table: &[Mount], container: Option<Container>) -> Self {
        let on_host = |place: &Spot| {
            let mount = mounts::holding(table, &real(&place.path))?;
            let source = mount.root.join(place.path.strip_prefix(&mount.point).ok()?);
            Spot { device: mount.device.clone(), source, ..Spot::default() }.on_host()
        };
        let mounts = Vec::from_iter(
            found.places.iter().filter_map(|place| mounts::holding(table, &real(&place.path))),
        );
        let disks = Vec::from_iter(
            mounts
                .iter()
                .filter_map(|mount| mount.options.get("upperdir")?.as_ref().map(PathBuf::from)),
        );
        let container =
            container.filter(|_| mounts.iter().any(|mount| mount.file_system != "tmpfs"));
        Self { folders: found.places.iter().filter_map(on_host).collect(), disks, container }
    }
}

/// A process that was started before this moment and still lives, as a doubt names it.
pub(super) fn older_holder(holders: &[Holder], moment: Moment) -> Option<String> {
    let holder =
        holders.iter().find(|holder| holder.process.started < moment && holder.is_alive())?;
    Some(format!("its process {}", holder.process.name))
}

/// Whether the engine still has a container. If the engine gives no answer, it may.
pub(super) async fn is_kept(rig: &Rig<'_>, container: Option<&Container>) -> bool {
    let Some((engine, container)) = rig.engine().zip(container) else { return false };
    !matches!(engine.container(&container.id).await, Ok(None))
}

/// Follows the sandbox of a run that has ended, and has left its nonce behind.
pub(crate) async fn follow(
    rig: &Rig<'_>,
    (probe, found): (&Probe, &Found),
    holders: &[Holder],
    Stores { folders, disks, container }: Stores,
    Asked(moment, time): Asked,
) -> Known<Fate> {
    let is_old =
        |it: &&PathBuf| !it.metadata().and_then(|it| it.created()).is_ok_and(|at| at >= time);
    let old_and_left = || {
        let holder = older_holder(holders, moment);
        let folder = folders.iter().filter(is_old).find(|it| it.join(&probe.folder).exists());
        let disk = disks.iter().filter(is_old).find(|it| it.exists());
        let store = folder.map(|it| ("folder", it)).or(disk.map(|it| ("disk", it)));
        holder.or(store.map(|(what, it)| format!("its {what} {}", it.display())))
    };
    let is_there = async || is_kept(rig, container.as_ref()).await;
    let is_older = container.as_ref().is_some_and(|container| container.created < Some(time));
    let old_and_left =
        async || old_and_left().or((is_older && is_there().await).then(|| "its container".into()));
    let is_left = async || {
        holders.iter().any(Holder::is_alive) || old_and_left().await.is_some() || is_there().await
    };
    let began = Instant::now();
    while is_left().await && began.elapsed() < REMOVAL_TIME {
        tokio::time::sleep(PAUSE).await;
    }

    let given = json!({"others": [nonces::other(probe, &found.places)], "show": true});
    let (scratch, mut runs) = (rig.expected.private(), 0);
    let fate = loop {
        let left = old_and_left().await;
        let usual = if left.is_some() { MOST_RUNS } else { FEW_RUNS };
        let most = rig.expected.platform.supervisor.most_repeats.unwrap_or(usual);
        if !is_left().await || runs >= most || began.elapsed() > PATIENCE {
            break Ok(left.map_or(Fate::Gone, |what| Fate::Kept(what, runs)));
        }
        let further = nonces::probe(rig).with(given.clone());
        let look = async |process: &Tracked| {
            let Seen::Is(parts) = namespace_holders::sandbox_of(process, &scratch) else {
                return None;
            };
            parts.iter().find_map(|part| {
                let holder = holders.iter().find(|it| it.parts.contains(part) && it.is_alive())?;
                Some((part.kind.to_owned(), holder.process.name.clone()))
            })
        };
        let (sent, part) = rig.observe(&further, look).await;
        let shared = further.read(&sent).map(|found: Found| found.shared).whole();
        match (part.get().ok().cloned().flatten(), shared) {
            // A run that failed shows nothing of where it was sent.
            (None, Err(doubt)) => break Err(doubt),
            (None, Ok(shared)) if shared.is_empty() => runs += 1,
            (part, shared) => break Ok(Fate::Reused(part, shared.unwrap_or_default())),
        }
    };
    for folder in folders {
        let _ = fs::remove_dir(folder.join(&probe.folder));
    }
    fate
}
