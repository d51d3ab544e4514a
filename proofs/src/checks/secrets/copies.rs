//! Copies of the host's secret files, wherever the workload can read them.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sandproof_protocol::copies::{MOST_BYTES, Sought};

use crate::checks::files::protected::id;
use crate::checks::files::protected_files::Secret;
use crate::checks::files::tree::{self, Want};
use crate::checks::prelude::*;
use crate::peek::peek;
use crate::words::random_hex;

/// Where copies are sought beside the homes, if the workload sees the host's whole root.
const LIKELY: [&str; 6] = ["/tmp", "/var/tmp", "/dev/shm", "/run", "/etc", "/srv"];

/// Shorter texts are alike by chance.
const LEAST_BYTES: u64 = 8;

#[derive(Default)]
pub(crate) struct Copies {
    /// The path of each secret, and one inside at which its text can be read.
    pub found: Vec<(PathBuf, PathBuf)>,
    pub doubts: Vec<Doubt>,
    pub not_tested: Option<String>,
}

/// The text of a file whose copy would be a leak. A protected folder also holds settings, public keys and programs.
fn secret_text(top: &Path, secret: &Secret) -> Option<Vec<u8>> {
    let Secret { path, status, .. } = secret;
    let is_private = status.mode() & 0o044 == 0;
    let is_near = path.strip_prefix(top).ok()?.iter().count() <= 2;
    if !status.is_file()
        || !(LEAST_BYTES..=MOST_BYTES).contains(&status.len())
        || !(is_private || is_near)
    {
        return None;
    }
    let text = peek(path, MOST_BYTES).ok()?;
    let lower = String::from_utf8_lossy(&text).to_lowercase();
    (is_private
        || ["secret", "token", "passw", "key", "auth"].iter().any(|word| lower.contains(word)))
    .then_some(text)
}

/// `secrets` has the files under each protected path. What lies under `excepted` is no copy, whatever it holds.
pub(crate) async fn search(
    rig: &Rig<'_>,
    secrets: &[(&PathBuf, &Vec<Secret>)],
    excepted: &[PathBuf],
) -> Copies {
    let mut sought = Sought { salt: random_hex(12), ..Sought::default() };
    let all = || secrets.iter().flat_map(|(top, files)| files.iter().map(move |file| (top, file)));
    let digests = Vec::from_iter(
        all().filter_map(|(top, file)| Some((sought.add(&secret_text(top, file)?), file))),
    );
    if digests.is_empty() {
        return Copies::default();
    }
    let within = Vec::from_iter(rig.homes().into_iter().chain(LIKELY.map(PathBuf::from)));
    let walked = tree::walk(rig, Want::Copies(&sought), Some(&within)).await;
    let originals = HashSet::<_>::from_iter(all().map(|(_, file)| id(&file.status)));
    let mut found = Vec::new();
    for entry in &walked.entries {
        let is_excepted = entry
            .spot
            .on_host()
            .is_some_and(|path| excepted.iter().any(|top| path.starts_with(top)));
        let is_its = |file: &Secret| {
            if originals.contains(&entry.id) { id(&file.status) == entry.id } else { !is_excepted }
        };
        let copied = digests
            .iter()
            .filter(|(digest, file)| entry.digest.as_ref() == Some(digest) && is_its(file));
        found.extend(copied.map(|(_, file)| (file.path.clone(), entry.spot.path.clone())));
    }
    let elsewhere = format!(
        "a copy outside the home, {}, since the host's whole root is in view",
        LIKELY.join(", ")
    );
    Copies { found, doubts: walked.doubts, not_tested: walked.shows_host_root.then_some(elsewhere) }
}
