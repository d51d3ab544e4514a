//! A plugin's search of its mounts, and what it left out.
//!
//! A folder that can be entered but not listed hides nothing from a workload that knows a name in
//! it. So the harness lists it from outside, and the plugin searches again with those names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use sandproof_plugins::Plugin;
use sandproof_protocol::paths::spell;

use crate::checks::prelude::*;
use crate::probe::Found;
use crate::witness::mounts;

/// How many such folders, one inside the other, are seen through.
const ROUNDS: usize = 4;

/// The most names that go into a request.
const MOST_NAMES: usize = 2000;

/// A path, and where it is in its file system.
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

    /// The names in this very folder, if the harness can read them all.
    fn names(&self, most: usize) -> Option<Vec<String>> {
        let folder = self.spot.on_host()?;
        let is_same = Some(folder.symlink_metadata().ok()?.ino().to_string()) == self.inode;
        let entries = fs::read_dir(is_same.then_some(folder)?).ok()?.take(most + 1);
        let names = entries.map(|entry| Some(spell(entry.ok()?.file_name())));
        names.collect::<Option<Vec<_>>>().filter(|names| names.len() <= most)
    }
}

/// Runs a plugin that searches. `read` gives its answer's boot id and gaps.
pub(crate) async fn ask<T: Found>(
    rig: &Rig<'_>,
    plugin: Plugin,
    mut given: Value,
    read: fn(&T) -> (Option<&str>, &[Gap]),
) -> Answer<T> {
    let mut found = rig.ask(plugin, given.clone()).await;
    let (mut listed, mut room) = (BTreeMap::new(), MOST_NAMES);
    for _ in 0..ROUNDS {
        let Ok((boot_id, gaps)) = found.get().map(read) else { break };
        let before = listed.len();
        if Host::read().get().and_then(|host| host.shared_with(boot_id)).is_err() {
            break;
        }
        for gap in gaps.iter().filter(|it| it.why == Why::Unlisted) {
            if let Some(names) = gap.names(room) {
                room -= names.len();
                listed.insert(gap.spot.path.display().to_string(), names);
            }
        }
        if listed.len() == before {
            break;
        }
        given["listed"] = json!(listed);
        // Where this fails, the last answer stands, with its gaps.
        let more = rig.ask(plugin, given.clone()).await;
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
