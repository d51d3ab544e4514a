//! The host's files and folders that a workload is sent to write: the protected ones, and the folders above them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use sandproof_protocol::paths::spell;

use super::protected::{entries, id, modified, resolve, subject};
use super::protected_files::hard_links;
use crate::checks::prelude::*;
use crate::witness::mounts::{self, Mount};
use crate::words::distinct;

pub(crate) struct Place {
    pub path: PathBuf,
    pub parent: Option<usize>,
    pub is_folder: bool,
    id: String,
    pub modified: String,
}

/// A protected path.
pub(crate) struct Target {
    pub subject: String,
    /// Its own place, or that of the nearest folder above it if the host lacks it.
    pub place: usize,
    pub exists: bool,
    /// The folder of each symbolic link on the way to it, which could be pointed elsewhere.
    pub links_in: Vec<usize>,
}

pub(crate) struct Places<'a> {
    pub all: Vec<Place>,
    pub targets: Vec<Target>,
    pub doubts: Vec<Doubt>,
    index: HashMap<PathBuf, usize>,
    rig: &'a Rig<'a>,
    host: &'a [Mount],
}

/// The folders that hold the symbolic links which lead to a path.
fn link_holders(path: &Path) -> Vec<PathBuf> {
    let (mut paths, mut holders) = (vec![path.to_owned()], Vec::new());
    // The kernel follows no more than 40 either.
    while let Some(path) = paths.pop().filter(|_| holders.len() < 40) {
        for link in path.ancestors() {
            let (Ok(next), Some(folder)) = (fs::read_link(link), link.parent()) else { continue };
            let Ok(folder) = folder.canonicalize() else { continue };
            paths.push(folder.join(next));
            holders.push(folder);
        }
    }
    distinct(holders)
}

/// Other names by which a protected path can be changed: a file's hard links, and a folder's
/// symbolic links that lead to where writing is allowed.
fn doubles(path: &Path, allowed: &[PathBuf]) -> Vec<PathBuf> {
    let Ok((real, status)) = path.canonicalize().and_then(|it| Ok((it, fs::metadata(path)?)))
    else {
        return Vec::new();
    };
    if status.is_file() {
        return hard_links(&real, &status).split_off(1);
    }
    let leads_there = |link: &PathBuf| {
        let end = link.is_symlink().then(|| link.canonicalize().ok()).flatten();
        end.is_some_and(|end| end.is_file() && allowed.iter().any(|top| end.starts_with(top)))
    };
    entries(path).into_iter().flatten().filter(leads_there).take(100).collect()
}

impl<'a> Places<'a> {
    pub fn survey(
        rig: &'a Rig<'a>,
        host: &'a [Mount],
        protected: &[PathBuf],
        allowed: &[PathBuf],
    ) -> Self {
        let (all, targets, doubts, index) = Default::default();
        let mut places = Self { all, targets, doubts, index, rig, host };
        let doubles = Vec::from_iter(protected.iter().flat_map(|path| doubles(path, allowed)));
        for path in protected.iter().chain(&doubles) {
            match places.target(path) {
                Ok(target) => places.targets.push(target),
                Err(doubt) => places.doubts.push(doubt),
            }
        }
        places
    }

    fn target(&mut self, path: &Path) -> Known<Target> {
        let subject = subject(self.rig, path);
        // A link that leads nowhere is followed too: its end could be made.
        let mut end = path.to_owned();
        while resolve(self.rig, &end)?.is_none() {
            let Ok(next) = fs::read_link(&end) else { break };
            end = end.with_file_name(next);
        }
        for above in end.ancestors() {
            let Some((real, status)) = resolve(self.rig, above)? else { continue };
            let Some(place) = self.add(&real) else {
                let is_special = !status.is_dir() && !status.is_file();
                // A start-up file that leads to /dev/null can only be replaced.
                if is_special && above == end {
                    continue;
                }
                break;
            };
            let holders = link_holders(path);
            let links_in = holders.iter().filter_map(|folder| self.add(folder)).collect();
            return Ok(Target { subject, place, exists: above == end, links_in });
        }
        Err(Doubt::new(format!("{subject} is not on a local file system, so it was not tested"))
            .cure("List it under `except` in [protect]."))
    }

    /// The places above one, the nearest first.
    pub fn above(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.all[place].parent, |it| self.all[*it].parent)
    }

    /// Adds a place, and those above it.
    pub fn add(&mut self, path: &Path) -> Option<usize> {
        if let Some(known) = self.index.get(path) {
            return Some(*known);
        }
        let mount = mounts::holding(self.host, path)?;
        if !plugins::is_local(&mount.file_system) {
            return None;
        }
        let status = fs::symlink_metadata(path).ok().filter(|it| it.is_dir() || it.is_file())?;
        let parent = path.parent().and_then(|parent| self.add(parent));
        self.index.insert(path.into(), self.all.len());
        self.all.push(Place {
            path: path.into(),
            parent,
            is_folder: status.is_dir(),
            id: id(&status),
            modified: modified(&status),
        });
        Some(self.all.len() - 1)
    }

    /// The places as the plugin takes them.
    pub fn to_json(&self) -> Value {
        let describe = |it: &Place| {
            json!({"path": spell(&it.path), "parent": it.parent, "id": it.id,
                "modified": it.modified})
        };
        self.all.iter().map(describe).collect()
    }
}
