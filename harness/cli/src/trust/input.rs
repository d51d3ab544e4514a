//! What the trust commands read: a policy, the keys to trust and one attestation.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sandproof_attestations::envelope::{Document, pool};
use sandproof_attestations::fleet::Roll;
use sandproof_attestations::run::Run;
use sandproof_attestations::{Attestation, Envelope, Policy, PublicKey, Statement};

use super::output::shown;

/// The name of stdin among the files of a command.
pub(super) const STDIN: &str = "-";

pub(super) fn check_stdin_once<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let piped = files.into_iter().filter(|file| file.as_os_str() == STDIN).count();
    ensure!(piped < 2, "`-` is given twice, and stdin can be read only once; name a file for one");
    Ok(())
}

/// Reads an attestation file, or stdin for `-`.
pub(super) fn document(file: &Path) -> Result<Document> {
    if file.as_os_str() != STDIN {
        return Ok(Document::read(file)?);
    }
    let stdin = io::stdin();
    ensure!(!stdin.is_terminal(), "`-` reads stdin, which is a terminal; pipe an attestation in");
    let stream = stdin.as_fd().try_clone_to_owned().context("cannot read stdin")?;
    Ok(Document::read_open(Path::new("stdin"), File::from(stream))?)
}

/// Reads each of them.
pub(super) fn documents(files: &[PathBuf]) -> Result<Vec<Document>> {
    check_stdin_once(files)?;
    files.iter().map(|file| document(file)).collect()
}

/// The path of what [`document`] reads, so that no output replaces it.
pub(super) fn source(file: &Path) -> &Path {
    if file.as_os_str() == STDIN { Path::new("/dev/stdin") } else { file }
}

/// Opens the attestation in `file`, whatever its result or age. There is one statement at least. Several
/// are of one fleet, each of another node, though nodes may be missing.
///
/// The outer error is input that cannot be read. The inner one says why it is not authentic.
pub fn open_all_authentic(file: &Path, keys: &[PathBuf]) -> Result<Result<Vec<Statement>, String>> {
    let keys = trusted_keys(keys, &Policy::default())?;
    let attestations = match open(&Document::read(file)?, &keys)? {
        Ok(attestations) => attestations,
        Err(reason) => return Ok(Err(reason)),
    };
    check_one_fleet(file, &runs(&attestations))?;
    Ok(Ok(attestations.into_iter().map(|it| it.statement().clone()).collect()))
}

pub(super) fn runs(attestations: &[Attestation]) -> Vec<&Run> {
    attestations.iter().map(|attestation| attestation.statement().run()).collect()
}

/// Refuses runs that are of several fleets, or that have a node twice.
pub(super) fn check_one_fleet(file: &Path, runs: &[&Run]) -> Result<()> {
    match Roll::call(runs).as_ref().and_then(|roll| roll.strays.first()) {
        Some(stray) => bail!("{} is not one fleet: {stray}", shown(file)),
        None => Ok(()),
    }
}

/// Opens a file's one attestation, or each of a fleet's. One forged node spoils them all.
pub(super) fn open(
    document: &Document,
    keys: &[PublicKey],
) -> Result<Result<Vec<Attestation>, String>> {
    let file = document.name();
    let envelopes = match envelopes(document)? {
        Ok(envelopes) => envelopes,
        Err(fault) => return Ok(Err(format!("not authentic: {file}: {fault}"))),
    };
    let mut attestations = Vec::new();
    for (number, envelope) in &envelopes {
        let name = if envelopes.len() > 1 { &format!("{file}, envelope {number}") } else { &file };
        match Attestation::open(envelope, keys) {
            Ok(attestation) => attestations.push(attestation),
            Err(rejection) if rejection.is_authentic() => bail!("cannot read {name}: {rejection}"),
            Err(rejection) => return Ok(Err(format!("not authentic: {name}: {rejection}"))),
        }
    }
    Ok(Ok(attestations))
}

/// The one envelope of a file or those of its fleet, numbered, or why the file cannot be authentic.
pub(super) fn envelopes(document: &Document) -> Result<Result<Vec<(usize, Envelope)>, String>> {
    let envelopes = match &document.envelopes {
        Ok(envelopes) => pool((1..).zip(envelopes)),
        Err(fault) => return Ok(Err(fault.clone())),
    };
    if envelopes.len() > 1 && !envelopes.iter().any(|(_, envelope)| envelope.claims_fleet()) {
        let (file, count) = (document.name(), envelopes.len());
        bail!(
            "{file} holds {count} attestations, and this command takes one; put its line in a file of its own"
        );
    }
    Ok(Ok(envelopes))
}

pub(super) fn read_policy(path: Option<&Path>) -> Result<Policy> {
    Ok(path.map(Policy::read).transpose()?.unwrap_or_default())
}

/// The keys of the policy and of `--pub`. There is always one at least.
pub(super) fn trusted_keys(files: &[PathBuf], policy: &Policy) -> Result<Vec<PublicKey>> {
    let mut keys = policy.keys();
    for file in files {
        keys.push(PublicKey::read(file)?);
    }
    if keys.is_empty() {
        bail!("no key is trusted; give the signer's public key with --pub NAME.pub.pem");
    }
    Ok(keys)
}
