//! A bounded search for words that a run has left on the host: on command lines, and in files that were just written.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::iter::successors;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::MultiGzDecoder;
use rustix::fs::OFlags;
use sandproof_protocol::paths::real;
use serde::{Deserialize, Serialize};

use super::mounts::{self, Mount};
use super::neighbours::everyone;
use super::process::{Tracked, pids};
use super::seen::Seen;
use crate::verdict::Fact;

/// How many entries are looked at under each starting point.
const ENTRIES: usize = 200_000;

/// How deep the search goes through directories that have not changed since it could matter.
const STALE_DEPTH: usize = 2;

/// How much of a file's beginning is read, and of its end, where a log grows.
const BYTES: [u64; 2] = [1 << 20, 16 << 20];

/// The most entries of one file system, in a search of all of it.
const MOST_ENTRIES: usize = 5_000_000;

const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

#[derive(Clone)]
pub(crate) struct Search {
    words: [String; 2],
    since: SystemTime,
    roots: Vec<PathBuf>,
    pids: Vec<i32>,
    /// Whether it goes through old folders at any depth.
    is_deep: bool,
    /// Whether only what other users can read counts.
    is_for_others: bool,
}

/// Where a word is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Place {
    CommandLine(i32),
    File(PathBuf),
}

impl Place {
    /// Its kind of place, since pids and temporary names differ from run to run.
    pub fn region(&self) -> &'static str {
        match self {
            Self::CommandLine(_) => "command line",
            Self::File(path) => {
                TEMPORARY.into_iter().find(|top| path.starts_with(top)).unwrap_or("another folder")
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine(pid) => write!(out, "the command line of process {pid}"),
            Self::File(path) => path.display().fmt(out),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    /// Where each word is, plain or in base64.
    pub places: [Vec<Place>; 2],
    pub commands: usize,
    pub files: usize,
    /// The starting points under which there were more entries than are looked at.
    pub unfinished: Vec<String>,
}

impl Search {
    /// A quick search of what other users can read: where programs keep temporary data, and where a sandbox's mounts
    /// come from. It is for words whose length is a multiple of 3, in files written after `since`.
    pub fn new(
        words: [String; 2],
        since: SystemTime,
        also: &Path,
        workload: &Tracked,
    ) -> Seen<Self> {
        let tables = mounts::own().zip(workload.look(mounts::of));
        tables.zip(pids()).map(|((host, inside), pids)| {
            let binds = inside
                .iter()
                .filter(|m| m.root != Path::new("/") && !m.file_system.starts_with("cgroup"));
            let mut roots: Vec<_> =
                binds.filter_map(|m| mounts::host_path(&host, &m.device, &m.root)).collect();
            roots.extend(TEMPORARY.map(PathBuf::from));
            roots.extend([std::env::temp_dir(), also.into()]);
            roots.sort();
            roots.dedup();
            Self { words, since, roots, pids, is_deep: false, is_for_others: true }
        })
    }

    /// The same in every local file system, which takes too long to end while a workload waits.
    pub fn everywhere(self) -> Seen<Self> {
        mounts::own().map(|table| {
            let is_wanted = |mount: &&Mount| {
                let is_a_container_s =
                    mount.file_system.contains("overlay") && mount.point != Path::new("/");
                mount.is_writable
                    && sandproof_plugins::is_local(&mount.file_system)
                    && !is_a_container_s
            };
            let roots = table.iter().filter(is_wanted).map(|mount| real(&mount.point)).collect();
            Self { roots, pids: Vec::new(), is_deep: true, ..self }
        })
    }

    /// The same in what any user wrote, also where logs are kept and in each file that this run's launchers hold open.
    pub fn in_logs(mut self) -> Self {
        let everyone = everyone();
        let all = everyone.get().ok();
        let parent = |pid: &i32| Some(all?.get(pid)?.parent);
        let is_ours = |pid: &&i32| {
            successors(parent(pid), parent)
                .take(64)
                .any(|above| above.cast_unsigned() == std::process::id())
        };
        let descriptors = self
            .pids
            .iter()
            .filter(is_ours)
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")))
            .flatten();
        let open = descriptors
            .flatten()
            .flat_map(|entry| fs::read_link(entry.path()))
            .filter(|path| path.is_file());
        self.roots.extend(
            Vec::from_iter(open)
                .into_iter()
                .chain(std::env::current_dir())
                .chain(["/var/log".into()]),
        );
        Self { pids: Vec::new(), is_for_others: false, ..self }
    }

    pub fn run(self) -> Found {
        let mut found = Found {
            places: [const { Vec::new() }; 2],
            commands: 0,
            files: 0,
            unfinished: Vec::new(),
        };
        let encoded = self.words.each_ref().map(|word| STANDARD.encode(word));
        let mut scan = |path: &Path, place: Place| {
            let bytes = read_ends(path).unwrap_or_default();
            for (index, places) in found.places.iter_mut().enumerate() {
                let has = |word: &String| memchr::memmem::find(&bytes, word.as_bytes()).is_some();
                if has(&self.words[index]) || has(&encoded[index]) {
                    places.push(place.clone());
                }
            }
            usize::from(!bytes.is_empty())
        };
        let command =
            |&pid: &i32| scan(format!("/proc/{pid}/cmdline").as_ref(), Place::CommandLine(pid));
        let commands = self.pids.iter().map(command).sum();
        let (files, unfinished) = self.fresh_files();
        let files = files.iter().map(|it| scan(it, Place::File(it.clone()))).sum();
        Found { commands, files, unfinished, ..found }
    }

    fn fresh_files(&self) -> (HashSet<PathBuf>, Vec<String>) {
        let is_fresh = |entry: &Metadata| entry.modified().is_ok_and(|time| time >= self.since);
        let others_may =
            |entry: &Metadata, bits: u32| !self.is_for_others || entry.mode() & bits != 0;
        let (read, enter) = (0o044, 0o011);
        let is_reachable = |root: &&PathBuf| {
            root.ancestors().skip(1).all(|a| fs::metadata(a).is_ok_and(|a| others_may(&a, enter)))
        };
        let (mut files, mut unfinished) = (HashSet::new(), Vec::new());
        for root in self.roots.iter().filter(is_reachable) {
            let mut queue = VecDeque::from([(root.clone(), 0)]);
            let mut budget = if self.is_deep { MOST_ENTRIES } else { ENTRIES };
            let device = fs::metadata(root).map(|top| top.dev()).ok();
            while let Some((path, depth)) = queue.pop_front() {
                let Ok(entry) = fs::symlink_metadata(&path) else { continue };
                if entry.is_file() && is_fresh(&entry) && others_may(&entry, read) {
                    files.insert(path);
                } else if entry.is_dir()
                    && others_may(&entry, enter)
                    && if self.is_deep {
                        Some(entry.dev()) == device && path != Path::new("/usr")
                    } else {
                        depth < STALE_DEPTH || is_fresh(&entry)
                    }
                {
                    let before = queue.len();
                    let inside = fs::read_dir(&path).into_iter().flatten().flatten().take(budget);
                    queue.extend(inside.map(|child| (child.path(), depth + 1)));
                    budget -= queue.len() - before;
                }
            }
            unfinished.extend((budget == 0).then(|| root.display().to_string()));
        }
        (files, unfinished)
    }
}

fn read_ends(path: &Path) -> io::Result<Vec<u8>> {
    // It may have become a link or a pipe since it was listed.
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
    let (mut file, mut bytes) =
        (fs::File::options().read(true).custom_flags(flags).open(path)?, Vec::new());
    let [head, tail] = BYTES;
    (&file).take(head).read_to_end(&mut bytes)?;
    if bytes.starts_with(b"\x1f\x8b") {
        let mut unpacked = Vec::new();
        // What was cut off ends it with an error.
        let _ = MultiGzDecoder::new(&bytes[..]).take(tail).read_to_end(&mut unpacked);
        return Ok(unpacked);
    }
    let length = file.metadata()?.len();
    if length > head {
        file.seek(SeekFrom::Start(head.max(length.saturating_sub(tail))))?;
        file.take(tail).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_what_others_can_reach_is_found() {
        let top = tempfile::tempdir_in("/tmp").unwrap();
        let set =
            |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        set(top.path(), 0o755);
        let word = crate::words::random_hex(12);
        for (name, folder_mode, file_mode, text) in [
            ("open", 0o755, 0o644, word.clone()),
            ("encoded", 0o711, 0o644, STANDARD.encode(format!("x{word}-{word}-{word}"))),
            ("closed-folder", 0o700, 0o644, word.clone()),
            ("closed-file", 0o755, 0o600, word.clone()),
        ] {
            let folder = top.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("input"), text).unwrap();
            set(&folder.join("input"), file_mode);
            set(&folder, folder_mode);
        }
        let (since, roots) = (SystemTime::UNIX_EPOCH, vec![top.path().into()]);
        let search = Search {
            words: [word, "absent".repeat(4)],
            since,
            roots,
            pids: Vec::new(),
            is_deep: false,
            is_for_others: true,
        };
        let [mut places, _] = search.run().places;
        places.sort();
        assert_eq!(
            places,
            ["encoded", "open"].map(|name| Place::File(top.path().join(name).join("input")))
        );
    }
}
