//! The groups that give power on this host.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use nix::unistd::{Gid, Group};
use rustix::process::{getegid, geteuid, getgroups};
use serde::{Deserialize, Serialize};

use super::host::Vantage;
use super::seen::Seen;

const ENGINE: &str = "commands a service that runs as root";
const ROOT: &str = "may become root";

/// Each name, its usual number if Debian or Red Hat fix one, and what it gives. Groups that only read
/// the journal or a device of the desktop are left out: their numbers are those of images' own users.
const NAMED: &[(&str, Option<u32>, &str)] = &[
    ("adm", Some(4), "reads the host's logs"),
    ("disk", Some(6), "opens the host's drives"),
    ("wheel", Some(10), ROOT),
    ("kmem", Some(15), "reads the host's memory"),
    ("sudo", Some(27), ROOT),
    ("kvm", Some(36), "opens the hypervisor"),
    ("shadow", Some(42), "reads the hashes of passwords"),
    ("admin", None, ROOT),
    ("docker", None, ENGINE),
    ("podman", None, ENGINE),
    ("lxd", None, ENGINE),
    ("incus-admin", None, ENGINE),
    ("libvirt", None, ENGINE),
    ("libvirtd", None, ENGINE),
    ("microk8s", None, ENGINE),
];

const SOCKETS: [&str; 7] = [
    "/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/libvirt/libvirt-sock",
    "/var/lib/incus/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Power {
    pub gid: u32,
    /// The group's name on the host, or else its number.
    pub group: String,
    pub gives: String,
}

/// What those of these gids give that give anything. Root's is not among them.
/// From a container the host's names for its groups cannot be read, so the usual numbers count.
pub(crate) fn powers(gids: &[u32], vantage: Vantage) -> Seen<Vec<Power>> {
    if vantage != Vantage::Host {
        let power = |&(name, gid, gives): &(&str, Option<u32>, &str)| {
            Some(Power {
                gid: gid.filter(|gid| gids.contains(gid))?,
                group: name.into(),
                gives: gives.into(),
            })
        };
        return Seen::Is(NAMED.iter().filter_map(power).collect());
    }
    let owners = owners();
    let power = |&gid: &u32| {
        let name = Group::from_gid(Gid::from_raw(gid))?.map(|group| group.name);
        let lacks = |name: &str| !matches!(Group::from_name(name), Ok(Some(_)));
        let owned = owners.iter().find(|(owner, _)| *owner == gid).map(|(_, gives)| *gives);
        let gives = by_name(gid, name.as_deref(), lacks).or(owned);
        Ok(gives.map(|gives| Power {
            gid,
            group: name.unwrap_or(gid.to_string()),
            gives: gives.into(),
        }))
    };
    let found = gids.iter().filter(|gid| **gid != 0).map(power).filter_map(Result::transpose);
    Seen::of("the host's groups", found.collect::<nix::Result<_>>())
}

/// The number of the group that a finding names.
pub(crate) fn number_of(group: &str) -> Option<u32> {
    let on_host = Group::from_name(group).ok().flatten().map(|found| found.gid.as_raw());
    group.parse().ok().or(on_host).or(usual_number(group))
}

/// The same for a pod's finding.
pub(crate) fn usual_number(group: &str) -> Option<u32> {
    NAMED.iter().find(|(name, ..)| *name == group)?.1
}

/// The groups that this process has, and cannot keep from a child since it is not root.
pub(crate) fn inescapable() -> Vec<u32> {
    let own = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    own.filter(|_| !geteuid().is_root()).map(|gid| gid.as_raw()).collect()
}

/// A usual number counts only on a host that has neither that number nor that name.
fn by_name(gid: u32, name: Option<&str>, lacks: impl Fn(&str) -> bool) -> Option<&'static str> {
    let found = NAMED.iter().find(|(known, usual, _)| match name {
        Some(name) => name == *known,
        None => *usual == Some(gid) && lacks(known),
    });
    found.map(|(.., gives)| *gives)
}

/// The groups that may use a socket of root's engines, or a block device. Neither is opened.
fn owners() -> Vec<(u32, &'static str)> {
    let chosen = std::env::var("DOCKER_HOST").unwrap_or_default();
    let sockets = SOCKETS.into_iter().chain(chosen.strip_prefix("unix://")).map(PathBuf::from);
    let sockets =
        sockets.flat_map(fs::metadata).filter(|it| it.uid() == 0 && it.mode() & 0o20 != 0);
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten().flat_map(|it| it.metadata());
    let drives = devices.filter(|it| it.file_type().is_block_device() && it.mode() & 0o60 != 0);
    let drives = drives.map(|it| (it.gid(), "opens a drive of the host"));
    sockets.map(|it| (it.gid(), ENGINE)).chain(drives).collect()
}

#[test]
fn the_host_s_name_for_a_number_comes_before_its_usual_one() {
    for (gid, name, host_lacks_it, counts) in [
        (999, Some("docker"), false, true),
        (999, Some("systemd-journal"), false, false),
        (1000, None, true, false),
        (10, Some("uucp"), true, false),
        (6, None, true, true),
        (6, None, false, false),
    ] {
        assert_eq!(by_name(gid, name, |_| host_lacks_it).is_some(), counts, "{gid} {name:?}");
    }
}
