//! A plugin's search of its mounts, and what it left out.
//!
//! A folder that can be entered but not listed hides nothing from a workload that knows a name in
//! it. So the harness lists it from outside, and the plugin searches again with those names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use sandproof_plugins::Plugin;
use sandproof_protocol::paths::{real, spell};

use crate::checks::prelude::*;
use crate::probe::Found;
use crate::rig::Lane;
use crate::witness::mounts;

/// How many such folders, one inside the other, are seen through.
const ROUNDS: usize = 4;

/// The most names that go into a request.
const MOST_NAMES: usize = 2000;

/// The longest answer of a service that is asked again, because its first was cut short.
const LONG_ANSWER: usize = 16_000;

/// A path, and where it is in its file system. One that an inherited descriptor leads to has no device.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub path: PathBuf,
    pub device: String,
    pub source: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Gap {
    #[serde(flatten)]
    pub spot: Spot,
    pub why: Why,
    inode: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Why {
    Time,
    Entries,
    Found,
    Type,
    Unlisted,
}

impl Spot {
    /// Its path for the harness, if that has the same file system.
    pub fn on_host(&self) -> Option<PathBuf> {
        if self.device.is_empty() {
            return Some(real(&self.source));
        }
        mounts::host_path(mounts::own().get().ok()?, &self.device, &self.source)
    }
}

impl Gap {
    pub fn doubt(&self) -> Doubt {
        let (path, less) =
            (self.spot.path.display(), "Mount only the part that the workload needs.");
        let (seen, cure) = match self.why {
            Why::Time => {
                ("could not be searched in time", "Give the run more time with --deadline.")
            }
            Why::Entries => ("has more than a million entries, and was not searched whole", less),
            Why::Found => ("holds more to report than fits in an answer", less),
            Why::Type => (
                "is on a kind of file system that is not searched",
                "Copy what the workload needs to a local disk, and mount that.",
            ),
            Why::Unlisted => (
                "can be entered but not listed, so what is in it is not known",
                "Let the workload list that folder (mode 755), or not enter it (700).",
            ),
        };
        Doubt { is_transient: self.why == Why::Time, ..Doubt::new(format!("{path} {seen}")) }
            .cure(cure)
    }

    /// This very folder, if the harness has it.
    pub fn folder(&self) -> Option<PathBuf> {
        let folder: PathBuf = self.spot.on_host()?.components().collect();
        (Some(folder.symlink_metadata().ok()?.ino().to_string()) == self.inode).then_some(folder)
    }

    /// The names in it, if the harness can read them all.
    fn names(&self, most: usize) -> Option<Vec<String>> {
        let entries = fs::read_dir(self.folder()?).ok()?.take(most + 1);
        let names = entries.map(|entry| Some(spell(entry.ok()?.file_name())));
        names.collect::<Option<Vec<_>>>().filter(|names| names.len() <= most)
    }
}

/// Whether the paths of a plugin that read this boot id are on the harness's kernel.
pub(crate) fn is_here(rig: &Rig<'_>, boot_id: Option<&str>) -> bool {
    // With no /proc it reads no id, and was given the table that was seen from here.
    let was_seen = boot_id.is_none() && rig.first.borrow().mount_table.is_some();
    was_seen || Host::read().get().and_then(|host| host.shared_with(boot_id)).is_ok()
}

/// The folders of the host that hold the user's own files, each as its device and its path there.
pub(crate) fn host_names(rig: &Rig<'_>, folders: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let host = mounts::own();
    let name = |folder: PathBuf| {
        let mount = mounts::holding(host.get().ok()?, &folder)?;
        let source = mount.root.join(folder.strip_prefix(&mount.point).ok()?);
        Some(format!("{} {}", mount.device, PathBuf::from_iter(source.components()).display()))
    };
    folders
        .into_iter()
        .filter(|_| rig.expected.view.get() == View::Here && rig.is_on_host())
        .filter_map(name)
        .collect()
}

/// Runs a plugin that searches. `read` gives its answer's boot id and gaps. With no `lane` it begins in a sandbox
/// that it may share, and gets more time if it needs that.
pub(crate) async fn ask<T: Found>(
    rig: &Rig<'_>,
    mut lane: Option<Lane>,
    plugin: Plugin,
    mut given: Value,
    read: fn(&T) -> (Option<&str>, &[Gap]),
) -> Answer<T> {
    let run = async |lane: &Option<Lane>, given: &Value| match lane {
        None => rig.ask(plugin, given.clone()).await,
        Some(lane) => lane.ask(rig, plugin, given.clone()).await,
    };
    let mut found: Answer<T> = run(&lane, &given).await;
    let (mut listed, mut room) = (BTreeMap::new(), MOST_NAMES);
    for _ in 0..ROUNDS {
        let Ok((boot_id, gaps)) = found.get().map(read) else { break };
        let before = (given.clone(), lane.is_some());
        if !found.cut_short().is_empty() && rig.expected.platform.supervisor.returns_output {
            given["mostPrinted"] = LONG_ANSWER.into();
        }
        // No more time would get it through the whole host.
        let is_late = |gap: &Gap| {
            gap.why == Why::Time && gap.folder().is_none_or(|folder| folder.parent().is_some())
        };
        if gaps.iter().any(is_late) && rig.expected.monitor().is_none() {
            lane = lane.or_else(|| rig.unhurried_lane());
        }
        for gap in gaps.iter().filter(|gap| gap.why == Why::Unlisted && is_here(rig, boot_id)) {
            if let Some(names) = gap.names(room) {
                room -= names.len();
                listed.insert(gap.spot.path.display().to_string(), names);
                given["listed"] = json!(listed);
            }
        }
        if (given.clone(), lane.is_some()) == before {
            break;
        }
        // Where this fails, the last answer stands, with its gaps.
        let more = run(&lane, &given).await;
        if more.get().is_err() {
            break;
        }
        found = more;
    }
    found
}

#[cfg(test)]
pub(crate) fn gap(path: &str, why: &str) -> Value {
    json!({"gaps": [{"path": path, "device": "8:1", "source": path, "why": why}]})
}
