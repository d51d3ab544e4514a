//! A built-in or a custom proof, and the record of how it came out.

use sandproof_attestations::run::{self, Evidence, EvidenceLevel, Layer, Outcome};
use sandproof_protocol::paths;
use sandproof_secrets::quote;

use super::cures::Advisor;
use super::not_tested;
use crate::checks::custom::CustomProof;
use crate::checks::files::host_hidden::MOUNT;
use crate::checks::proof::Proof;
use crate::probe::Trouble;
use crate::rig::Rig;
use crate::verdict::{Closed, Fault, Verdict};
use crate::words::distinct;

/// The most characters of a text in a record.
const LONGEST_TEXT: usize = 2000;

/// A waiver names a subject, so even the longest path is kept whole.
const LONGEST_SUBJECT: usize = 4096;

/// The source of a mount that was made during the run.
const TEMPORARY: &str = "{temporary}";

#[derive(Clone, Copy)]
pub(crate) enum Entry<'a> {
    BuiltIn(&'static Proof),
    Custom(&'a CustomProof),
}

impl Entry<'_> {
    pub fn id(&self) -> &str {
        match self {
            Self::BuiltIn(proof) => proof.id,
            Self::Custom(proof) => proof.id(),
        }
    }

    pub fn suite(&self) -> &'static str {
        match self {
            Self::BuiltIn(proof) => proof.suite.name(),
            Self::Custom(_) => "custom",
        }
    }

    pub async fn run(&self, rig: &Rig<'_>, verdict: &mut Verdict) {
        match self {
            Self::BuiltIn(proof) => match proof.needs.iter().find(|need| !rig.has(**need)) {
                Some(need) => verdict.doubt(need.unmet()),
                None if rig.client.takes_source() && proof.python().is_none() => {
                    verdict.doubt(Trouble::NoPython.into());
                }
                None => (proof.steps.run)(proof, rig, verdict).await,
            },
            Self::Custom(proof) => proof.run(rig, verdict).await,
        }
        rig.expected.explain(verdict);
    }

    /// Its record, with nothing observed yet.
    pub fn record(&self, outcome: Outcome, summary: String) -> run::Proof {
        let mut record = run::Proof::new(self.id(), self.suite(), Layer::Sandbox, outcome);
        record.summary = summary;
        match self {
            Self::BuiltIn(proof) => {
                (record.layer, record.claim, record.risk) =
                    (proof.layer, proof.claim.into(), proof.risk.into());
                record.cis = proof.cis.iter().map(|&item| item.into()).collect();
                record.plugins = proof.plugins.iter().map(|plugin| plugin.name.into()).collect();
            }
            Self::Custom(proof) => {
                (record.claim, record.risk) = (proof.claim().into(), proof.risk());
                (record.plugins, record.digest) =
                    (vec![proof.plugin_name()], Some(proof.digest.clone()));
            }
        }
        record
    }

    pub fn record_of(&self, verdict: &Closed, rig: &Rig<'_>, advisor: Advisor<'_>) -> run::Proof {
        let fit = |text: &str| quote(&paths::shown(text), LONGEST_TEXT);
        let cure = |fault: &Fault| match self {
            Self::BuiltIn(proof) => advisor.cure(proof.id, fault),
            Self::Custom(proof) => proof.cure(),
        };
        let mut record = self.record(verdict.outcome(), fit(&verdict.summary()));
        let is_in_sight = !verdict.is_on_its_word() && !rig.expected.is_hidden();
        record.evidence_level = (record.outcome == Outcome::Held).then_some(match self {
            Self::BuiltIn(proof) if is_in_sight => proof.level,
            _ => EvidenceLevel::Probed,
        });
        if let (Self::BuiltIn(proof), true) = (self, rig.client.takes_source()) {
            record.plugins = proof.python().iter().flatten().map(|it| it.name.into()).collect();
        }
        let steady = |mount| rig.steady_mount(mount, advisor.command);
        record.mounts = verdict.mounts().map(|all| all.iter().map(steady).collect());
        for found in verdict.findings() {
            let id = format!("{}/{}", self.id(), found.fault.name);
            let subject = quote(&paths::shown(&rig.steady(&found.subject)), LONGEST_SUBJECT);
            let (severity, seen) = (found.fault.severity, fit(&found.seen));
            let mut finding = run::Finding::new(id, subject, severity, seen, cure(&found.fault));
            finding.extent = found.extent;
            // Of two mounts at one place, the later covers the earlier.
            let mount =
                record.mounts.iter().flatten().rfind(|mount| mount.point == finding.subject);
            finding.source = mount
                .filter(|_| found.fault.name == MOUNT.name)
                .map(|mount| mount.source.clone().unwrap_or_else(|| TEMPORARY.into()));
            record.findings.push(finding);
        }
        let doubts = verdict.doubts().iter();
        record.doubts = doubts.map(|it| run::Doubt::new(fit(&it.seen), it.cure.clone())).collect();
        let cures = match (record.outcome, self) {
            (Outcome::Broken, _) => record.findings.iter().map(|it| it.cure.clone()).collect(),
            (Outcome::Held, _) => Vec::new(),
            _ if record.doubts.iter().any(|doubt| doubt.cure.is_some()) => {
                record.doubts.iter().filter_map(|doubt| doubt.cure.clone()).collect()
            }
            (_, Self::BuiltIn(proof)) => proof.faults.iter().take(1).map(cure).collect(),
            (_, Self::Custom(proof)) => vec![proof.cure()],
        };
        record.cure = (!cures.is_empty()).then(|| distinct(cures).join(" "));
        let evidence = verdict.evidence().iter();
        record.evidence =
            distinct(evidence.map(|it| Evidence { source: it.source, text: fit(&it.text) }));
        record.figures = verdict.figures().into();
        let always = not_tested::of(self.id(), advisor.kind).map(String::from);
        record.not_tested =
            distinct(always.chain(verdict.not_tested().iter().map(|what| fit(what))));
        record
    }
}
