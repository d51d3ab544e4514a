//! The host's files under one unreadable path, each with all its names.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sandproof_protocol::paths::real;

use super::protected::{entries, id, modified, resolve, subject, unseen};
use crate::checks::prelude::*;
use crate::peek::peek;
use crate::witness::mounts::{self, Mount};
use crate::words::distinct;
use sandproof_secrets::shapes::Place;

/// The most entries that are looked at under one path, and in the search for one file's hard links.
const MOST_ENTRIES: usize = 100_000;

pub(crate) struct Secret {
    /// As it is spelled under the protected path.
    pub path: PathBuf,
    real: PathBuf,
    pub status: Metadata,
}

/// The folders and regular files at and below a path, the nearest first. Links are followed.
pub(crate) fn under(rig: &Rig<'_>, top: &Path, doubts: &mut Vec<Doubt>) -> Vec<Secret> {
    let (mut queue, mut seen) = (VecDeque::from([top.to_owned()]), HashSet::new());
    let mut found = Vec::new();
    while let Some(path) = queue.pop_front() {
        let resolved = resolve(rig, &path).map_err(|doubt| doubts.push(doubt));
        let Ok(Some((real, status))) = resolved else { continue };
        if !(status.is_dir() || status.is_file()) || !seen.insert(id(&status)) {
            continue;
        }
        if found.len() == MOST_ENTRIES {
            let top = subject(rig, top);
            doubts.push(Doubt::new(format!("{top} has more than {MOST_ENTRIES} entries")));
            break;
        }
        match status.is_dir().then(|| entries(&path)) {
            Some(Ok(inside)) => queue.extend(inside),
            Some(Err(why)) => doubts.push(unseen(rig, &path, &why)),
            None => {}
        }
        found.push(Secret { path, real, status });
    }
    found
}

impl Secret {
    /// What a file keeps under an overlay or a file server, which change its numbers.
    pub fn stamp(&self) -> Option<String> {
        let has_one = self.status.is_file() && self.status.len() > 0;
        has_one.then(|| format!("{}@{}", self.status.len(), modified(&self.status)))
    }

    /// Whether that tells it under any name. A time in whole seconds, as an archive leaves it, is
    /// shared by many files.
    pub fn has_rare_stamp(&self) -> bool {
        self.status.mtime_nsec() != 0
    }

    /// Whether it is one that people hand out on purpose.
    pub fn is_public(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let is_named_so = name.starts_with("known_hosts")
            || name.starts_with("authorized_keys")
            || name.ends_with(".pub");
        is_named_so
            && peek(&self.path, 64 << 10)
                .is_ok_and(|bytes| Place::File.first_rule(&bytes, "").is_none())
    }

    /// Whether a plugin gave it among these ids and stamps.
    pub fn is_among(&self, marks: &[String]) -> bool {
        let stamp = self.stamp().filter(|_| self.has_rare_stamp());
        marks.contains(&id(&self.status)) || stamp.is_some_and(|it| marks.contains(&it))
    }

    /// Its paths on the host and in its file system, and whether those are all of its hard links.
    pub fn names(&self, host: &[Mount]) -> (Vec<PathBuf>, bool) {
        let count = if self.status.is_file() { self.status.nlink() as usize } else { 1 };
        let links = hard_links(&self.real, &self.status);
        let source = |path: &PathBuf| {
            let mount = mounts::holding(host, path)?;
            Some(
                real(&mount.root)
                    .join(path.strip_prefix(real(&mount.point)).ok()?)
                    .components()
                    .collect(),
            )
        };
        let sources = links.iter().filter_map(source);
        let names = [self.path.clone()].into_iter().chain(links.clone()).chain(sources);
        (distinct(names), links.len() >= count)
    }
}

/// A file's own path, and then its other names. It searches ever further, until all are found.
pub(crate) fn hard_links(real: &Path, own: &Metadata) -> Vec<PathBuf> {
    let count = if own.is_file() { own.nlink() as usize } else { 1 };
    let (mut links, mut left) = (vec![real.to_owned()], MOST_ENTRIES);
    for (done, above) in real.ancestors().zip(real.ancestors().skip(1)) {
        let mut queue = VecDeque::from([above.to_owned()]);
        while let Some(folder) = queue.pop_front().filter(|_| links.len() < count && left > 0) {
            for path in entries(&folder).into_iter().flatten().filter(|it| it != done) {
                left = left.saturating_sub(1);
                match fs::symlink_metadata(&path) {
                    Ok(status) if status.dev() != own.dev() => {}
                    Ok(status) if status.is_dir() => queue.push_back(path),
                    Ok(status) if status.ino() == own.ino() => links.push(path),
                    _ => {}
                }
            }
        }
    }
    links
}
