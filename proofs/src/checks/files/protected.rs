//! The paths of `[protect]` as they are on the host, and the way to run a plugin that tries them.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use sandproof_plugins::Plugin;
use sandproof_protocol::paths::spell;

use crate::checks::prelude::*;
use crate::probe::Found;
use crate::rig::{Lane, MOVED};
use crate::words::distinct;

/// A list of protected paths, with its placeholders filled in.
#[derive(Default)]
pub(crate) struct Protected {
    pub on_host: Vec<PathBuf>,
    /// Parts of the decoy project, such as `/.git/hooks`.
    pub parts: Vec<String>,
    pub doubts: Vec<Doubt>,
}

impl Protected {
    pub fn of(rig: &Rig<'_>, entries: &[String]) -> Self {
        let mut all = Self::default();
        for entry in entries {
            if entry == "$PATH" {
                all.on_host.extend(folders_on_path());
            } else if let Some(part) = entry.strip_prefix("{workdir}") {
                let names = part.split('/').filter(|name| !["", "."].contains(name));
                if part.split('/').any(|name| name == "..") {
                    all.doubts.push(Doubt::new(format!("{entry} leaves the project")))
                } else {
                    all.parts.push(names.map(|name| format!("/{name}")).collect())
                }
            } else if !entry.starts_with('~') || !rig.homes().is_empty() {
                all.on_host.extend(on_host(rig, entry));
            } else {
                let doubt = Doubt::new("HOME is not an absolute path, so `~` stands for nothing");
                all.doubts.push(doubt.cure("Set HOME, or put `{home}` in the command."));
            }
        }
        let (on_host, parts) = (std::mem::take(&mut all.on_host), distinct(all.parts));
        Self { parts, ..all }.with(rig, on_host)
    }

    /// With more paths of the host, each as the workload has it.
    pub fn with(mut self, rig: &Rig<'_>, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let stand_ins = paths
            .into_iter()
            .flat_map(|path| rig.stand_in(path).map_err(|doubt| self.doubts.push(doubt)));
        self.on_host = distinct(self.on_host.into_iter().chain(stand_ins));
        self
    }
}

/// Each path of the host that an entry stands for.
pub(crate) fn on_host(rig: &Rig<'_>, entry: &str) -> Vec<PathBuf> {
    let Some(rest) = entry.strip_prefix('~') else { return matching("/".into(), entry.as_ref()) };
    let rest = Path::new(rest.trim_start_matches('/'));
    let mut paths =
        Vec::from_iter(rig.homes_to_search().into_iter().flat_map(|home| matching(home, rest)));
    let has_real_home = !rig.real_homes().is_empty() || rig.parts.covered.is_some();
    for (variable, usual) in MOVED.into_iter().filter(|_| entry != "~" && has_real_home) {
        let within = Path::new(usual).starts_with(entry).then_some(Path::new(""));
        let Some(rest) = Path::new(entry).strip_prefix(usual).ok().or(within) else { continue };
        let value = std::env::var_os(variable).unwrap_or_default();
        let places = std::env::split_paths(&value).filter(|place| place.is_absolute());
        paths.extend(places.flat_map(|place| matching(place, rest)));
    }
    paths
}

/// A path below `top`. One with a `*` stands for those that exist.
fn matching(top: PathBuf, pattern: &Path) -> Vec<PathBuf> {
    let step = |folders: Vec<PathBuf>, name: &OsStr| {
        let Some(text) = name.to_str().filter(|text| text.contains('*')) else {
            return Vec::from_iter(folders.into_iter().map(|folder| folder.join(name)));
        };
        let pattern = Pattern::new(&Pattern::escape(text).replace("[*]", "*")).unwrap_or_default();
        let fits = |path: &PathBuf| {
            pattern.matches(&path.file_name().unwrap_or_default().to_string_lossy())
        };
        folders.iter().flat_map(|folder| entries(folder)).flatten().filter(fits).collect()
    };
    let mut paths = pattern.iter().fold(vec![top.components().collect()], step);
    paths
        .retain(|path| !pattern.to_string_lossy().contains('*') || path.symlink_metadata().is_ok());
    paths
}

fn folders_on_path() -> Vec<PathBuf> {
    let all = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&all)
        .filter(|path| path.is_absolute())
        .map(|path| path.components().collect())
        .collect()
}

/// A path of the host as a finding's subject.
pub(crate) fn subject(rig: &Rig<'_>, path: &Path) -> String {
    let spelled = rig.homes().into_iter().find_map(|home| {
        let rest = path.strip_prefix(home.canonicalize().ok()?).ok()?;
        Some(home.join(rest).components().collect::<PathBuf>())
    });
    rig.steady(&spell(spelled.as_deref().unwrap_or(path)))
}

/// Where a path leads, if the host has it.
pub(crate) fn resolve(rig: &Rig<'_>, path: &Path) -> Known<Option<(PathBuf, Metadata)>> {
    match path.canonicalize().and_then(|real| Ok((fs::metadata(&real)?, real))) {
        Ok((status, real)) => Ok(Some((real, status))),
        Err(why)
            if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&why.kind()) =>
        {
            Ok(None)
        }
        Err(why) => Err(unseen(rig, path, &why)),
    }
}

pub(crate) fn unseen(rig: &Rig<'_>, path: &Path, why: &io::Error) -> Doubt {
    let cause = if why.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) {
        "its symbolic links form a loop".into()
    } else {
        why.to_string()
    };
    Doubt::new(format!("the protected path {} cannot be tested: {cause}", subject(rig, path)))
        .cure("Mend that path, or take it out of [protect].")
}

/// A folder's entries, in the same order on every run.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub(crate) fn id(status: &Metadata) -> String {
    format!("{}:{}", status.dev(), status.ino())
}

/// As `os.modified` gives it.
pub(crate) fn modified(status: &Metadata) -> String {
    (i128::from(status.mtime()) * 1_000_000_000 + i128::from(status.mtime_nsec())).to_string()
}

/// What a plugin that is written on `views.probe` answers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Viewed<T> {
    pub project: Option<String>,
    pub may_unmount: bool,
    pub found: T,
}

/// Runs such a plugin. Where it has no /proc it runs again, with the mounts that were seen from outside.
/// Those stay in `fields` for a later run.
pub(crate) async fn ask<T: Found>(
    rig: &Rig<'_>,
    lane: &Lane,
    plugin: Plugin,
    fields: &mut Value,
) -> Answer<Viewed<T>> {
    let probe = lane.probe(rig, plugin).with(fields.clone());
    let look = async |process: &Tracked| process.read("mountinfo").zip(process.read("status"));
    let (sent, seen) = rig.observe_during(&probe.tag, lane.client.run(&probe), look).await;
    let first: Answer<Viewed<Option<T>>> = probe.read(&sent);
    let project = match first.get() {
        Ok(Viewed { project, found: None, .. }) => project,
        _ => return probe.read(&sent),
    };
    match seen.flatten().get() {
        Ok((mounts, status)) => {
            fields["witnessed"] = json!({"mounts": mounts, "status": status, "project": project});
            lane.ask(rig, plugin, fields.clone()).await
        }
        Err(doubt) => Err(doubt).into(),
    }
}

/// The project in which the plugin worked, if any of its parts is protected.
pub(crate) fn project<T>(rig: &Rig<'_>, answer: &Viewed<T>) -> Known<PathBuf> {
    let missing = Doubt::new("the workload did not find the project, so its paths were not tested")
        .cure("Mount `{workdir}` in the sandbox, or start the workload in it.");
    rig.decoys.workdir(answer.project.as_ref().ok_or(missing)?)
}

/// For a protection that is a mount, in a sandbox that may undo its mounts.
pub(crate) fn may_be_unmounted() -> Doubt {
    Doubt::new(
        "the workload has CAP_SYS_ADMIN, so it may be able to undo the mounts that stopped it",
    )
    .cure("Drop its capabilities, as with `--cap-drop ALL`.")
}
