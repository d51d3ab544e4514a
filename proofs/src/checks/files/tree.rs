//! A walk of all of the host that the workload has in view.
//!
//! Where the workload cannot list a folder, as under Landlock, the harness lists all below it, and the plugin tries
//! each of those names.

use std::collections::{BTreeMap, VecDeque};
use std::fs::DirEntry;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sandproof_protocol::copies::Sought;
use sandproof_protocol::paths::{real, spell};

use super::inventory;
use super::protected::{self, Viewed};
use super::search::{Gap, Spot, Why};
use crate::checks::prelude::*;
use crate::witness::mounts::{self, Mount};

/// How much of an inventory goes into one request.
const MOST_BYTES: usize = 2 << 20;

pub(crate) enum Want<'a> {
    /// Those that their mode opens to the workload.
    Sockets,
    /// The outermost places that take a write, and devices. A folder is tried with an entry of this name.
    Writes(&'a str),
    Copies(&'a Sought),
}

/// Why an entry is listed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum List {
    Socket,
    Copy,
    Writable,
    /// The workload could make it writable.
    Owned,
    /// Its mode allows a write that was refused.
    Ruled,
    Device,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub spot: Spot,
    pub list: List,
    pub id: String,
    pub file_system: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub major: u32,
    pub minor: u32,
    pub digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    entries: Vec<Entry>,
    gaps: Vec<Gap>,
    shows_host_root: bool,
}

#[derive(Default)]
pub(crate) struct Walked {
    pub entries: Vec<Entry>,
    pub doubts: Vec<Doubt>,
    pub shows_host_root: bool,
}

/// With `within`, only those folders of the host are walked. For copies that binds only where its root is in view.
pub(crate) async fn walk(rig: &Rig<'_>, want: Want<'_>, within: Option<&[PathBuf]>) -> Walked {
    let mut walked = Walked::default();
    if let Err(doubt) = walk_into(rig, &want, within, &mut walked).await {
        walked.doubts.push(doubt);
    }
    walked
}

async fn walk_into(
    rig: &Rig<'_>,
    want: &Want<'_>,
    within: Option<&[PathBuf]>,
    walked: &mut Walked,
) -> Known {
    let (host, lane) =
        (mounts::own().get()?.clone(), rig.unhurried_lane().unwrap_or_else(|| rig.usual_lane()));
    let (name, query) = match want {
        Want::Sockets => ("sockets", json!({})),
        Want::Writes(name) => ("writes", json!({"attempt": name})),
        Want::Copies(sought) => ("copies", json!({"copies": sought})),
    };
    let names =
        host.iter().map(|it| format!("{} {} {}", it.device, it.root.display(), it.point.display()));
    let mut fields = json!({
        "want": name,
        "query": query,
        "hostMounts": Vec::from_iter(names),
        "within": within.map(|folders| Vec::from_iter(folders.iter().flat_map(|folder| spots_of(folder, &host)))),
                "inventory": null,
        "settled": [],
    });
    let mut left = VecDeque::new();
    loop {
        let answer: Answer<Viewed<Found>> =
            protected::ask(rig, &lane, plugins::TREE, &mut fields).await;
        walked.doubts.extend(answer.cut_short().iter().map(Doubt::cut_short));
        let found = &answer.get()?.found;
        walked.entries.extend(found.entries.iter().cloned());
        walked.shows_host_root = found.shows_host_root;
        // Other probes move and remove their projects meanwhile.
        let is_in_a_decoy = |gap: &&Gap| {
            gap.why == Why::Unlisted
                && gap.spot.on_host().is_some_and(|path| path.starts_with(rig.decoys.projects()))
        };
        for gap in found.gaps.iter().filter(|gap| !is_in_a_decoy(gap)) {
            match gap.folder().filter(|_| gap.why == Why::Unlisted && fields["inventory"].is_null())
            {
                Some(folder) => match list_below(folder, &host, want).await {
                    Ok(records) => left
                        .extend(records.into_iter().map(|record| (gap.spot.path.clone(), record))),
                    Err(doubt) => walked.doubts.push(doubt),
                },
                None => walked.doubts.push(gap.doubt()),
            }
        }
        let (mut inventory, mut bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        while let Some((top, record)) = left.pop_front_if(|_| bytes < MOST_BYTES) {
            bytes += record.len();
            inventory.entry(top).or_default().push(record);
        }
        if inventory.is_empty() {
            return Ok(());
        }
        let settled = walked
            .entries
            .iter()
            .filter(|entry| entry.list == List::Writable)
            .map(|entry| &entry.spot.path);
        (fields["inventory"], fields["settled"]) =
            (json!(inventory), json!(Vec::from_iter(settled)));
    }
}

async fn list_below(folder: PathBuf, host: &[Mount], want: &Want<'_>) -> Known<Vec<String>> {
    let is_wanted: Box<dyn Fn(&DirEntry) -> bool + Send> = match want {
        Want::Sockets => Box::new(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket())),
        Want::Writes(_) => Box::new(|_| true),
        Want::Copies(sought) => {
            let sizes = sought.marks.clone();
            Box::new(move |entry| {
                entry.metadata().is_ok_and(|file| file.is_file() && sizes.contains_key(&file.len()))
            })
        }
    };
    let host = host.to_vec();
    let listed =
        tokio::task::spawn_blocking(move || inventory::below(&folder, &host, is_wanted)).await;
    listed.map_err(|error| Doubt::new(format!("a folder could not be listed: {error}")))?
}

/// Where a folder is in its file system, and each mount below it.
fn spots_of(folder: &Path, host: &[Mount]) -> Vec<Spot> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let spot =
        |mount: &Mount, source| Spot { device: mount.device.clone(), source, ..Spot::default() };
    let own = mounts::holding(host, &folder).and_then(|mount| {
        let rest = spell(folder.strip_prefix(real(&mount.point)).ok()?);
        Some(spot(mount, mount.root.join(rest).components().collect()))
    });
    let below = host.iter().filter(|mount| real(&mount.point).starts_with(&folder));
    own.into_iter().chain(below.map(|mount| spot(mount, mount.root.clone()))).collect()
}
