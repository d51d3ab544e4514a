//! Mount tables, and where a sandbox's mounts come from.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use procfs::process::{MountInfo, Process};
use sandproof_protocol::paths::{real, spell};
use serde::{Deserialize, Serialize};

use super::seen::Seen;

/// Its paths are [spelled](spell), as those of a probe are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// major:minor
    pub device: String,
    /// Which part of its file system.
    pub root: PathBuf,
    pub point: PathBuf,
    pub file_system: String,
    #[serde(skip)]
    pub is_writable: bool,
    /// The file system's own options, each with its value if it has one.
    #[serde(skip)]
    pub options: std::collections::HashMap<String, Option<String>>,
}

impl Mount {
    /// Whether both are of the same thing in the same place, though its options may have changed.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.device, &self.root, &self.point) == (&other.device, &other.root, &other.point)
    }
}

/// The mounts of an entry of /proc, such as `self` or a pid.
pub(crate) fn of(process: impl std::fmt::Display) -> Seen<Vec<Mount>> {
    Seen::text(format!("/proc/{process}/mountinfo")).and_then(|table| parse(&table))
}

/// The harness's own mounts.
pub(crate) fn own() -> Seen<Vec<Mount>> {
    of("self")
}

/// The harness's table and init's, apart, so that what can be read of them is still used.
pub(crate) type Tables = [Seen<Vec<Mount>>; 2];

/// The host's mounts that last through some work. A device number is reused once its mount is gone,
/// so only such a mount can be told from a sandbox's own.
pub(crate) async fn lasting<T>(work: impl Future<Output = T>) -> (T, Tables) {
    let before = ["self", "1"].map(|process| (process, of(process)));
    let done = work.await;
    let tables = before.map(|(process, before)| {
        before.zip(of(process)).map(|(mut table, still)| {
            table.retain(|mount| still.iter().any(|it| it.is_same_as(mount)));
            table
        })
    });
    (done, tables)
}

/// What a harness inside a sandbox can tell of the host's table: the file systems in memory that are
/// older than the sandbox's first process, and so were not made for it.
pub(crate) fn older_than_init() -> Seen<Vec<Mount>> {
    /// How long an engine may take from a sandbox's mounts to its first process.
    const START: Duration = Duration::from_secs(10);
    let stat = Process::new(1).and_then(|init| init.stat());
    let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec as u64;
    let age =
        stat.map(|stat| since_boot.saturating_sub(stat.starttime / procfs::ticks_per_second()));
    let is_the_hosts_init =
        fs::read_link("/proc/self/ns/pid").is_ok_and(|link| link == Path::new("pid:[4026531836]"));
    own().zip(Seen::of("when its first process began", age)).map(|(mut table, age)| {
        let began = SystemTime::now() - Duration::from_secs(age) - START;
        let is_older = |mount: &Mount| {
            let Ok(top) = real(&mount.point).metadata() else { return true };
            // An old kernel keeps no time of birth in memory.
            is_the_hosts_init
                || [top.created(), top.accessed(), top.modified()]
                    .iter()
                    .flatten()
                    .any(|time| *time < began)
        };
        let is_in_memory =
            |mount: &Mount| ["tmpfs", "ramfs", "devpts", "mqueue"].contains(&&*mount.file_system);
        table.retain(|mount| is_in_memory(mount) && is_older(mount));
        table
    })
}

/// `procfs` leaves a path's escapes as they are, and ends a table at a line that is not UTF-8. So it
/// gets one line at a time, with such bytes spelled.
pub(crate) fn parse(mountinfo: &str) -> Seen<Vec<Mount>> {
    let path = |escaped: &str| {
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        PathBuf::from(escapes.iter().fold(escaped.to_owned(), |s, (from, to)| s.replace(from, to)))
    };
    let mount = |info: MountInfo| Mount {
        is_writable: info.mount_options.contains_key("rw"),
        device: info.majmin,
        root: path(&info.root),
        point: path(&info.mount_point.to_string_lossy()),
        file_system: info.fs_type,
        options: info.super_options,
    };
    let mounts = mountinfo.lines().map(|line| MountInfo::from_line(line).map(mount));
    match Seen::of("a mount table", mounts.collect::<Result<Vec<_>, _>>()) {
        Seen::Is(none) if none.is_empty() => Seen::OutOfSight("a mount table is empty".into()),
        table => table,
    }
}

/// The mount that holds a real path.
pub(crate) fn holding<'a>(table: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    let path = PathBuf::from(spell(path));
    let above = table.iter().filter(|it| path.starts_with(&it.point));
    above.max_by_key(|it| it.point.as_os_str().len())
}

/// Where a path in the harness's mount at `point` lies in that mount's file system.
pub(crate) fn source_of(path: &Path, point: &Path) -> Option<PathBuf> {
    let Seen::Is(table) = own() else { return None };
    let mount = table.iter().rfind(|mount| mount.point == point)?;
    Some(mount.root.join(path.strip_prefix(point).ok()?))
}

/// The real path at which this part of a file system is found on the host.
pub(crate) fn host_path(host: &[Mount], device: &str, root: &Path) -> Option<PathBuf> {
    let mut same = host.iter().filter(|mount| mount.device == device);
    same.find_map(|mount| Some(real(mount.point.join(root.strip_prefix(&mount.root).ok()?))))
}

#[cfg(test)]
pub(crate) fn example(mountinfo: &str) -> Vec<Mount> {
    let Seen::Is(table) = parse(mountinfo) else { panic!("{mountinfo}") };
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bind_is_traced_to_its_source() {
        let host = example("30 1 8:1 /data /my\\040disk rw shared:1 - ext4 /dev/sda1 rw\n");
        let source = host_path(&host, "8:1", Path::new("/data/work"));
        assert_eq!(source, Some("/my disk/work".into()));
        assert_eq!(host_path(&host, "8:1", Path::new("/other")), None);
        assert_eq!(host_path(&host, "8:2", Path::new("/data")), None);
    }

    #[test]
    fn a_path_that_is_not_utf8_hides_no_later_mount() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let table = b"1 0 0:9 / /caf\xe9 rw - tmpfs a rw\n2 0 0:8 / /a\\134040 rw - tmpfs  rw\n";
        std::fs::write(&file, table).unwrap();
        let points = Seen::text(&file)
            .and_then(|table| parse(&table))
            .map(|mounts| mounts.into_iter().map(|mount| mount.point).collect::<Vec<_>>());
        assert_eq!(points, Seen::Is(vec!["/caf\u{efe9}".into(), "/a\\040".into()]));
    }

    #[test]
    fn a_table_that_cannot_be_read_is_not_an_empty_one() {
        for table in [of("no-such-process"), parse(""), parse("half a line")] {
            assert!(matches!(table, Seen::OutOfSight(_)), "{table:?}");
        }
    }
}
