//! The host's mount table, and where a sandbox's mounts come from.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mount {
    /// major:minor
    pub device: String,
    /// Which part of its file system.
    pub root: PathBuf,
    pub point: PathBuf,
    pub file_system: String,
    pub super_options: String,
}

/// The harness's own mounts.
pub(crate) fn own() -> Vec<Mount> {
    of("self")
}

/// The mounts of an entry of /proc.
pub(crate) fn of(process: &str) -> Vec<Mount> {
    let table = fs::read(format!("/proc/{process}/mountinfo")).unwrap_or_default();
    parse(&String::from_utf8_lossy(&table))
}

pub(crate) fn parse(mountinfo: &str) -> Vec<Mount> {
    let path = |escaped: &str| {
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        PathBuf::from(escapes.iter().fold(escaped.to_owned(), |s, (from, to)| s.replace(from, to)))
    };
    let mount = |line: &str| {
        let (head, tail) = line.split_once(" - ")?;
        let (mut head, mut tail) = (head.split(' ').skip(2), tail.split(' '));
        Some(Mount {
            device: head.next()?.into(),
            root: path(head.next()?),
            point: path(head.next()?),
            file_system: tail.next()?.into(),
            super_options: tail.nth(1)?.into(),
        })
    };
    mountinfo.lines().filter_map(mount).collect()
}

/// Where this part of a file system is found on the host.
pub(crate) fn host_path(host: &[Mount], device: &str, root: &Path) -> Option<PathBuf> {
    let mut same = host.iter().filter(|mount| mount.device == device);
    same.find_map(|mount| Some(mount.point.join(root.strip_prefix(&mount.root).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bind_is_traced_to_its_source() {
        let host = parse("30 1 8:1 /data /my\\040disk rw shared:1 - ext4 /dev/sda1 rw\n");
        let source = host_path(&host, "8:1", Path::new("/data/work"));
        assert_eq!(source, Some("/my disk/work".into()));
        assert_eq!(host_path(&host, "8:1", Path::new("/other")), None);
        assert_eq!(host_path(&host, "8:2", Path::new("/data")), None);
    }
}
