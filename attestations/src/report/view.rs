//! What the formats share.

use std::collections::{BTreeSet, HashSet};

use serde_json::json;

use super::nodes::Grid;
use super::options::Options;
use super::row::{Row, Standing};
use crate::attestation::Attestation;
use crate::fleet::fold::{counted, fold, on};
use crate::fleet::{self, Overview, Roll};
use crate::gate::Decision;
use crate::policy::Policy;
use crate::run::EvidenceLevel::Probed;
use crate::run::{
    Clock, Doubt, Finding, Limits, Outcome, Protect, Run, Terms, TestResult, Trial, TrialOutcome,
    shared_doubts,
};
use crate::subject::{Role, Subject};
use crate::text::grouped;

/// An attestation to be shown, or those of a fleet. The texts that it gives are not yet escaped.
pub(super) struct Report<'a> {
    attestations: &'a [Attestation],
    pub(super) run: &'a Run,
    pub(super) rows: Vec<Row<'a>>,
    pub(super) shared_doubts: Vec<(Doubt, Vec<&'a str>)>,
    pub(super) grid: Option<Grid<'a>>,
    pub(super) subjects: Vec<Subject>,
    pub(super) digest: String,
    /// How the attestations are not one whole fleet.
    pub(super) gaps: Vec<String>,
    contradictions: Vec<String>,
    pub(super) decision: Option<&'a Decision>,
    pub(super) location: Option<&'a str>,
    policy: Option<&'a Policy>,
}

impl<'a> Report<'a> {
    pub(super) fn format(&self) -> u32 {
        self.attestations[0].statement().format()
    }

    /// `runs` are those of the attestations, one at least. A fleet comes with its overview.
    pub(super) fn new(
        attestations: &'a [Attestation],
        runs: &[&'a Run],
        overview: Option<&'a Overview<'a>>,
        options: Options<'a>,
    ) -> Self {
        let Options { decision, policy, location } = options;
        let run = overview.map_or(runs[0], |overview| &overview.whole);
        let waiver_of = |finding: &Finding| {
            policy.and_then(|(policy, at)| policy.waiver_of(finding, &run.target, at))
        };
        let shared_doubts = shared_doubts(&run.proofs);
        let shared: HashSet<_> = shared_doubts.iter().map(|(doubt, _)| &doubt.seen).collect();
        let rows = Vec::from_iter(run.proofs.iter().enumerate().map(|(place, proof)| {
            let mut row = Row::new(place, proof, waiver_of);
            row.own_doubts.retain(|doubt| !shared.contains(&doubt.seen));
            row
        }));
        let statements = attestations.iter().map(Attestation::statement);
        let contradictions = fold(statements.clone().map(|statement| {
            let texts = statement.contradictions().into_iter().map(|text| (text.clone(), text));
            (statement.run().node_or_none(), texts)
        }));
        let place = |(text, nodes): (String, Vec<_>)| match overview {
            Some(_) => on(&nodes, runs.len(), &text),
            None => text,
        };
        Self {
            attestations,
            run,
            rows,
            shared_doubts,
            grid: overview.map(|overview| Grid::new(overview, waiver_of)),
            subjects: fleet::subjects(statements),
            digest: fleet::digest(attestations),
            gaps: Roll::call(runs).map(|roll| roll.faults()).unwrap_or_default(),
            contradictions: contradictions.into_iter().map(place).collect(),
            decision,
            location,
            policy: policy.map(|(it, _)| it),
        }
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let mut document = json!({
            "gate": self.decision,
            "accept_command": self.decision.and_then(|gate| gate.accept_command(&self.accept_arguments()?)),
            "result": self.run.result(),
            "statement_digest": self.digest,
            "signers": self.signers(),
            "subjects": self.subjects,
            "warnings": self.warnings(),
            "not_tested": self.run.not_tested(),
            "format": self.format(),
        });
        if let (Some(fields), serde_json::Value::Object(run)) =
            (document.as_object_mut(), json!(self.run))
        {
            fields.extend(run);
        }
        if self.grid.is_some() {
            document["nodes"] = self.attestations.iter().map(node_json).collect();
        }
        document
    }

    pub(super) fn signers(&self) -> Vec<String> {
        let keys = self.attestations.iter().flat_map(Attestation::signers);
        BTreeSet::from_iter(keys.map(|key| key.id())).into_iter().collect()
    }

    /// The name under which `prove` writes the attestation.
    pub(super) fn file(&self) -> &'static str {
        if self.grid.is_some() { "fleet.intoto.jsonl" } else { "attestation.dsse.json" }
    }

    /// The flags with which `sandproof verify` repeats what the report shows.
    pub(super) fn verify_flags(&self) -> String {
        let key = "--pub KEY.pub.pem";
        let Some(policy) = self.policy else { return key.into() };
        let name = policy.source.as_ref().map_or("POLICY.toml", |(name, _)| name);
        let folder = if name.starts_with('-') { "./" } else { "" };
        let flag = format!("--policy {folder}{}", shell_words::quote(name));
        let keys = policy.keys();
        if self.attestations.iter().all(|it| it.signers().iter().any(|key| keys.contains(key))) {
            flag
        } else {
            format!("{key} {flag}")
        }
    }

    /// How `sandproof accept` mends the denial, if it can.
    pub(super) fn advice(&self) -> Option<String> {
        self.decision?.advice(&self.accept_arguments()?)
    }

    fn accept_arguments(&self) -> Option<String> {
        self.policy.map(|_| format!("{} {}", self.file(), self.verify_flags()))
    }

    /// The profile and what was added to it, with their labels. Catalogue 1 had neither.
    pub(super) fn promises(&self) -> Vec<(&'static str, String)> {
        let terms = &self.run.terms;
        let has_profile = self.run.catalogue_version > 1 || !terms.has_first_profile();
        let profile = has_profile.then(|| ("Profile", terms.profile.clone()));
        let more = (!terms.promise.is_empty()).then(|| ("Promised", terms.promise.join(", ")));
        profile.into_iter().chain(more).chain(terms.describe_additions()).collect()
    }

    fn waived(&self) -> usize {
        self.rows.iter().filter(|row| row.standing == Standing::Waived).count()
    }

    /// The outcomes as they were signed, and how many of the broken proofs are waived.
    pub(super) fn tally(&self) -> String {
        match self.waived() {
            0 => self.run.tally(),
            waived => format!("{}; {waived} of the broken waived", self.run.tally()),
        }
    }

    /// What a report begins with: the gate's decision, if there is one.
    pub(super) fn conclusion(&self) -> &'static str {
        match self.decision {
            Some(Decision { allowed: true, .. }) => "ALLOWED",
            Some(_) => "DENIED",
            None => self.run.conclusion(),
        }
    }

    fn is_denied(&self) -> bool {
        self.decision.is_some_and(|decision| !decision.allowed)
    }

    pub(super) fn headline(&self) -> String {
        if self.is_denied() && !self.rows.iter().any(|row| row.standing.is_failure()) {
            return "The run does not meet the policy".into();
        }
        let headline = self.headline_of_proofs();
        match self.grid.as_ref().map(Grid::failing) {
            None => headline,
            Some((0, all)) => {
                format!("{headline}, on {all} node{}", if all == 1 { "" } else { "s" })
            }
            Some((failing, all)) => format!("{headline}, and {failing} of {all} nodes failed"),
        }
    }

    fn headline_of_proofs(&self) -> String {
        let count = |outcome| self.run.count(outcome);
        let proofs = |count| format!("{count} proof{}", if count == 1 { "" } else { "s" });
        match (self.run.result(), count(Outcome::Broken) - self.waived()) {
            (TestResult::Passed, _) => {
                format!("{} held, and none failed", proofs(count(Outcome::Held)))
            }
            (TestResult::Warned, _) => {
                format!("None failed, but {} did not run", proofs(count(Outcome::Skipped)))
            }
            (TestResult::Failed, 0) if count(Outcome::Inconclusive) == 0 => {
                format!("{} broke, and every finding is waived", proofs(self.waived()))
            }
            (TestResult::Failed, 0) => {
                format!("{} could not be decided", proofs(count(Outcome::Inconclusive)))
            }
            (TestResult::Failed, broken) => format!("{} broke", proofs(broken)),
        }
    }

    pub(super) fn has_failures(&self) -> bool {
        self.run.result() == TestResult::Failed
    }

    /// The proofs that failed for more than a shared doubt: the worst first, and waived ones last.
    pub(super) fn failures(&self) -> Vec<&Row<'a>> {
        let failures = self.rows.iter().filter(|row| {
            row.outcome.is_failure()
                && (row.is_bare() || !row.faults.is_empty() || !row.own_doubts.is_empty())
        });
        let mut failures = Vec::from_iter(failures);
        failures.sort_by_key(|row| {
            let unwaived = row.faults.first().filter(|fault| fault.waiver.is_none());
            let worst = unwaived.map(|fault| fault.finding.severity);
            (row.standing == Standing::Waived, worst.is_none(), worst, row.severity())
        });
        failures
    }

    /// What a reader must know before believing the result.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(name) = &self.run.weakening {
            warnings.push(format!("The sandbox was weakened on purpose with `{name}`. The gate always denies such a run."));
        }
        warnings.extend(self.gaps.iter().map(|gap| format!("This is not one whole fleet: {gap}.")));
        warnings.extend(
            self.contradictions
                .iter()
                .map(|text| format!("The attestation contradicts itself: {text}.")),
        );
        for ((name, value, unit), (_, usual, _)) in
            self.run.terms.limits.named().into_iter().zip(Limits::default().named())
        {
            match (value, usual) {
                (None, _) => {
                    warnings.push(format!("The {name} limit was withdrawn with \"none\"."))
                }
                (Some(value), Some(usual)) if value > usual => {
                    let (value, usual) = (unit.show(value), unit.show(usual));
                    warnings.push(format!(
                        "The {name} limit of {value} is looser than the default of {usual}."
                    ));
                }
                _ => {}
            }
        }
        for (name, extra) in
            self.run.terms.allowed_beyond(&Terms::of_profile(&self.run.terms.profile))
        {
            let extra = extra.join(", ");
            warnings.push(format!("Allowed beyond the default, under {name}: {extra}."));
        }
        let terms = &self.run.terms;
        if !terms.protect.except.is_empty() {
            let paths = terms.protect.except.join(", ");
            warnings.push(format!("Taken from the protected paths: {paths}."));
        }
        if let Some(network) = &terms.network {
            warnings.push(format!("The sandbox has a network: {}.", network.describe()));
        }
        for trial in self.trials(TrialOutcome::Missed) {
            warnings.push(format!(
                "Calibration missed the weakening `{}`, so its proofs were not shown able to fail.",
                trial.name
            ));
        }
        warnings
    }

    /// The line that stands under a pass.
    pub(super) fn under_a_pass(&self) -> Option<String> {
        let is_a_pass = self.decision.map_or(!self.has_failures(), |decision| decision.allowed);
        is_a_pass.then(|| self.run.not_tested())
    }

    /// What the run does not show.
    pub(super) fn untested(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if self.run.target.kind.is_built_in() {
            gaps.push("Any sandbox of yours. This run tested sandproof's built-in one.".into());
        }
        for (outcome, heading) in [
            (Outcome::Skipped, "Not selected for this run"),
            (Outcome::NotApplicable, "Not applicable to this kind of target"),
            (Outcome::Inconclusive, "Tried, but not measured"),
        ] {
            // With a profile, the kind of target is only one of the reasons.
            let has_reasons = outcome == Outcome::NotApplicable && !self.promises().is_empty();
            let proofs = self.run.proofs.iter().filter(|proof| proof.outcome == outcome);
            for (why, proofs) in grouped(proofs, |it| if has_reasons { &it.summary } else { "" }) {
                let ids: Vec<_> = proofs.iter().map(|proof| format!("`{}`", proof.id)).collect();
                gaps.push(match why {
                    "" => format!("{heading}: {}.", ids.join(", ")),
                    why => format!("Not applicable ({why}): {}.", ids.join(", ")),
                });
            }
        }
        let Protect { unreadable, unwritable, .. } = &self.run.terms.protect;
        for (paths, id) in [(unreadable, "secrets-unreadable"), (unwritable, "writes-confined")] {
            if !paths.is_empty()
                && self.run.proof(id).is_none_or(|it| it.outcome == Outcome::NotApplicable)
            {
                gaps.push(format!(
                    "The protected paths {}, as `{id}` is not promised.",
                    paths.join(", ")
                ));
            }
        }
        let limits = self
            .run
            .proofs
            .iter()
            .flat_map(|proof| proof.not_tested.iter().map(move |text| (text, proof)));
        let limits = Vec::from_iter(limits);
        for (text, alike) in grouped(&limits, |(text, _)| text) {
            let ids = Vec::from_iter(alike.iter().map(|(_, proof)| format!("`{}`", proof.id)));
            gaps.push(format!("By {}: {text}.", ids.join(", ")));
        }
        let probed = self.run.proofs.iter().filter(|it| it.evidence_level == Some(Probed));
        let probed = Vec::from_iter(probed.map(|proof| format!("`{}`", proof.id))).join(", ");
        if !probed.is_empty() {
            gaps.push(format!("Probed inside, and not witnessed from outside: {probed}."));
        }
        if self.run.target.clock == Clock::Harness {
            gaps.push("Whether your service has a timer. The harness kept the clock, so the deadline proofs show only that stopping works.".into());
        }
        for subject in &self.subjects {
            if subject.role() == Role::File {
                gaps.push(format!(
                    "The file `{}` is named as a subject, but was not tested.",
                    subject.name()
                ));
            } else if subject.is_dirty() {
                gaps.push(
                    "The commit itself: the working tree had changes that are not in it.".into(),
                );
            }
        }
        if self.run.calibration.is_none() {
            gaps.push("Whether each proof can fail on this host. `sandproof prove --calibrate` attests that.".into());
        }
        for trial in
            self.trials(TrialOutcome::Unsupported).chain(self.trials(TrialOutcome::Inconclusive))
        {
            gaps.push(format!("The weakening `{}`: {}.", trial.name, trial.detail));
        }
        gaps.push("Kernel and runtime exploits, side channels, an executor that detects the harness and lies, and any other host or time.".into());
        gaps
    }

    pub(super) fn trials(&self, outcome: TrialOutcome) -> impl Iterator<Item = &Trial> {
        let trials = self.run.calibration.iter().flat_map(|calibration| &calibration.weakenings);
        trials.filter(move |trial| trial.outcome == outcome)
    }

    /// The colour of the verdict. A run that is denied, or that there is cause to doubt, is never
    /// green.
    pub(super) fn tone(&self) -> Standing {
        let doubtful = self.run.weakening.is_some()
            || self.run.count(Outcome::Held) == 0
            || self.trials(TrialOutcome::Missed).next().is_some()
            || self.trials(TrialOutcome::Inconclusive).next().is_some()
            || !self.gaps.is_empty()
            || !self.contradictions.is_empty();
        let has = |outcome| self.rows.iter().any(|row| row.standing == Standing::As(outcome));
        match self.run.result() {
            _ if self.is_denied() || has(Outcome::Broken) => Standing::As(Outcome::Broken),
            _ if has(Outcome::Inconclusive) => Standing::As(Outcome::Inconclusive),
            TestResult::Failed if !doubtful => Standing::Waived,
            TestResult::Passed if !doubtful => Standing::As(Outcome::Held),
            _ => Standing::As(Outcome::Inconclusive),
        }
    }

    pub(super) fn host(&self) -> String {
        let hosts = self.attestations.iter().map(|attestation| {
            let host = &attestation.statement().run().host;
            let mut parts = vec![format!("Linux {}", host.kernel), host.architecture.clone()];
            parts.extend(host.cgroup_version.map(|version| format!("cgroup v{version}")));
            parts.extend(host.engine.clone());
            parts.join(", ")
        });
        match &Vec::from_iter(BTreeSet::from_iter(hosts))[..] {
            [only] => only.clone(),
            several => counted(several, "kinds of host"),
        }
    }
}

/// One node, with what each proof that applies came to there.
fn node_json(attestation: &Attestation) -> serde_json::Value {
    let run = attestation.statement().run();
    let proofs = run.proofs.iter().filter(|proof| proof.outcome != Outcome::NotApplicable).map(
        |it| json!({"id": it.id, "outcome": it.outcome, "findings": it.findings, "doubts": it.doubts}),
    );
    json!({
        "name": run.node(),
        "result": run.result(),
        "statement_digest": attestation.digest(),
        "image": run.target.image,
        "proofs": Vec::from_iter(proofs),
    })
}
