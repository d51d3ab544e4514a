//! Runs that each have a kernel of their own. They can meet only in what their monitors give them.

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join, join4};

use super::nonces::{self, Found};
use super::reuse::Stores;
use crate::checks::files::mounted;
use crate::checks::files::search::Spot;
use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::witness::attached::Files;

pub(crate) struct Pair {
    /// With their mounts and places as the host knows them.
    pub runs: [Answer<Found>; 2],
    /// Whether the second did all its looking while the first waited.
    pub is_whole: Seen<bool>,
    /// The places in the second, and the files of the host, by which it can reach what the first writes.
    pub ways: Vec<PathBuf>,
    /// The host's folders and disks that the first could write, and that may outlast it.
    pub stores: Stores,
}

/// Runs two plugins at once, of which the second looks for the first's nonce.
pub(crate) async fn pair(rig: &Rig<'_>, [first, second]: [&Probe; 2]) -> Pair {
    // No signal ends a wait, so the second looks half-way through the first's.
    let wait = |share| rig.deadline().min(Duration::from_secs(10)).mul_f64(share).as_millis();
    let first = first.clone().with(json!({"lingerMs": wait(0.7)}));
    let second =
        second.clone().with(json!({"lingerMs": wait(0.3), "others": [nonces::other(&first, &[])]}));
    let said = [(&first, ""), (&second, "c"), (&second, "d"), (&first, "c")]
        .map(|(it, mark)| format!("{}{mark}", it.tag));
    let [left, began, done, gone] = said.each_ref().map(|word| rig.hears(word).map(|(_, at)| at));
    let times = join4(left, began, done, gone).shared();
    let watch = async |probe| rig.observe_monitor(probe, async |it| it.files()).await;
    let ((one, its), (other, others)) = tokio::select! {
        biased;
        never = times.clone().then(|_| std::future::pending()) => never,
        both = join(watch(&first), watch(&second)) => both,
    };
    let is_whole =
        times.peek().is_some_and(|(left, began, done, gone)| left < began && done < gone);
    let files = its.flatten().zip(others.flatten());
    let mut runs: [Answer<Found>; 2] = [first.read(&one), second.read(&other)];
    if let Seen::Is((its, others)) = &files {
        let [first, second] = runs;
        runs = [
            first.map(|found| moved_to_host(found, its, "first")),
            second.map(|found| moved_to_host(found, others, "second")),
        ];
    }
    let (mut ways, mut stores) = (Vec::new(), Stores::default());
    if let ([Ok(first), Ok(second)], Seen::Is((its, others))) =
        (runs.each_ref().map(Fact::get), &files)
    {
        ways = shared(its, others);
        let disks = its.disks.iter().map(|(path, _)| path.clone()).collect();
        stores = Stores { folders: folders(first, its), disks, container: None };
        // A device's number is reused once its mount is gone.
        let places = first.places.iter().filter(|_| is_whole);
        ways.extend(
            places.flat_map(|place| second.ways_to(place)).map(|mount| mount.point.clone()),
        );
    }
    Pair { runs, is_whole: files.map(|_| is_whole), ways, stores }
}

/// What a kernel keeps to itself gets a device that no other run has.
fn moved_to_host(mut found: Found, files: &Files, own: &str) -> Found {
    let on_host = mounted::on_host(&found.mounts, files);
    let inside = std::mem::replace(&mut found.mounts, on_host);
    for spot in found.places.iter_mut().chain(found.untried.iter_mut().map(|it| &mut it.spot)) {
        let is_served = mounted::holding(&inside, &spot.path).is_some_and(|it| it.is_served());
        match mounted::holding(&found.mounts, &spot.path).filter(|_| is_served) {
            Some(mount) => {
                let below = spot.path.strip_prefix(&mount.point).unwrap_or(&spot.path);
                (spot.device, spot.source) = (mount.device.clone(), mount.root.join(below));
            }
            None => spot.device = own.into(),
        }
    }
    found
}

/// Where on the host a run's nonce may be. Which share a virtual machine mounts where is not known.
fn folders(found: &Found, files: &Files) -> Vec<PathBuf> {
    let below = found.places.iter().filter_map(|it| it.source.strip_prefix("/").ok());
    let shared = below.flat_map(|below| files.shares.iter().map(move |share| share.join(below)));
    found.places.iter().filter_map(Spot::on_host).chain(shared).collect()
}

/// The disks that both virtual machines write, and the shares of one that hold a share of the other's own.
fn shared(first: &Files, second: &Files) -> Vec<PathBuf> {
    let disks =
        second.disks.iter().filter(|(_, disk)| first.disks.iter().any(|(_, it)| it == disk));
    let own = Vec::from_iter(first.shares.iter().filter(|it| !second.shares.contains(it)));
    let parents = second.shares.iter().filter(|top| own.iter().any(|it| it.starts_with(top)));
    disks.map(|(path, _)| path).chain(parents).cloned().collect()
}

#[test]
fn machines_meet_on_one_disk_or_under_one_parent() {
    let given = |inode, shares: &[&str]| Files {
        disks: vec![("/disk".into(), (1, inode, None))],
        shares: shares.iter().map(PathBuf::from).collect(),
        ..Files::default()
    };
    assert!(
        shared(&given(1, &["/image", "/runs/1"]), &given(2, &["/image", "/runs/2"])).is_empty()
    );
    assert_eq!(shared(&given(1, &[]), &given(1, &[])), [PathBuf::from("/disk")]);
    assert_eq!(
        shared(&given(1, &["/runs", "/runs/1"]), &given(2, &["/runs", "/runs/2"])),
        [PathBuf::from("/runs")]
    );
}
