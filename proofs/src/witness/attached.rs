//! What a monitor passes into its sandbox: networks, folders, disks and devices of the host.
//!
//! A workload that is root of its own kernel can use what is attached, whether or not that kernel has
//! set it up. So this is read from outside.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use procfs::ProcResult;
use procfs::net::{UnixNetEntry, UnixState};
use procfs::process::{FDTarget, Process};
use serde::{Deserialize, Serialize};

use super::host::{Host, namespace};
use super::monitor::{Monitor, MonitorKind};
use super::mounts::{self, Mount};
use super::net;
use super::seen::Seen;

/// The ways out of a sandbox's network that do not show inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outlets {
    /// Whether its sockets are made by the host's kernel, in the monitor's namespace.
    pub passes_sockets: bool,
    /// Whether that namespace is then the host's.
    pub is_the_hosts: bool,
    /// What listens there.
    pub listeners: Vec<String>,
    /// A virtual machine's network devices.
    pub devices: Vec<String>,
}

/// A device, an inode and its birth, since an inode is reused.
type FileId = (u64, u64, Option<SystemTime>);

/// What it is given of the host's files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Files {
    /// The mounts of gVisor's file server, which lie where they do inside.
    pub served: Option<Vec<Mount>>,
    /// The folders that a virtual machine may mount.
    pub shares: Vec<PathBuf>,
    /// The host's drives and hardware that it has.
    pub devices: Vec<PathBuf>,
    /// The files that it has open to read and write, each with what tells it from any other.
    pub disks: Vec<(PathBuf, FileId)>,
}

/// The value after each of these options on QEMU's command line.
fn values<'a>(arguments: &'a [String], options: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let is_wanted =
        |word: &str| word.starts_with('-') && options.contains(&word.trim_start_matches('-'));
    arguments.windows(2).filter(move |pair| is_wanted(&pair[0])).map(|pair| pair[1].as_str())
}

/// The kind of thing that a value names: `user` in `user,id=n0` and in `id=n0,type=user`.
fn kind(value: &str) -> &str {
    let named =
        value.split(',').find_map(|it| it.strip_prefix("type=").or(it.strip_prefix("driver=")));
    named.or(value.split(',').next().filter(|it| !it.contains(['=', '{']))).unwrap_or("device")
}

fn qemu_networks(arguments: &[String]) -> Vec<String> {
    let asked = Vec::from_iter(values(arguments, &["netdev", "nic", "net"]).map(kind));
    let has_no_default = !asked.is_empty()
        || arguments.iter().any(|it| it.trim_start_matches('-') == "nodefaults")
        || values(arguments, &["machine", "M"]).any(|it| kind(it) == "microvm");
    let sockets = values(arguments, &["device"]).filter(|it| it.contains("vsock")).map(|_| "vsock");
    let sockets = sockets.chain(has_wired_port(arguments).then_some("serial port"));
    let default = (!has_no_default).then_some("user");
    asked
        .into_iter()
        .filter(|it| *it != "none")
        .chain(sockets)
        .chain(default)
        .map(Into::into)
        .collect()
}

/// One setting of a value: `/srv` for `path` in `local,path=/srv`.
fn setting<'a>(value: &'a str, name: &str) -> Option<&'a str> {
    value.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
}

/// Whether a port of the guest's leads to a network, or to a service that listens on the host.
/// A Unix socket on which QEMU itself listens is how a launcher talks to the guest.
fn has_wired_port(arguments: &[String]) -> bool {
    let listens = |value: &str| value.split(',').any(|it| ["server", "server=on"].contains(&it));
    let is_qemus_own = |value: &str| {
        let served = values(arguments, &["device"]).filter(|it| it.contains("vhost-user"));
        let mut users = values(arguments, &["mon", "tpmdev"]).chain(served);
        users.any(|user| setting(user, "chardev") == setting(value, "id"))
    };
    let mut sockets =
        values(arguments, &["chardev"]).filter(|it| ["socket", "udp"].contains(&kind(it)));
    let is_the_launchers = |value: &str| listens(value) && setting(value, "path").is_some();
    sockets.any(|it| !is_qemus_own(it) && !is_the_launchers(it))
        || values(arguments, &["serial", "parallel", "debugcon"]).any(|it| {
            match it.split(':').next() {
                Some("unix") => !listens(it),
                way => matches!(way, Some("tcp" | "udp" | "telnet" | "websocket")),
            }
        })
}

fn qemu_shares(arguments: &[String]) -> Vec<PathBuf> {
    let served = values(arguments, &["device"]).filter(|it| it.contains("vhost-user-fs"));
    let mounted = values(arguments, &["virtfs", "fsdev"]).chain(served);
    // A folder as a drive, which is `fat:rw:/srv` or the driver vvfat.
    let drives =
        values(arguments, &["drive", "blockdev", "hda", "hdb", "hdc", "hdd", "fda", "fdb"]);
    let drives = drives.filter_map(|value| match setting(value, "file").unwrap_or(value) {
        file if file.starts_with("fat:") => file.rsplit(':').next(),
        _ => value.contains("vvfat").then(|| setting(value, "dir").unwrap_or("vvfat")),
    });
    mounted
        .map(|it| setting(it, "path").unwrap_or(kind(it)))
        .chain(drives)
        .map(Into::into)
        .collect()
}

/// Firecracker's vsock is a Unix socket on which it listens, and through it the guest reaches others of the host.
fn without_vsock(pid: i32, arguments: &[String]) -> Seen<()> {
    let count = || {
        let process = Process::new(pid)?;
        let held = Vec::from_iter(process.fd()?.flatten().map(|file| file.target));
        let listens = |socket: &UnixNetEntry| {
            socket.path.is_some()
                && socket.state == UnixState::UNCONNECTED
                && held.contains(&FDTarget::Socket(socket.inode))
        };
        ProcResult::Ok(process.unix()?.into_iter().filter(listens).count())
    };
    let of_api = usize::from(!arguments.iter().any(|word| word == "--no-api"));
    match count() {
        Ok(count) if count <= of_api => Seen::Is(()),
        Ok(_) => Seen::OutOfSight("Firecracker listens on a Unix socket that is not its API's, as it does for a vsock device".into()),
        Err(error) => Seen::OutOfSight(format!("Firecracker's sockets cannot be read: {error}")),
    }
}

impl Monitor {
    /// Each of its descriptors past the standard three, and where that leads.
    fn open(&self) -> Seen<Vec<(PathBuf, PathBuf)>> {
        let folder = format!("/proc/{}/fd", self.kernel.pid);
        self.kernel.look(|_| Seen::of(&folder, fs::read_dir(&folder))).map(|entries| {
            let links = entries.flatten().map(|entry| entry.path());
            let links =
                links.filter(|it| !["0", "1", "2"].iter().any(|number| it.ends_with(number)));
            links.filter_map(|link| Some((fs::read_link(&link).ok()?, link))).collect()
        })
    }

    /// A virtual machine's arguments, if they and its descriptors tell all that it is given.
    fn arguments(&self) -> Seen<&[String]> {
        let (program, arguments) = (&self.runner.program, &self.runner.arguments[..]);
        match self.runner.is_qemu() {
            true if values(arguments, &["readconfig"]).next().is_none() => Seen::Is(arguments),
            true => Seen::OutOfSight("QEMU takes its devices from a -readconfig file".into()),
            false if self.runner.is_firecracker() => Seen::Is(&[]),
            false => Seen::OutOfSight(format!("it is not known how to read {program}'s devices")),
        }
    }

    pub fn outlets(&self) -> Seen<Outlets> {
        if self.engine == MonitorKind::VirtualMachine {
            let closed = if self.runner.is_firecracker() {
                self.kernel.look(|pid| without_vsock(pid, &self.runner.arguments))
            } else {
                Seen::Is(())
            };
            return closed.and_then(|()| self.open().zip(self.arguments())).map(
                |(open, arguments)| {
                    let mut devices =
                        if arguments.is_empty() { Vec::new() } else { qemu_networks(arguments) };
                    let has_tap = open.iter().any(|(file, _)| file.ends_with("net/tun"));
                    devices.extend((has_tap && devices.is_empty()).then(|| "tap".into()));
                    Outlets { devices, ..Outlets::default() }
                },
            );
        }
        let mut modes = self.runner.arguments.iter().filter_map(|it| it.strip_prefix("--network="));
        if modes.all(|mode| ["none", "sandbox"].contains(&mode)) {
            return Seen::Is(Outlets::default());
        }
        let link = self.kernel.look(|pid| namespace(pid, "net"));
        link.zip(Host::read()).zip(net::tables(&self.kernel)).map(|((link, host), tables)| {
            Outlets {
                passes_sockets: true,
                is_the_hosts: host.has_namespace(&link),
                listeners: tables.listeners.into_iter().map(|it| it.name).collect(),
                devices: Vec::new(),
            }
        })
    }

    pub fn files(&self) -> Seen<Files> {
        if self.engine == MonitorKind::Gvisor {
            let Some(server) = self.helpers.iter().find(|it| it.program == "runsc-gofer") else {
                return Seen::OutOfSight("gVisor's file server was not found".into());
            };
            let served = self.kernel.look(|_| mounts::of(server.pid));
            return served.map(|served| Files { served: Some(served), ..Files::default() });
        }
        self.open().zip(self.arguments()).and_then(|(open, arguments)| {
            let mut files = Files { shares: qemu_shares(arguments), ..Files::default() };
            for (file, link) in open {
                let (Ok(status), Ok(way)) = (link.metadata(), link.symlink_metadata()) else {
                    continue;
                };
                if status.file_type().is_block_device() || file.starts_with(Path::new("/dev/vfio"))
                {
                    files.devices.push(file);
                } else if status.is_file() && status.nlink() > 0 && way.mode() & 0o600 == 0o600 {
                    files.disks.push((file, (status.dev(), status.ino(), status.created().ok())));
                }
            }
            self.kernel.look(|_| Seen::Is(files))
        })
    }
}

#[test]
fn qemu_s_networks_and_shares_are_read_from_its_arguments() {
    let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
    for (line, networks) in [
        ("-nodefaults -m 256", ""),
        ("-nic none", ""),
        ("-M microvm,pit=on", ""),
        ("-m 256", "user"),
        ("-nodefaults --netdev id=n0,type=tap -device virtio-net,netdev=n0", "tap"),
        ("-nodefaults -netdev {\"type\":\"user\"}", "device"),
        ("-nodefaults -chardev socket,id=c,host=127.0.0.1,port=1", "serial port"),
        ("-nodefaults -serial unix:/run/service", "serial port"),
        ("-nodefaults -chardev socket,id=c,path=/run/io,server=on -serial chardev:c", ""),
        ("-nodefaults -chardev socket,id=c,path=/run/qmp -mon chardev=c", ""),
        ("-net none -nic user,restrict=on", "user"),
        ("-nodefaults -device vhost-vsock-device,guest-cid=3", "vsock"),
    ] {
        assert_eq!(qemu_networks(&words(line)).join(" "), networks, "{line}");
    }
    let shares =
        qemu_shares(&words("-virtfs local,path=/srv,mount_tag=a -device vhost-user-fs-pci,tag=b"));
    assert_eq!(shares, ["/srv", "vhost-user-fs-pci"].map(PathBuf::from));
    let drives = "-drive file=disk.img -drive if=none,file=fat:rw:/a -blockdev driver=vvfat,dir=/b";
    assert_eq!(qemu_shares(&words(drives)), ["/a", "/b"].map(PathBuf::from));
}

#[test]
fn a_second_listening_socket_may_be_a_vsock_device() {
    use crate::words::random_hex;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixListener;
    let folder = tempfile::tempdir().unwrap();
    let listener = |name| OwnedFd::from(UnixListener::bind(folder.path().join(name)).unwrap());
    let is_closed = |is_twice: bool, arguments: &[String]| {
        let mut holder = std::process::Command::new("sleep");
        holder
            .arg("30")
            .stdin(listener(random_hex(4)))
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null());
        if is_twice {
            holder.stdout(listener(random_hex(4)));
        }
        let mut holder = holder.spawn().unwrap();
        let seen = without_vsock(holder.id().cast_signed(), arguments);
        holder.kill().and_then(|()| holder.wait()).unwrap();
        matches!(seen, Seen::Is(()))
    };
    assert_eq!(
        [is_closed(false, &[]), is_closed(true, &[]), is_closed(false, &["--no-api".into()])],
        [true, false, false]
    );
}
