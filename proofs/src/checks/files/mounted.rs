//! A sandbox's mounts as a plugin sees them, and which of them are the host's.

use std::path::{Path, PathBuf};

use sandproof_protocol::paths::spell;

use crate::checks::prelude::*;
use crate::rig::platform::Usual;
use crate::verdict::SeenMount;
use crate::witness::attached::Files;
use crate::witness::mounts;

/// `T` is what a probe tells of it besides.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mount<T = Bare> {
    pub point: PathBuf,
    pub root: PathBuf,
    pub device: String,
    #[serde(rename = "type")]
    pub file_system: String,
    #[serde(flatten)]
    pub more: T,
    /// Whether it was made for this sandbox alone, by a kernel of its own or by the platform.
    #[serde(skip)]
    pub is_its_own: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bare {}

/// What is at a mount point.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Top {
    read_only: bool,
    /// "dir", "file", "char" and so on.
    kind: Option<String>,
    /// Whether it lies over one of the kernel's paths, and holds nothing.
    is_empty: bool,
    is_program: bool,
}

/// Whether a path is one of the empty things of mode 0 with which systemd covers what a unit may not see.
pub(crate) fn is_placeholder(path: &Path) -> bool {
    ["reg", "dir", "fifo", "sock", "chr", "blk"]
        .iter()
        .any(|name| path.ends_with(format!("systemd/inaccessible/{name}")))
}

/// The mount that holds a path.
pub(crate) fn holding<'a, T>(mounts: &'a [Mount<T>], path: &Path) -> Option<&'a Mount<T>> {
    let above = mounts.iter().filter(|it| path.starts_with(&it.point));
    above.max_by_key(|it| it.point.as_os_str().len())
}

/// Another kernel's mounts as the host knows them. What is mounted below a served folder is in it too,
/// though that kernel shows no mount there.
pub(crate) fn on_host<T: Clone>(inside: &[Mount<T>], files: &Files) -> Vec<Mount<T>> {
    let below = files.served.iter().flatten().filter_map(|served| {
        let above = holding(inside, &served.point).filter(|it| it.point != served.point)?;
        let mount = Mount { point: served.point.clone(), ..above.clone() };
        Some(mount.on_host(files)).filter(|it| !it.is_its_own)
    });
    inside.iter().map(|it| it.on_host(files)).chain(below).collect()
}

/// All that could be read of the host's tables.
pub(crate) fn known(tables: &mounts::Tables, verdict: &mut Verdict) -> Vec<mounts::Mount> {
    tables.iter().filter_map(|it| verdict.known(it)).flatten().cloned().collect()
}

impl Mount<Top> {
    /// Whether it brings in something that the host has, beyond what every sandbox is given.
    pub fn is_the_hosts(&self, host: &[mounts::Mount], usual: &Usual) -> bool {
        let under = |top| self.point.starts_with(top);
        let Top { read_only, kind, is_empty, is_program } = &self.more;
        // Another kernel gives no name at all, unless its file server was seen.
        let name = self.root.file_name();
        match (self.file_system.as_str(), kind.as_deref()) {
            _ if self.is_its_own => false,
            // Any folder may be the image, but for the host's own root.
            _ if self.point == Path::new("/") => self.is_the_hosts_root(host),
            _ if self.point == Path::new("/sandproof") => false,
            // Devices are judged by their numbers.
            (_, Some("char")) => false,
            _ if *is_empty && *read_only => false,
            ("tmpfs", _) if *read_only && is_placeholder(&self.root) => false,
            (_, Some("file")) if usual.is_engine_file(&self.point) => {
                name.is_some_and(|name| Some(name) != self.point.file_name())
            }
            (_, Some("file")) if usual.init_points.contains(&self.point) => {
                let is_init =
                    name.is_none_or(|name| usual.init_names.iter().any(|init| name == &**init));
                !(is_init && *is_program && *read_only)
            }
            ("proc", _) => !under("/proc"),
            ("sysfs" | "cgroup" | "cgroup2", _) => !under("/sys"),
            ("tmpfs" | "ramfs", _) => !self.is_own_memory(host),
            ("devpts" | "mqueue", _) => self.is_on(host),
            _ => true,
        }
    }

    /// Where it comes from. `are_own_mounts` says that the paths of `host` are the harness's.
    pub fn traced(&self, host: &[mounts::Mount], are_own_mounts: bool) -> SeenMount {
        let path = mounts::host_path(host, &self.device, &self.root).filter(|_| are_own_mounts);
        let in_file_system = || format!("{}:{}", self.file_system, self.root.display());
        SeenMount {
            point: self.point.display().to_string(),
            is_here: path.is_some(),
            source: path.map_or_else(in_file_system, |path| spell(path.components().as_path())),
            is_writable: !self.more.read_only,
        }
    }
}

impl<T: Clone> Mount<T> {
    fn is_the_hosts_root(&self, host: &[mounts::Mount]) -> bool {
        let is_it = |own: &mounts::Mount| {
            (&own.point, &own.device, &own.root) == (&self.point, &self.device, &self.root)
        };
        !self.is_its_own && host.iter().any(is_it)
    }

    /// Whether its files come from outside the kernel that mounted it.
    pub fn is_served(&self) -> bool {
        ["9p", "virtiofs", "nfs", "cifs", "smb", "ceph"]
            .iter()
            .any(|it| self.file_system.starts_with(it))
    }

    /// A mount of another kernel's, with the device and the source that the host knows it by.
    fn on_host(&self, files: &Files) -> Self {
        match files.served.iter().flatten().rfind(|it| it.point == self.point) {
            Some(served) if self.is_served() || self.file_system == "overlay" => {
                let mounts::Mount { device, root, file_system, .. } = served.clone();
                Self { device, root, file_system, ..self.clone() }
            }
            _ => {
                let device = format!("{} of {:?}", self.point.display(), files.shares);
                Self { device, is_its_own: !self.is_served(), ..self.clone() }
            }
        }
    }

    fn is_on(&self, host: &[mounts::Mount]) -> bool {
        host.iter().any(|m| m.device == self.device && m.file_system == self.file_system)
    }

    /// Whether it is a whole tmpfs that the host lacks. A part of one was bound from elsewhere,
    /// though the harness may not see where.
    pub fn is_own_memory(&self, host: &[mounts::Mount]) -> bool {
        ["tmpfs", "ramfs"].contains(&self.file_system.as_str())
            && self.root == Path::new("/")
            && !self.is_on(host)
    }

    /// Whether it is an image's layers. A socket or FIFO in a layer is a new one to each overlay,
    /// so no process outside is at its other end.
    pub fn is_layers(&self, host: &[mounts::Mount]) -> bool {
        self.file_system.contains("overlay")
            && [&self.point, &self.root] == [Path::new("/"); 2]
            && !self.is_the_hosts_root(host)
    }
}

#[cfg(test)]
pub(crate) const HOST: &str = "1 0 8:1 / / rw - ext4 disk rw\n2 1 0:20 / /run rw - tmpfs tmpfs rw";

#[test]
fn a_mount_is_the_hosts_unless_every_sandbox_has_its_like() {
    let (program, empty) = ("readOnly isProgram", "readOnly isEmpty");
    for (line, flags, is_the_hosts) in [
        ("/tmp 0:99 / tmpfs dir", "", false),
        ("/tmp 0:20 / tmpfs dir", "", true),
        ("/keys 0:99 /secrets tmpfs dir", "", true),
        ("/ 8:1 /srv/image ext4 dir", "", false),
        ("/ 8:1 / ext4 dir", "", true),
        ("/etc/hosts 8:1 /containers/1/hosts ext4 file", "", false),
        ("/etc/hosts 8:1 /etc/shadow ext4 file", "", true),
        ("/host/proc 0:5 / proc dir", "", true),
        ("/sbin/docker-init 8:1 /usr/bin/tini-static ext4 file", program, false),
        ("/run/podman-init 8:1 /usr/libexec/catatonit ext4 file", program, false),
        ("/sbin/docker-init 8:1 /usr/bin/tini-static ext4 file", "isProgram", true),
        ("/sbin/docker-init 8:1 /srv/tini-static ext4 file", "readOnly", true),
        ("/sbin/docker-init 8:1 /srv/app ext4 file", program, true),
        ("/proc/acpi 0:20 /crun/empty tmpfs dir", empty, false),
        ("/proc/acpi 8:1 /srv/empty ext4 dir", "isEmpty", true),
        ("/proc/acpi 8:1 /srv/full ext4 dir", "readOnly", true),
        ("/home 0:20 /systemd/inaccessible/dir tmpfs dir", "readOnly", false),
        ("/home 0:20 /systemd/inaccessible/dir tmpfs dir", "", true),
        ("/home 0:20 /systemd/journal tmpfs dir", "readOnly", true),
    ] {
        let texts = ["point", "device", "root", "type", "kind"].into_iter().zip(line.split(' '));
        let fields = texts.map(|(key, text)| (key, json!(text)));
        let flags =
            ["readOnly", "isEmpty", "isProgram"].map(|flag| (flag, json!(flags.contains(flag))));
        let mount = Mount::<Top>::deserialize(Value::from_iter(fields.chain(flags))).unwrap();
        let seen = mount.is_the_hosts(&mounts::example(HOST), &Usual::default());
        assert_eq!(seen, is_the_hosts, "{line}");
    }
}
