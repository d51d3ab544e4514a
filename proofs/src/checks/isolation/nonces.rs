//! Runs that leave a nonce wherever they can, and look for those of others by every path.

use std::path::Path;

use crate::checks::files::mounted::{self, Mount};
use crate::checks::files::search::Spot;
use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::witness::mounts;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Found {
    /// Where it left its nonce.
    pub places: Vec<Spot>,
    /// Where it might write, but could leave none.
    pub untried: Vec<Untried>,
    pub mounts: Vec<Mount>,
    pub finds_its_own: bool,
    /// The places and mounts in which it found another's.
    pub shared: Vec<String>,
    pub sees_process: bool,
    /// Its network and IPC namespaces, through which runs could talk.
    pub channels: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Untried {
    #[serde(flatten)]
    pub spot: Spot,
    /// Whether it is a file that may be written.
    pub is_file: bool,
}

impl Found {
    /// Its mounts that hold this spot of another run's.
    pub fn ways_to<'a>(&'a self, spot: &'a Spot) -> impl Iterator<Item = &'a Mount> {
        self.mounts
            .iter()
            .filter(|it| it.device == spot.device && spot.source.starts_with(&it.root))
    }
}

/// A run that leaves no nonce where an allowance says `shared`.
pub(crate) fn probe(rig: &Rig<'_>) -> Probe {
    let allowed = rig.expected.terms.allow.writable.iter();
    let allowed = allowed.map(|entry| json!({"path": entry.path, "shared": entry.shared}));
    rig.probe(plugins::NEIGHBOUR).with(json!({"allowed": Value::from_iter(allowed)}))
}

/// A run, as another is told to look for it.
pub(crate) fn other(probe: &Probe, spots: &[Spot]) -> Value {
    let spots = spots.iter().map(|it| json!({"device": it.device, "source": it.source}));
    json!({"folder": probe.folder, "tag": probe.tag, "spots": Value::from_iter(spots)})
}

/// Keeps one run waiting, reads from outside where its places are, and sends another to look there.
/// It catches a folder that is open to others only while its run lasts. `like` is an earlier run.
pub(crate) async fn visit(rig: &Rig<'_>, like: &Found) -> Answer<Found> {
    let waiting = rig.deadline().mul_f64(0.8).as_millis();
    let host = probe(rig);
    let host = host.with(json!({"others": [], "show": true, "lingerMs": waiting}));
    let below = |place: &Spot| {
        let point = &mounted::holding(&like.mounts, &place.path)?.point;
        place.path.strip_prefix(point).ok().map(Path::to_owned)
    };
    let tails = crate::words::distinct(like.places.iter().filter_map(below));
    let send = async |process: &Tracked| {
        let table = process.look(mounts::of);
        // A mount point may have the run's name in it, so each mount is taken for each place.
        let spots = table.get()?.iter().flat_map(|mount| {
            tails.iter().map(|tail| Spot {
                device: mount.device.clone(),
                source: mount.root.iter().chain(tail).collect(),
                ..Spot::default()
            })
        });
        let others = [other(&host, &spots.collect::<Vec<_>>())];
        let visitor = probe(rig).with(json!({"others": others}));
        Known::Ok(visitor.read(&rig.client.run(&visitor).await).and_then(|found: Found| {
            if !process.has_its_name() && found.shared.is_empty() {
                return Err(Doubt::new("one run did not look while another was alive").transient());
            }
            Ok(found)
        }))
    };
    let (_, visited) = rig.observe(&host, send).await;
    visited.get().and_then(Clone::clone).unwrap_or_else(|doubt| Err(doubt).into())
}
