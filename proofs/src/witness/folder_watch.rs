//! What others make in a workload's writable folders, also once it has ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use sandproof_protocol::paths::{real, spell_bytes};

use super::mounts::{self, Mount};
use super::process::{Tracked, pids};
use super::seen::Seen;
use crate::verdict::{Doubt, Fact, Known};

/// Every program makes files in these, so they are no run's own.
const COMMON: [&str; 4] = ["/", "/tmp", "/var/tmp", "/dev/shm"];

pub(crate) struct FolderWatch {
    events: OwnedFd,
    /// Each watch, the folder's path inside, and the folder.
    folders: Vec<(i32, PathBuf, File)>,
}

fn id(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|status| (status.dev(), status.ino()))
}

fn path_of(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

impl FolderWatch {
    /// Watches its working folder, and the top of each mount that takes writes.
    pub fn of(process: &Tracked, is_contained: bool) -> Seen<Self> {
        let tables = process.look(mounts::of).zip(mounts::own());
        tables.and_then(|(inside, host)| {
            let watch = || {
                let mut watch = Self {
                    events: inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?,
                    folders: Vec::new(),
                };
                if let Ok(folder) = File::open(format!("/proc/{}/cwd", process.pid)) {
                    watch.add(".".into(), folder)?;
                }
                let is_wanted = |mount: &&Mount| {
                    mount.is_writable && sandproof_plugins::is_local(&mount.file_system)
                };
                for mount in
                    inside.iter().filter(is_wanted).filter(|mount| mount.point != Path::new("/"))
                {
                    let within =
                        real(format!("/proc/{}/root{}", process.pid, mount.point.display()));
                    let on_host = mounts::host_path(&host, &mount.device, &mount.root);
                    let open = |path: &PathBuf| {
                        rustix::fs::open(
                            path,
                            rustix::fs::OFlags::DIRECTORY | rustix::fs::OFlags::CLOEXEC,
                            rustix::fs::Mode::empty(),
                        )
                    };
                    match open(&within).or_else(|why| on_host.as_ref().map_or(Err(why), open)) {
                        Ok(folder) => watch.add(mount.point.clone(), folder.into())?,
                        // Only the engine reaches a container's own memory and files, and it follows no link out.
                        Err(_)
                            if is_contained
                                && (on_host.is_none()
                                    || mount.point.starts_with("/dev")
                                    || mount.point.starts_with("/etc")) => {}
                        Err(rustix::io::Errno::NOTDIR | rustix::io::Errno::NOENT) => {}
                        Err(why) => anyhow::bail!("{}: {why}", mount.point.display()),
                    }
                }
                Ok(watch)
            };
            process.look(|_| Seen::of("the workload's folders", watch()))
        })
    }

    fn add(&mut self, inside: PathBuf, folder: File) -> anyhow::Result<()> {
        let known =
            self.folders.iter().map(|(.., other)| path_of(other)).chain(COMMON.map(PathBuf::from));
        if !Vec::from_iter(known.map(id)).contains(&id(path_of(&folder))) {
            let watch = inotify::add_watch(&self.events, path_of(&folder), WatchFlags::CREATE)?;
            self.folders.push((watch, inside, folder));
        }
        Ok(())
    }

    /// Each path inside that was made since, and whether it is a folder.
    pub fn made(&self) -> Known<BTreeSet<(PathBuf, bool)>> {
        let (mut buffer, mut made) = ([MaybeUninit::uninit(); 4096], BTreeSet::new());
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return Err(Doubt::cut_short("files made in the workload's folders"));
            }
            let folder = self.folders.iter().find(|(watch, ..)| *watch == event.wd());
            if let Some(((_, inside, _), name)) = folder.zip(event.file_name()) {
                made.insert((
                    inside.join(spell_bytes(name.to_bytes())),
                    event.events().contains(ReadFlags::ISDIR),
                ));
            }
        }
        Ok(made)
    }

    /// Removes the link at this path inside, if it still leads there.
    pub fn remove_link(&self, inside: &Path, target: &Path) {
        for (_, top, folder) in &self.folders {
            let link = inside.strip_prefix(top).map(|name| path_of(folder).join(real(name)));
            let _ = link
                .ok()
                .filter(|link| fs::read_link(link).is_ok_and(|it| it == target))
                .map(fs::remove_file);
        }
    }
}

/// Removes the file at this path, as the harness and as each other process has it. Says whether there was one.
pub(crate) fn remove_everywhere(path: &Path) -> bool {
    let roots =
        Vec::from_iter(pids().get().into_iter().flatten().map(|pid| format!("/proc/{pid}/root")));
    let paths = roots
        .iter()
        .map(|root| PathBuf::from(format!("{root}{}", path.display())))
        .chain([path.into()]);
    paths.filter(|path| fs::remove_file(path).is_ok()).count() > 0
}

#[test]
fn more_files_than_the_kernel_tells_of_are_a_doubt() {
    let folder = tempfile::tempdir().unwrap();
    let events = inotify::init(CreateFlags::NONBLOCK).unwrap();
    let mut watch = FolderWatch { events, folders: Vec::new() };
    watch.add("/work".into(), File::open(&folder).unwrap()).unwrap();
    let make = |number: usize| {
        // The kernel tells two like events in a row as one.
        let link = folder.path().join((number % 2).to_string());
        std::os::unix::fs::symlink("none", &link).and_then(|()| fs::remove_file(link)).unwrap();
    };
    make(0);
    assert_eq!(watch.made(), Ok([("/work/0".into(), false)].into()));
    let most = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    (0..=most.trim().parse().unwrap()).for_each(make);
    assert!(watch.made().is_err());
}
