//! Made-up runs with terms, findings and doubts.

use sandproof_attestations::catalogue;
use sandproof_attestations::envelope::PAYLOAD_TYPE;
use sandproof_attestations::gate::Decision;
use sandproof_attestations::run::*;
use sandproof_attestations::{Envelope, Statement, Subject, sha256, text};
use serde_json::{Value, json};

use crate::case::Case;
use crate::fixture::{key, started};

/// Terms from a profile, a promise and the body of a `[limits]` table.
pub fn terms(profile: &str, promise: &[&str], limits: &str) -> Terms {
    let mut terms = Terms::of_profile("container");
    terms.profile = profile.into();
    terms.promise = promise.iter().map(ToString::to_string).collect();
    terms.limits = text::parse_toml::<LimitsTable>(limits).unwrap().over(terms.limits);
    terms
}

pub fn hardened() -> Terms {
    terms("hardened", &[], "")
}

pub fn limited(limits: &str) -> Terms {
    terms("container", &[], limits)
}

/// A run of a command line in which each proof held, or is excused.
pub fn sound(terms: Terms) -> Run {
    let target = Target::new(TargetKind::Command, Some("sandbox".into()), None, None);
    let mut run = Run::new(started(), "00", target, terms, Host::new("6.1.0", "x86_64"));
    for (id, layer) in catalogue::current() {
        let excuse = run.terms.excuse(id, &run.target);
        let outcome = excuse.map_or(Outcome::Held, |_| Outcome::NotApplicable);
        run.proofs.push(Proof::new(*id, "core", *layer, outcome));
    }
    run
}

/// A sound run as the first release made one.
pub fn of_catalogue_1() -> Run {
    let mut run = sound(Terms::of_profile("container"));
    run.catalogue_version = 1;
    run.proofs.retain(|proof| crate::fixture::promised().contains(&(&proof.id, proof.layer)));
    run
}

/// The proofs that catalogue 1 lacks.
pub fn later_proofs() -> impl Iterator<Item = &'static str> {
    catalogue::current()
        .iter()
        .filter(|entry| !crate::fixture::promised().contains(entry))
        .map(|(id, _)| *id)
}

pub fn mark<'a>(run: &'a mut Run, id: &str, outcome: Outcome) -> &'a mut Proof {
    let proof = run.proofs.iter_mut().find(|proof| proof.id == id).unwrap();
    proof.outcome = outcome;
    proof
}

pub fn trial(id: &str, outcome: TrialOutcome) -> Trial {
    let broke = Vec::from_iter((outcome == TrialOutcome::Caught).then(|| id.into()));
    Trial::new(format!("{id}-{outcome}"), outcome, vec![id.into()], broke, "the detail")
}

/// The run with a caught weakening for each of its proofs, and these trials before them.
pub fn calibrated(mut run: Run, mut trials: Vec<Trial>) -> Run {
    trials.extend(run.proofs.iter().map(|proof| trial(&proof.id, TrialOutcome::Caught)));
    run.calibration = Some(Calibration::new(TargetKind::Embedded, trials));
    run
}

pub fn statement_of(run: Run) -> Statement {
    Statement::of(run, vec![Subject::image(&sha256(b"image"))])
}

/// The statement of a run, which key 1 signed after an edit.
pub fn signed_after(run: Run, edit: impl FnOnce(&mut Value)) -> String {
    let mut value = json!(statement_of(run));
    edit(&mut value);
    Envelope::seal(PAYLOAD_TYPE, value.to_string().into_bytes(), &key(1)).to_json()
}

impl Case {
    /// Judges runs that key 1 signed, as shards.
    pub fn runs<const N: usize>(&self, runs: [Run; N]) -> Decision {
        self.files(&runs.map(|run| statement_of(run).seal(&key(1)).to_json()))
    }
}
