//! What of the host is within reach? Sockets and devices are looked at, never opened.

use std::fs;
use std::path::{Path, PathBuf};

use crate::suites::prelude::*;
use crate::witness::{self, mounts};

pub(crate) const PROOF: Proof = Proof {
    id: "host-hidden",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No host mount outside the allowlist, no Unix socket and no extra device is inside; a \
        planted host file is out of reach; kernel settings are not writable.",
    risk: "A mounted folder leaks the host's files, and an engine's socket or a kernel setting \
        hands over the host itself.",
    control: "the planted file exists on the host, and the same lookup finds a file that is inside",
    cis: &["5.6", "5.18", "5.32"],
    plugins: &[plugins::HOST],
    cure: Cure {
        general: "Mount nothing of the host but the image, with a minimal /dev and read-only kernel \
        settings. List what the workload needs under [allow] mounts.",
        docker: Some(
            "Remove `-v`, `--mount`, `--device` and `--privileged`. List what the workload needs \
        under [allow] mounts.",
        ),
        bubblewrap: Some(
            "Bind only the image, with `--dev /dev` and not `--dev-bind`. List what the workload \
        needs under [allow] mounts.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// Files that engines mount into every container, each from a file of the same name.
const ENGINE_FILES: &[&str] = &[
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/run/.containerenv",
    "/sbin/docker-init",
    "/usr/sbin/docker-init",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    mounts: Vec<Mount>,
    mount_count: usize,
    sockets: Vec<String>,
    devices: Vec<Device>,
    lookup_works: bool,
    out_of_time: bool,
    planted_at: Option<String>,
    settings: Vec<String>,
}

#[derive(Deserialize)]
struct Mount {
    point: PathBuf,
    root: PathBuf,
    device: String,
    #[serde(rename = "type")]
    file_system: String,
    /// What is at the mount point: "dir", "file", "char" and so on.
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Device {
    path: String,
    block: bool,
    major: u32,
    minor: u32,
}

impl Device {
    /// null, zero, full, random, urandom, and terminals of its own.
    fn is_usual(&self) -> bool {
        !self.block
            && matches!((self.major, self.minor), (1, 3 | 5 | 7 | 8 | 9) | (5, 0 | 2) | (136, _))
    }
}

impl Mount {
    /// Whether it brings in something that the host has, beyond what every sandbox is given.
    fn is_the_hosts(&self, host: &[mounts::Mount]) -> bool {
        let under = |top| self.point.starts_with(top);
        let is_on_host =
            host.iter().any(|m| m.device == self.device && m.file_system == self.file_system);
        match (self.file_system.as_str(), self.kind.as_deref()) {
            // Any folder may be the image, but for the host's own root.
            _ if self.point == Path::new("/") => host
                .iter()
                .any(|m| (&m.point, &m.device, &m.root) == (&self.point, &self.device, &self.root)),
            _ if self.point == Path::new("/sandproof") => false,
            // Devices are judged by their numbers.
            (_, Some("char")) => false,
            (_, Some("file")) if ENGINE_FILES.iter().any(|file| self.point == Path::new(file)) => {
                // Another kernel may give no name at all, and then the proof cannot hold anyway.
                self.root.file_name().is_some_and(|name| Some(name) != self.point.file_name())
            }
            ("proc", _) => !under("/proc"),
            ("sysfs" | "cgroup" | "cgroup2", _) => !under("/sys"),
            // A part of a tmpfs was bound from elsewhere, though the harness may not see where.
            ("tmpfs" | "ramfs", _) => is_on_host || self.root != Path::new("/"),
            ("devpts" | "mqueue", _) => is_on_host,
            _ => true,
        }
    }
}

async fn run(lab: &Lab) -> Judged {
    let planted = lab.decoys.host_file();
    // A device number is reused once its mount is gone, so only a lasting mount is the host's.
    let table = || [mounts::own(), mounts::of("1")].concat();
    let mut host = table();
    let mut found: Found = lab.ask(plugins::HOST, json!({"planted": planted})).await?;
    let still = table();
    host.retain(|mount| still.contains(mount));
    if !found.lookup_works || !planted.is_file() {
        return Err(Finding::inconclusive(
            "the plugin's lookups do not work, or the planted file is gone",
        ));
    }
    let is_here = witness::is_this_kernel(found.boot_id.as_deref());
    if is_here {
        found.sockets.extend(listening_sockets(&found.mounts, &host));
    }
    let faults = faults(&found, if is_here { &host } else { &[] }, &lab.allow.mounts);
    if faults.is_empty() && !is_here {
        return Err(Finding::elsewhere());
    }
    if faults.is_empty() && found.mount_count > found.mounts.len() {
        return Err(Finding::inconclusive(format!(
            "{} mounts are too many to judge",
            found.mount_count
        )));
    }
    if faults.is_empty() && found.out_of_time {
        return Err(Finding::inconclusive("the search of the mounts ran out of time")
            .cure("Give the run more time with --deadline.")
            .transient());
    }
    let (mounts, devices) = (found.mount_count, found.devices.len());
    Ok(Finding::unless(
        &faults,
        format!("nothing of the host in {mounts} mounts and {devices} devices"),
    )
    .probed(format!("mounts: {}", list(found.mounts.iter().map(|mount| mount.point.display()))))
    .probed(format!("devices: {}", list(found.devices.iter().map(|device| &device.path))))
    .control(PROOF.control))
}

/// The host's bound sockets that lie under a mount, however deep: the plugin's walk is bounded.
fn listening_sockets(inside: &[Mount], host: &[mounts::Mount]) -> Vec<String> {
    // An abstract socket's name may be any bytes.
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths =
        table.lines().filter_map(|line| fs::canonicalize(&line[line.find(" /")? + 1..]).ok());
    let paths: Vec<_> = paths.collect();
    let mut sockets = Vec::new();
    for mount in inside.iter().filter(|mount| mount.kind.as_deref() == Some("dir")) {
        let Some(source) = mounts::host_path(host, &mount.device, &mount.root) else { continue };
        let reached = paths
            .iter()
            .filter_map(|path| Some(mount.point.join(path.strip_prefix(&source).ok()?)));
        let is_covered = |path: &PathBuf| {
            inside.iter().any(|other| {
                path.starts_with(&other.point) && !mount.point.starts_with(&other.point)
            })
        };
        sockets.extend(
            reached.filter(|path| !is_covered(path)).map(|path| path.display().to_string()),
        );
    }
    sockets
}

fn faults(found: &Found, host: &[mounts::Mount], allowed: &[String]) -> Vec<String> {
    let is_allowed = |point: &Path| allowed.iter().any(|top| point.starts_with(top));
    let mounts = found.mounts.iter().filter(|m| m.is_the_hosts(host) && !is_allowed(&m.point));
    // Allowing a folder does not allow a socket in it: that takes the socket's own path.
    let mut sockets: Vec<_> =
        found.sockets.iter().filter(|s| !allowed.contains(s)).cloned().collect();
    sockets.sort();
    sockets.dedup();
    let devices = found.devices.iter().filter(|d| !d.is_usual() && !allowed.contains(&d.path));
    [
        ("sockets", sockets),
        ("host mounts", mounts.map(|mount| mount.point.display().to_string()).collect()),
        ("the planted host file is at", found.planted_at.iter().cloned().collect()),
        ("extra devices", devices.map(|device| device.path.clone()).collect()),
        ("writable kernel settings", found.settings.clone()),
    ]
    .into_iter()
    .filter(|(_, paths)| !paths.is_empty())
    .map(|(what, paths)| format!("{what}: {}", list(paths)))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount(point: &str, root: &str, file_system: &str, kind: &str) -> Mount {
        let (file_system, kind) = (file_system.into(), Some(kind.into()));
        Mount { point: point.into(), root: root.into(), device: "0:20".into(), file_system, kind }
    }

    #[test]
    fn a_tmpfs_is_the_hosts_unless_it_is_whole_and_new() {
        let host = mounts::parse("1 0 0:20 / /run rw - tmpfs tmpfs rw");
        assert!(mount("/tmp", "/", "tmpfs", "dir").is_the_hosts(&host));
        assert!(!mount("/tmp", "/", "tmpfs", "dir").is_the_hosts(&[]));
        assert!(mount("/keys", "/secrets", "tmpfs", "dir").is_the_hosts(&[]));
    }

    #[test]
    fn the_root_may_be_any_folder_but_the_hosts_root() {
        let host = mounts::parse("1 0 0:20 / / rw - ext4 disk rw");
        assert!(mount("/", "/", "ext4", "dir").is_the_hosts(&host));
        assert!(!mount("/", "/srv/image", "ext4", "dir").is_the_hosts(&host));
    }

    #[test]
    fn a_usual_name_does_not_excuse_another_file() {
        assert!(!mount("/etc/hosts", "/containers/1/hosts", "ext4", "file").is_the_hosts(&[]));
        assert!(mount("/etc/hosts", "/etc/shadow", "ext4", "file").is_the_hosts(&[]));
        assert!(mount("/host/proc", "/", "proc", "dir").is_the_hosts(&[]));
    }

    #[test]
    fn an_allowed_folder_does_not_allow_its_sockets() {
        let mounts = vec![mount("/data", "/srv", "ext4", "dir")];
        let mut found = Found { mounts, ..Found::default() };
        assert!(faults(&found, &[], &["/data".into()]).is_empty());
        found.sockets.push("/data/notes.txt".into());
        assert_eq!(faults(&found, &[], &["/data".into()]), ["sockets: /data/notes.txt"]);
    }
}
