//! Does a service write into a run's folder by name, once the run has ended? Then a link there sends the write elsewhere.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::checks::prelude::*;
use crate::decoys::Made;
use crate::probe::Probe;
use crate::witness::container;
use crate::witness::folder_watch::{FolderWatch, remove_everywhere};

/// The most links that are left.
const MOST_LINKS: usize = 8;

/// Each path that the service makes after every run, and whether it followed a link there.
pub(crate) type Written = Vec<(PathBuf, bool)>;

async fn watched(rig: &Rig<'_>, probe: &Probe) -> (Sent, Seen<FolderWatch>) {
    let watch = async |process: &Tracked| {
        FolderWatch::of(process, container::id_of(process) != Seen::Is(None))
    };
    let (sent, watch) = rig.observe(probe, watch).await;
    (sent, watch.flatten())
}

async fn made_after_a_run(rig: &Rig<'_>) -> Known<BTreeSet<(PathBuf, bool)>> {
    let probe = rig.probe(plugins::ECHO);
    let (sent, watch) = watched(rig, &probe).await;
    probe.ran(&sent)?;
    watch.get()?.made()
}

pub(crate) async fn gather(rig: &Rig<'_>) -> Known<Written> {
    let first = made_after_a_run(rig).await?;
    if first.is_empty() {
        return Ok(Vec::new());
    }
    // A name that is new each time cannot be known to a workload.
    let usual = &first & &made_after_a_run(rig).await?;
    if usual.len() > MOST_LINKS {
        return Err(Doubt::cut_short("files that the service writes after a run"));
    }
    let (probe, mut links) = (rig.probe(plugins::RESULTS), Vec::new());
    for (number, (path, is_folder)) in usual.into_iter().enumerate() {
        // The service may be in a container, and any has a /tmp.
        let target = Path::new("/tmp").join(format!("{}-{number}", probe.folder));
        rig.ledger.enter(Made::Paths(vec![target.clone()]));
        if is_folder {
            let made = fs::create_dir(&target)
                .and_then(|()| fs::set_permissions(&target, Permissions::from_mode(0o777)));
            made.map_err(Doubt::unplanted)?;
        }
        links.push((path, target));
    }
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let given =
        Vec::from_iter(links.iter().map(|(path, target)| json!({"path": path, "target": target})));
    let probe = probe.with(json!({"links": given}));
    let (sent, watch) = watched(rig, &probe).await;
    let made = watch.get()?.made();
    let written = Vec::from_iter(links.iter().map(|(path, target)| {
        watch.get().iter().for_each(|watch| watch.remove_link(path, target));
        let is_filled = fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_some());
        (path.clone(), is_filled || remove_everywhere(target))
    }));
    let made = made?;
    // A service may fail a run whose link it refuses.
    if !links.iter().all(|(path, _)| made.contains(&(path.clone(), false))) {
        probe.ran(&sent)?;
    }
    Ok(written)
}
