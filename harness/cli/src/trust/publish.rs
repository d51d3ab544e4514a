//! Signs a finished run, and writes its attestation and reports.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use sandproof_attestations::envelope::MAX_FILE_BYTES;
use sandproof_attestations::file::{Staged, sweep};
pub use sandproof_attestations::gate::Decision;
use sandproof_attestations::gate::Gate;
use sandproof_attestations::record::Run;
use sandproof_attestations::report::{Format, render};
use sandproof_attestations::{Attestation, Policy, PrivateKey, Statement, Subject};

use super::output::{quoted, shown};
use super::signing_key::SigningKey;
use super::worktree;
use crate::terminal::warn;

const FILES: [&str; 6] = [
    "attestation.dsse.json",
    "attestation.sigstore.json",
    "report.html",
    "summary.md",
    "junit.xml",
    "results.sarif",
];

/// Everything that publishing needs, gathered before the run. The sandbox under test may be any
/// command, so the key and the policy are read before it can touch them.
pub struct Publisher {
    out: PathBuf,
    key: SigningKey,
    policy: Option<(PathBuf, Policy)>,
    subjects: Vec<Subject>,
}

/// What was written.
pub struct Published {
    /// The envelope, the bundle, and the HTML, Markdown, JUnit and SARIF reports, in that order.
    pub files: Vec<PathBuf>,
    /// A shell command that verifies the envelope.
    pub verify_command: String,
    /// What the policy, if one was given, makes of the run, signatures aside.
    pub decision: Option<Decision>,
}

impl Publisher {
    /// Does all that can fail before the long work starts. Files of an earlier run are untouched.
    pub fn prepare(
        out: &Path,
        key: Option<&Path>,
        policy: Option<&Path>,
        subject_files: &[PathBuf],
    ) -> Result<Self> {
        let policy = policy
            .map(|path| Policy::read(path).map(|policy| (path.into(), policy)))
            .transpose()?;
        let mut subjects =
            subject_files.iter().map(|file| Subject::file(file)).collect::<Result<Vec<_>, _>>()?;
        let key = match SigningKey::given(key)? {
            Some(key) => key,
            // The decision on a pull request needs no signature, so it needs no home folder either.
            None if policy.is_some() => SigningKey::local().or_else(throwaway)?,
            None => SigningKey::local()?,
        };
        check_writable(out).with_context(|| {
            format!("cannot write to {}; choose another folder with --out", shown(out))
        })?;
        subjects.extend(worktree::commit(out, &FILES));
        Ok(Self { out: out.into(), key, policy, subjects })
    }

    /// Signs `run`, about `subjects` and those that [`Publisher::prepare`] found.
    pub fn publish(self, run: Run, mut subjects: Vec<Subject>) -> Result<Published> {
        // An executor under test reports its own image, and may report nonsense.
        subjects.retain(Subject::is_well_formed);
        subjects.extend(self.subjects.iter().cloned());
        if subjects.is_empty() {
            subjects.push(Subject::target(&run.target.digest));
        }
        let envelope = Statement::new(run, subjects).seal(&self.key.private);
        let attestation = Attestation::open(&envelope, &[self.key.private.public()])
            .context("the new attestation does not read back")?;
        let report = |format| render(format, &attestation, None);
        let texts = [
            envelope.to_json(),
            envelope.to_bundle(),
            report(Format::Html),
            report(Format::Markdown),
            report(Format::Junit),
            report(Format::Sarif),
        ];
        if texts[0].len() as u64 > MAX_FILE_BYTES {
            warn(&format!(
                "the attestation is over the {} MiB that `verify` reads; use smaller plugins",
                MAX_FILE_BYTES >> 20
            ));
        }

        // All six are on disk before any replaces an earlier run's, so a full disk changes none.
        let files = FILES.map(|name| self.out.join(name));
        let failed = |file: &Path| format!("cannot write {}", shown(file));
        fs::create_dir_all(&self.out).with_context(|| failed(&self.out))?;
        let stage = |(file, text): (&PathBuf, &String)| {
            Staged::new(file, text.as_bytes(), 0o666).with_context(|| failed(file))
        };
        let staged = files.iter().zip(&texts).map(stage).collect::<Result<Vec<_>>>()?;
        for (staged, file) in staged.into_iter().zip(&files) {
            staged.replace().with_context(|| failed(file))?;
        }

        let decision = self.policy.as_ref().map(|(_, policy)| {
            Gate { policy, subjects: &[], at: Timestamp::now() }.judge(attestation.statement())
        });
        Ok(Published {
            verify_command: self.verify_command(&files[0]),
            files: files.into(),
            decision,
        })
    }

    fn verify_command(&self, envelope: &Path) -> String {
        let mut command = format!("sandproof verify {}", quoted(envelope));
        let public = self.key.private.public();
        if !self.policy.as_ref().is_some_and(|(_, policy)| policy.keys().contains(&public)) {
            let file = self.key.public_file.as_deref().unwrap_or(Path::new("KEY.pub.pem"));
            command += &format!(" --pub {}", quoted(file));
        }
        command.extend(self.policy.iter().map(|(path, _)| format!(" --policy {}", quoted(path))));
        command
    }
}

fn throwaway(cause: anyhow::Error) -> Result<SigningKey> {
    warn(&format!("signing with a key that is not kept, so nobody can verify this run: {cause:#}"));
    Ok(SigningKey { private: PrivateKey::generate()?, public_file: None })
}

fn check_writable(out: &Path) -> Result<()> {
    if out.exists() && !out.is_dir() {
        bail!("it is a file");
    }
    fs::create_dir_all(out)?;
    sweep(out);
    if let Some(name) = FILES.iter().find(|name| out.join(name).is_dir()) {
        bail!("{name} in it is a folder");
    }
    Staged::new(&out.join(FILES[0]), b"\n", 0o600)?;
    Ok(())
}
