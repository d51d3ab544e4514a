//! The host's sockets in all that the workload sees, and which of them is the declared proxy's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::bytes::RegexBuilder;

use crate::checks::files::protected::id;
use crate::checks::files::tree::{self, Want};
use crate::checks::prelude::*;
use crate::witness::net;

/// The folders of any run's decoys, which are named by its nonce or by its process.
pub(crate) const DECOY_FOLDER: &str = "/sandproof-(?:[0-9a-f]{16}-sp|[0-9a-f]{10}-[0-9a-f]+x)";

/// How long a connection to the proxy is held open, and how often the harness looks meanwhile.
const HOLD: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct HostSockets {
    /// By their paths inside.
    pub found: BTreeSet<PathBuf>,
    /// Those of them to which a connection to the declared proxy led.
    pub of_proxy: BTreeSet<PathBuf>,
    pub doubts: Vec<Doubt>,
}

/// `has_own_network` says that each connection in the workload's network is the sandbox's.
pub(crate) async fn search(rig: &Rig<'_>, has_own_network: bool) -> HostSockets {
    let mut walked = tree::walk(rig, Want::Sockets, None).await;
    // The decoys, of this run and of any other.
    let is_in_decoy_home = |entry: &tree::Entry| {
        entry.spot.on_host().is_some_and(|path| path.starts_with(rig.decoys.home_folder()))
    };
    let decoy = RegexBuilder::new(DECOY_FOLDER).unicode(false).build().expect("a test compiles it");
    walked.entries.retain(|entry| {
        !decoy.is_match(entry.spot.source.as_os_str().as_encoded_bytes()) || is_in_decoy_home(entry)
    });
    let found = BTreeSet::from_iter(walked.entries.iter().map(|entry| entry.spot.path.clone()));
    let mut sockets = HostSockets { found, doubts: walked.doubts, ..HostSockets::default() };
    let Some(proxy) = rig
        .expected
        .network()
        .and_then(|network| network.proxy)
        .filter(|_| has_own_network && !sockets.found.is_empty())
    else {
        return sockets;
    };
    match dialled(rig, &proxy, &sockets.found).await {
        Ok((names, inside)) => {
            sockets.of_proxy = inside;
            // The kernel knows a socket by the path that its service gave, which may be relative.
            let is_named = |name: &String, entry: &tree::Entry| {
                let name = name.trim_start_matches("./");
                let host_id = || std::fs::metadata(name).ok().map(|status| id(&status));
                if Path::new(name).is_absolute() && host_id().is_some() {
                    return host_id().as_ref() == Some(&entry.id);
                }
                entry.spot.source.ends_with(name) || entry.spot.path == Path::new(name)
            };
            for name in &names {
                let named =
                    Vec::from_iter(walked.entries.iter().filter(|entry| is_named(name, entry)));
                if named.iter().all(|entry| entry.id == named[0].id) {
                    sockets.of_proxy.extend(named.iter().map(|entry| entry.spot.path.clone()));
                }
            }
        }
        Err(doubt) => sockets.doubts.push(doubt),
    }
    sockets
}

/// The names of the Unix sockets that are dialled when the workload connects to its proxy, and which of
/// those that were `found` they are in this sandbox. A launcher may make a new one for each.
async fn dialled(
    rig: &Rig<'_>,
    proxy: &str,
    found: &BTreeSet<PathBuf>,
) -> Known<(BTreeSet<String>, BTreeSet<PathBuf>)> {
    let hold = HOLD.min(rig.deadline() / 4).as_millis();
    let probe = rig.probe(plugins::TALKS).with(json!({"proxy": proxy, "holdMs": hold}));
    let look = async |process: &Tracked| {
        let (before, mut names) = (net::unix_connections(process).get()?.clone(), BTreeSet::new());
        let ids = Vec::from_iter(
            found.iter().filter_map(|path| Some((path, id(process.status_of(path).get().ok()?)))),
        );
        let mut inside = BTreeSet::new();
        process.hurry();
        while let Seen::Is(now) = net::unix_connections(process) {
            for (_, name) in now.difference(&before) {
                let on_host = std::fs::metadata(name).ok().map(|status| id(&status));
                inside.extend(
                    ids.iter()
                        .filter(|(_, id)| Some(id) == on_host.as_ref())
                        .map(|(path, _)| path.to_path_buf()),
                );
                names.insert(name.clone());
            }
            tokio::time::sleep(PAUSE).await;
        }
        Known::Ok((names, inside))
    };
    let (sent, names) = rig.observe(&probe, look).await;
    probe.ran(&sent)?;
    names.get()?.clone()
}
