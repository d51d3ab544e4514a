//! Signs a finished run, and writes its attestation and reports.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use sandproof_attestations::envelope::MAX_NODES;
use sandproof_attestations::gate::{Decision, Gate};
use sandproof_attestations::report::{Format, Options, render_all};
use sandproof_attestations::run::{Fleet, Run};
use sandproof_attestations::{
    Algorithm, Attestation, Envelope, Policy, PrivateKey, Statement, Subject,
};

use super::folder::{Folder, OF_FLEET, OF_RUN};
use super::output::{check_fleet_readable, check_readable, quoted};
use super::signer::{SignArgs, Signer};
use super::signing_key::SigningKey;
use super::{location, worktree};
use crate::terminal::warn;

/// The least room that a run takes in its attestation, plugin sources aside.
const RUN_BYTES: usize = 64 << 10;

/// The size of a full run's statement, custom plugins and the list of nodes aside.
const STATEMENT_BYTES: usize = 128 << 10;

const TOO_MANY: &str = "prove the cluster in parts, with a label selector as --nodes";
const TOO_LARGE: &str = "use fewer or smaller custom proofs in --plugins";

/// Everything that publishing needs, gathered before the run. The sandbox under test may be any
/// command, so the key and the policy are read before it can touch them.
pub struct Publisher {
    out: Folder,
    signer: Signer,
    policy: Option<(PathBuf, Policy)>,
    subjects: Vec<Subject>,
    /// The file that SARIF results point at.
    location: Option<String>,
}

/// What was written.
pub struct Published {
    /// The envelope, the bundle, and the HTML, Markdown, JUnit and SARIF reports, in that order.
    /// A fleet has its envelopes in one file, and no bundle.
    pub files: Vec<PathBuf>,
    /// The arguments with which `verify` and `accept` take the envelope, for a shell.
    pub arguments: String,
    /// What the policy, if one was given, makes of the run, signatures aside.
    pub decision: Option<Decision>,
    /// Keeps other runs out for as long as this one points at the files.
    _out: Folder,
}

impl Published {
    /// A shell command that verifies the envelope.
    pub fn verify_command(&self) -> String {
        format!("sandproof verify {}", self.arguments)
    }
}

impl Publisher {
    /// Sets an earlier run's files aside, so that none passes for this run's if that never ends.
    pub fn make_way(out: &Path) -> Result<()> {
        if out.is_dir() { Folder::claim(out).map(drop) } else { Ok(()) }
    }

    /// With [`Publisher::try_out`], does all that can fail before the long work starts.
    pub fn prepare(
        out: &Path,
        signer: &SignArgs,
        policy: Option<&Path>,
        subject_files: &[PathBuf],
    ) -> Result<Self> {
        let location = location::find(None, policy);
        let policy = policy
            .map(|path| Policy::read(path).map(|policy| (path.into(), policy)))
            .transpose()?;
        let mut subjects =
            subject_files.iter().map(|file| Subject::file(file)).collect::<Result<Vec<_>, _>>()?;
        let signer = match signer.given()? {
            Some(signer) => signer,
            // The decision on a pull request needs no signature, so it needs no home folder either.
            None if policy.is_some() => SigningKey::local().or_else(throwaway)?.into(),
            None => SigningKey::local()?.into(),
        };
        let folder = Folder::claim(out)?;
        subjects.extend(worktree::commit(out));
        Ok(Self { out: folder, signer, policy, subjects, location })
    }

    /// Points SARIF results at the file that `--config` named, if the repository has it.
    pub fn configured_by(mut self, config: Option<&Path>) -> Self {
        if config.is_some() {
            self.location = location::find(config, self.policy.as_ref().map(|(path, _)| &**path));
        }
        self
    }

    /// Finds out before the run whether a statement with these plugin sources, by name, fits in an
    /// attestation, and whether the signer can sign so much.
    pub fn try_out(&self, plugins: &BTreeMap<String, String>) -> Result<()> {
        let sources = serde_json::to_string(plugins)?.len();
        check_readable(sources.div_ceil(3) * 4 + RUN_BYTES)
            .map_err(|size| anyhow!("{size}; {TOO_LARGE}"))?;
        self.signer.try_out(sources + STATEMENT_BYTES)
    }

    /// Refuses, before the run, more nodes than one file has room for.
    pub fn check_fleet_room(fleet: &Fleet) -> Result<()> {
        let nodes = fleet.nodes.len();
        ensure!(
            nodes <= MAX_NODES,
            "a fleet has {MAX_NODES} nodes at most, not {nodes}; {TOO_MANY}"
        );
        let each = (serde_json::to_string(fleet)?.len() + STATEMENT_BYTES).div_ceil(3) * 4;
        check_fleet_readable(nodes * each).map_err(|size| anyhow!("{size}; {TOO_MANY}"))
    }

    /// Signs `run`, about `subjects` and those that [`Publisher::prepare`] found.
    pub fn publish(self, run: Run, subjects: Vec<Subject>) -> Result<Published> {
        let envelope = self.sign(vec![(run, subjects)])?.remove(0);
        let texts = vec![envelope.to_json(), envelope.to_bundle()];
        check_readable(texts[0].len().max(texts[1].len()))
            .map_err(|size| anyhow!("nothing was written: {size}; {TOO_LARGE}"))?;
        let attestation = self.read_back(&envelope)?;
        self.write(OF_RUN, texts, &[attestation])
    }

    /// As [`Publisher::publish`], with a statement for each node and reports of them all.
    pub fn publish_fleet(self, runs: Vec<(Run, Vec<Subject>)>) -> Result<Published> {
        ensure!(!runs.is_empty(), "nothing was written: no node was chosen");
        let (mut lines, mut attestations) = (String::new(), Vec::new());
        for envelope in self.sign(runs)? {
            let line = envelope.to_json();
            check_readable(line.len())
                .map_err(|size| anyhow!("nothing was written: {size}; {TOO_LARGE}"))?;
            lines += &line;
            attestations.push(self.read_back(&envelope)?);
        }
        check_fleet_readable(lines.len())
            .map_err(|size| anyhow!("nothing was written: {size}; {TOO_MANY}"))?;
        self.write(OF_FLEET, vec![lines], &attestations)
    }

    /// An envelope for each run. If the signer fails, the runs are kept for a later signature.
    fn sign(&self, runs: Vec<(Run, Vec<Subject>)>) -> Result<Vec<Envelope>> {
        let unsigned = runs.into_iter().map(|(run, subjects)| self.unsigned(run, subjects));
        let mut envelopes = Vec::from_iter(unsigned);
        let Err(error) = envelopes.iter_mut().try_for_each(|it| self.signer.sign(it).map(drop))
        else {
            return Ok(envelopes);
        };
        let lines = String::from_iter(envelopes.iter().map(Envelope::to_json));
        Err(error.context(match self.out.keep_unsigned(&lines) {
            Ok(file) => {
                let file = quoted(&file);
                format!("the run is kept unsigned, for `sandproof sign {file}` once signing works")
            }
            Err(cause) => format!("the run can be neither kept ({cause:#}) nor signed"),
        }))
    }

    fn unsigned(&self, run: Run, mut subjects: Vec<Subject>) -> Envelope {
        // An executor under test reports its own image, and may report nonsense.
        subjects.retain(Subject::is_well_formed);
        subjects.extend(self.subjects.iter().cloned());
        if subjects.is_empty() {
            subjects.push(Subject::target(&run.target.digest));
        }
        Statement::of(run, subjects).unsigned()
    }

    fn read_back(&self, envelope: &Envelope) -> Result<Attestation> {
        Attestation::open(envelope, &[self.signer.public])
            .context("the new attestation does not read back")
    }

    /// Writes the signed `texts` and the reports under these `names`.
    fn write(
        mut self,
        names: &[&str],
        mut texts: Vec<String>,
        attestations: &[Attestation],
    ) -> Result<Published> {
        let at = Timestamp::now();
        let decision = self.policy.as_ref().map(|(_, policy)| {
            let gate = Gate { policy, subjects: &[], at };
            gate.judge_all(attestations.iter().map(Attestation::statement))
        });
        let options = Options {
            decision: decision.as_ref(),
            policy: self.policy.as_ref().map(|(_, policy)| (policy, at)),
            location: self.location.as_deref(),
        };
        let formats = [Format::Html, Format::Markdown, Format::Junit, Format::Sarif];
        texts.extend(formats.map(|format| render_all(format, attestations, options)));
        let files = self.out.fill(names, &texts)?;

        Ok(Published { arguments: self.arguments(&files[0]), files, decision, _out: self.out })
    }

    fn arguments(&self, envelope: &Path) -> String {
        let mut words = quoted(envelope);
        let public = self.signer.public;
        if !self.policy.as_ref().is_some_and(|(_, policy)| policy.keys().contains(&public)) {
            let file = self.signer.public_file.as_deref().unwrap_or(Path::new("KEY.pub.pem"));
            words += &format!(" --pub {}", quoted(file));
        }
        words.extend(self.policy.iter().map(|(path, _)| format!(" --policy {}", quoted(path))));
        words
    }
}

fn throwaway(cause: anyhow::Error) -> Result<SigningKey> {
    warn(&format!("signing with a key that is not kept, so nobody can verify this run: {cause:#}"));
    Ok(SigningKey { private: PrivateKey::generate(Algorithm::Ed25519)?, public_file: None })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use sandproof_attestations::envelope::Document;
    use sandproof_attestations::run::{Host, Pod, Target, Terms};

    use super::*;

    fn node(name: &str) -> (Run, Vec<Subject>) {
        let mut pod = Pod::new("Pod/a", "default", "app", BTreeMap::new(), &().into());
        pod.node = Some(name.into());
        let (target, terms) = (Target::kubernetes(pod), Terms::of_profile("pod"));
        let mut run = Run::new(Timestamp::now(), name, target, terms, Host::new("6.1", "x86_64"));
        run.fleet = Some(Fleet::new("00", "all", vec!["a".into(), "b".into()]));
        (run, Vec::new())
    }

    #[test]
    fn a_fleet_replaces_every_file_of_an_earlier_run_and_is_judged_whole() {
        let folder = tempfile::tempdir().unwrap();
        let [out, key, policy] = ["out", "ci.pem", "gate.toml"].map(|it| folder.path().join(it));
        fs::write(&key, PrivateKey::from_seed(&[1; 32]).to_pem()).unwrap();
        fs::write(&policy, "profiles = ['pod']").unwrap();
        fs::create_dir(&out).unwrap();
        OF_RUN.iter().for_each(|name| fs::write(out.join(name), "").unwrap());

        let mut signer = SignArgs::default();
        signer.key = Some(key);
        let publisher = Publisher::prepare(&out, &signer, Some(&policy), &[]).unwrap();
        let published = publisher.publish_fleet(vec![node("a"), node("b")]).unwrap();
        assert_eq!(published.files, Vec::from_iter(OF_FLEET.iter().map(|name| out.join(name))));
        assert_eq!(fs::read_dir(&out).unwrap().count(), OF_FLEET.len());
        assert_eq!(Document::read(&published.files[0]).unwrap().envelopes.unwrap().len(), 2);
        assert!(published.verify_command().contains("fleet.intoto.jsonl"));
        let reasons = published.decision.unwrap().reasons;
        assert!(reasons[0].starts_with("on all 2 nodes: "), "{reasons:?}");
    }

    #[test]
    fn a_fleet_that_no_file_has_room_for_is_refused_before_the_run() {
        let room = |nodes: usize, letters: usize| {
            Publisher::check_fleet_room(&Fleet::new("00", "all", vec!["n".repeat(letters); nodes]))
        };
        room(1000, 63).unwrap();
        assert!(room(MAX_NODES + 1, 1).unwrap_err().to_string().contains("2000 nodes at most"));
        assert!(room(MAX_NODES, 63).unwrap_err().to_string().contains("at most 512 MiB"));
    }
}
