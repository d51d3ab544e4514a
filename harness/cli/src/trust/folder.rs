//! The folder that `--out` names. One run at a time has it, so its files are all of one run.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::file::{Staged, sweep, write_whole};

use super::output::shown;

const REPORTS: [&str; 4] = ["report.html", "summary.md", "junit.xml", "results.sarif"];

/// What a run writes. The envelope comes first, and the rest follow from it.
pub(super) const OF_RUN: &[&str] = &[
    "attestation.dsse.json",
    "attestation.sigstore.json",
    REPORTS[0],
    REPORTS[1],
    REPORTS[2],
    REPORTS[3],
];

/// What a fleet writes.
pub(super) const OF_FLEET: &[&str] =
    &["fleet.intoto.jsonl", REPORTS[0], REPORTS[1], REPORTS[2], REPORTS[3]];

/// Where a run is kept that could not be signed.
const UNSIGNED: &str = "unsigned.intoto.jsonl";

pub(super) const SETS: [&[&str]; 2] = [OF_RUN, OF_FLEET];

/// The default of `--out`. Anyone can guess it, and commit a link of that name.
const USUAL: &str = "sandproof-out";

/// A folder that takes files. No other run can claim it until this is dropped.
pub(super) struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Sets an earlier run's files aside. Refuses a folder in which the user has a file of such a name.
    pub(super) fn claim(path: &Path) -> Result<Self> {
        let lock = lock(path).with_context(|| {
            format!("cannot write to {}; choose another folder with --out", shown(path))
        })?;
        Ok(Self { path: path.into(), lock })
    }

    /// Keeps what could not be signed, and gives its path.
    pub(super) fn keep_unsigned(&self, text: &str) -> Result<PathBuf> {
        let file = self.path.join(UNSIGNED);
        write_whole(&file, text).with_context(|| format!("cannot write {}", shown(&file)))?;
        Ok(file)
    }

    /// Replaces an earlier run's files with one of the [`SETS`], and gives their paths.
    pub(super) fn fill(&mut self, names: &[&str], texts: &[String]) -> Result<Vec<PathBuf>> {
        // The folder may have been removed since, and made anew by another run.
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        if fs::metadata(&self.path).map(identity).ok() != Some(identity(self.lock.metadata()?)) {
            *self = Self::claim(&self.path)?;
        }
        // All are on disk before an earlier run's go, so a full disk loses none.
        let files: Vec<_> = names.iter().map(|name| self.path.join(name)).collect();
        let failed = |file: &Path| format!("cannot write {}", shown(file));
        let stage = |(file, text): (&PathBuf, &String)| {
            Staged::new(file, text.as_bytes(), 0o666).with_context(|| failed(file))
        };
        let staged = files.iter().zip(texts).map(stage).collect::<Result<Vec<_>>>()?;
        for (staged, file) in staged.into_iter().zip(&files) {
            staged.replace().with_context(|| failed(file))?;
        }
        let earlier = SETS.concat().into_iter().map(set_aside).chain([UNSIGNED.into()]);
        for file in earlier.map(|name| self.path.join(name)) {
            match fs::remove_file(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.with_context(|| failed(&file))?,
            }
        }
        Ok(files)
    }
}

fn lock(folder: &Path) -> Result<File> {
    if folder.as_os_str() == USUAL && folder.is_symlink() {
        bail!("it is a symbolic link, which may have come with the checkout and lead anywhere");
    }
    if folder.exists() && !folder.is_dir() {
        bail!("it is a file");
    }
    fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another run is using it"),
        locked => locked?,
    }
    sweep(folder);
    if let Some(name) = SETS.concat().iter().find(|name| folder.join(name).is_dir()) {
        bail!("{name} in it is a folder");
    }
    // The envelopes come first: while one is there, `verify` allows it.
    let names = [&[OF_FLEET[0]], OF_RUN].concat();
    let is_there = |name: &str| folder.join(name).symlink_metadata().is_ok();
    let is_foreign =
        |name: &str| is_there(name) && folder.as_os_str() != USUAL && !is_ours(&folder.join(name));
    let all =
        names.iter().flat_map(|name| [(*name).into(), set_aside(name)]).chain([UNSIGNED.into()]);
    let others = Vec::from_iter(all.filter(|name| is_foreign(name)));
    for name in names.into_iter().filter(|name| is_there(name)) {
        if !others.iter().any(|other| *other == name || *other == set_aside(name)) {
            fs::rename(folder.join(name), folder.join(set_aside(name)))?;
        }
    }
    if !others.is_empty() {
        bail!("sandproof did not write its {}, which would be lost", others.join(" or "));
    }
    Staged::new(&folder.join(OF_RUN[0]), b"\n", 0o600)?;
    Ok(lock)
}

/// The name of an earlier run's file, until a later run is written.
pub(super) fn set_aside(name: &str) -> String {
    format!("{name}.earlier")
}

/// Whether some release of sandproof wrote this file, by how it begins. An empty one is no loss.
fn is_ours(file: &Path) -> bool {
    let mut start = Vec::new();
    let is_plain = file.symlink_metadata().is_ok_and(|status| status.is_file());
    if !is_plain
        || File::open(file).and_then(|file| file.take(1024).read_to_end(&mut start)).is_err()
    {
        return false;
    }
    let start = String::from_utf8_lossy(&start);
    let heading = Vec::from_iter(start.lines().next().unwrap_or_default().split(' '));
    let name = file.to_string_lossy();
    match name.trim_end_matches(&set_aside("")).rsplit('.').next() {
        _ if start.is_empty() => true,
        Some("md") => {
            matches!(heading[..], ["##", _, "sandproof", result, ..] if result.ends_with(':'))
        }
        Some("html") => start.contains("<title>sandproof "),
        Some("xml") => start.contains("<testsuites name=\"sandproof\""),
        Some("sarif") => start.contains("\"name\": \"sandproof\""),
        _ => Document::read(file).is_ok_and(|document| document.is_of_sandproof()),
    }
}
