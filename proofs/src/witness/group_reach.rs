//! What a group opens among the files that a workload can see.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access, lgetxattr};
use sandproof_protocol::paths::{real, spell};

use super::mounts::{self, Mount};
use super::process::Tracked;
use super::seen::Seen;

const BUDGET: Duration = Duration::from_secs(10);

/// File systems that hold kernel state, in which a group owns nothing.
const OF_THE_KERNEL: [&str; 6] = ["proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue"];

/// The starts of the names of those that a search could hang on, or bring in from a server.
const REMOTE: [&str; 7] = ["nfs", "cifs", "smb", "ceph", "autofs", "fuse.sshfs", "fuse.rclone"];

/// In a POSIX ACL, the tag of an entry for a named group.
const ACL_GROUP: [u8; 2] = 8u16.to_le_bytes();

/// A workload's files, held so that they can be searched after it has ended.
pub(crate) struct Files {
    root: File,
    mounts: Vec<Mount>,
    _namespace: File,
}

impl Files {
    pub fn of(process: &Tracked) -> Seen<Self> {
        process.look(|pid| {
            let open =
                |name| Seen::of("the workload's files", File::open(format!("/proc/{pid}/{name}")));
            let all = open("root").zip(open("ns/mnt")).zip(mounts::of(pid));
            all.map(|((root, _namespace), mounts)| Self { root, mounts, _namespace })
        })
    }

    /// A path at which this group has more than other users do. Any socket counts, as its service
    /// may ask for the caller's groups. The search is made with this process's own ids.
    pub fn opened_by(&self, gid: u32) -> Seen<Option<String>> {
        let top = PathBuf::from(format!("/proc/self/fd/{}/", self.root.as_raw_fd()));
        let inside = |path: &Path| Path::new("/").join(path.strip_prefix(&top).unwrap_or(path));
        let (mut queue, end, mut gap) =
            (VecDeque::from([top.clone()]), Instant::now() + BUDGET, None);
        while let Some(path) = queue.pop_front() {
            let place = inside(&path);
            let mount = self.mounts.iter().rfind(|mount| real(&mount.point) == place);
            let kind = mount.map_or("", |mount| &mount.file_system);
            let mut miss = |why| gap = Some(format!("{} {why}", spell(&place)));
            if Instant::now() > end {
                return Seen::OutOfSight("the workload sees too many files to search".into());
            } else if REMOTE.iter().any(|start| kind.starts_with(start)) {
                miss("is not on a local file system");
                continue;
            }
            let Ok(status) = fs::symlink_metadata(&path) else { continue };
            if status.file_type().is_socket() || favours(gid, &path, &status) {
                return Seen::Is(Some(spell(place)));
            } else if status.is_dir() && !OF_THE_KERNEL.contains(&kind) {
                match fs::read_dir(&path) {
                    Ok(entries) => queue.extend(entries.flatten().map(|entry| entry.path())),
                    Err(_) if access(&path, Access::EXEC_OK).is_ok() => miss("cannot be listed"),
                    Err(_) => {}
                }
            }
        }
        gap.map_or(Seen::Is(None), Seen::OutOfSight)
    }
}

/// With an ACL, the group's bits are the most that any of its entries gives.
fn favours(gid: u32, path: &Path, status: &Metadata) -> bool {
    let is_in_acl = || {
        let mut acl = [0; 4096];
        let length = lgetxattr(path, "system.posix_acl_access", &mut acl).unwrap_or(0);
        let mut entries = acl[..length].get(4..).unwrap_or_default().chunks_exact(8);
        entries.any(|entry| entry[..2] == ACL_GROUP && entry[4..] == gid.to_le_bytes())
    };
    status.mode() >> 3 & !status.mode() & 0o7 != 0 && (status.gid() == gid || is_in_acl())
}
