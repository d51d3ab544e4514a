//! A note that a trial sandbox passed a moment ago, which spares the next process its own.
//!
//! Only a full pass is noted. If the host has changed since, a step of the real sandbox fails, and
//! no guest runs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::hierarchy::Hierarchy;
use crate::cache;

const GOOD_FOR: Duration = Duration::from_secs(60);

pub(super) struct Memo(PathBuf);

impl Memo {
    /// For this binary and these cgroups, in a process with our powers and namespaces.
    pub fn of(binary: &File, hierarchies: &[Hierarchy]) -> Option<Self> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let is_power = |line: &&str| {
            ["Uid", "Gid", "Cap", "NoNewPrivs", "Seccomp"].iter().any(|it| line.starts_with(it))
        };
        let namespaces =
            ["user", "mnt", "pid"].map(|it| fs::read_link(format!("/proc/self/ns/{it}")).ok());
        let binary = binary.metadata().ok()?;
        let key = serde_json::to_vec(&(
            fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?,
            Vec::from_iter(status.lines().filter(is_power)),
            (binary.dev(), binary.ino(), binary.ctime(), binary.ctime_nsec()),
            namespaces,
            hierarchies,
        ));
        let folder = cache::section(&cache::default_root(), "trials").ok()?;
        Some(Self(folder.join(hex::encode(Sha256::digest(key.ok()?)))))
    }

    pub fn is_fresh(&self) -> bool {
        let written = fs::metadata(&self.0).and_then(|it| it.modified());
        written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < GOOD_FOR))
    }

    /// If this fails, the next process is only slower.
    pub fn write(&self) {
        for entry in self.0.parent().into_iter().flat_map(cache::entries) {
            if cache::older_than(entry.metadata(), GOOD_FOR) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = cache::write(&self.0, &[], 0o600);
    }
}
