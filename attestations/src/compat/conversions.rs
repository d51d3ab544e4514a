//! `From` each way between the types of `record` and those of `run`.

use super::record;
use crate::allow::AllowTable;
use crate::run;

fn each<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

/// Converts a struct whose fields all convert.
macro_rules! both_ways {
    ($name:ident { $($field:ident),* }) => {
        impl From<record::$name> for run::$name {
            fn from(it: record::$name) -> Self {
                Self { $($field: it.$field.into()),* }
            }
        }

        impl From<run::$name> for record::$name {
            fn from(it: run::$name) -> Self {
                Self { $($field: it.$field.into()),* }
            }
        }
    };
}

both_ways!(Host { kernel, architecture, cgroup_version, engine });
both_ways!(Trial { name, outcome, expected, broke, detail });

impl From<record::Target> for run::Target {
    fn from(it: record::Target) -> Self {
        let record::Target { kind, command, stop_command, url, digest, image, clock } = it;
        let (kind, collect_command, api) = (kind.into(), None, None);
        Self {
            kind,
            command,
            stop_command,
            url,
            collect_command,
            api,
            pod: None,
            digest,
            image,
            clock,
        }
    }
}

impl From<run::Target> for record::Target {
    fn from(it: run::Target) -> Self {
        let run::Target { kind, command, stop_command, url, digest, image, clock, .. } = it;
        Self { kind: kind.into(), command, stop_command, url, digest, image, clock }
    }
}

impl From<record::TargetKind> for run::TargetKind {
    fn from(kind: record::TargetKind) -> Self {
        match kind {
            record::TargetKind::Embedded => Self::Embedded,
            record::TargetKind::Docker => Self::Docker,
            record::TargetKind::Command => Self::Command,
            record::TargetKind::Executor => Self::Executor,
        }
    }
}

impl From<run::TargetKind> for record::TargetKind {
    fn from(kind: run::TargetKind) -> Self {
        match kind {
            run::TargetKind::Embedded => Self::Embedded,
            run::TargetKind::Docker => Self::Docker,
            run::TargetKind::Command | run::TargetKind::RunCmd => Self::Command,
            run::TargetKind::Executor | run::TargetKind::Service | run::TargetKind::Kubernetes => {
                Self::Executor
            }
        }
    }
}

impl From<record::TrialOutcome> for run::TrialOutcome {
    fn from(outcome: record::TrialOutcome) -> Self {
        match outcome {
            record::TrialOutcome::Caught => Self::Caught,
            record::TrialOutcome::Missed => Self::Missed,
            record::TrialOutcome::Unsupported => Self::Unsupported,
        }
    }
}

/// An inconclusive trial becomes an unsupported one, the only other that shows nothing.
impl From<run::TrialOutcome> for record::TrialOutcome {
    fn from(outcome: run::TrialOutcome) -> Self {
        match outcome {
            run::TrialOutcome::Caught => Self::Caught,
            run::TrialOutcome::Missed => Self::Missed,
            run::TrialOutcome::Unsupported | run::TrialOutcome::Inconclusive => Self::Unsupported,
        }
    }
}

impl From<record::Calibration> for run::Calibration {
    fn from(it: record::Calibration) -> Self {
        Self::new(it.runtime.into(), each(it.weakenings))
    }
}

impl From<run::Calibration> for record::Calibration {
    fn from(it: run::Calibration) -> Self {
        Self { runtime: it.runtime.into(), weakenings: each(it.weakenings) }
    }
}

impl run::Limits {
    /// These limits, with the default in place of each that was withdrawn.
    pub fn or_usual(&self) -> record::Limits {
        let usual = Self::default();
        record::Limits {
            deadline_ms: self.deadline_ms,
            memory_bytes: self.memory_bytes.or(usual.memory_bytes).unwrap_or_default(),
            cpus: self.cpus.or(usual.cpus).unwrap_or_default(),
            pids: self.pids.or(usual.pids).unwrap_or_default(),
            scratch_bytes: self.scratch_bytes.or(usual.scratch_bytes).unwrap_or_default(),
            output_bytes: self.output_bytes.or(usual.output_bytes).unwrap_or_default(),
        }
    }
}

impl From<record::Limits> for run::Limits {
    fn from(it: record::Limits) -> Self {
        Self {
            deadline_ms: it.deadline_ms,
            memory_bytes: Some(it.memory_bytes),
            cpus: Some(it.cpus),
            pids: Some(it.pids),
            scratch_bytes: Some(it.scratch_bytes),
            output_bytes: Some(it.output_bytes),
            open_files: None,
            monitor_pids: None,
        }
    }
}

/// As [`run::Limits::or_usual`].
impl From<run::Limits> for record::Limits {
    fn from(it: run::Limits) -> Self {
        it.or_usual()
    }
}

impl From<record::Allowances> for run::Allowances {
    fn from(it: record::Allowances) -> Self {
        let writable = it.writable.into_iter().map(run::Writable::new).collect();
        Self { env: it.env, mounts: it.mounts, writable }
    }
}

impl From<run::Allowances> for record::Allowances {
    fn from(it: run::Allowances) -> Self {
        let writable = it.writable.into_iter().map(|entry| entry.path).collect();
        Self { env: it.env, mounts: it.mounts, writable }
    }
}

impl From<AllowTable> for record::Allowances {
    fn from(table: AllowTable) -> Self {
        run::Allowances::from(table).into()
    }
}

impl From<record::Proof> for run::Proof {
    fn from(it: record::Proof) -> Self {
        Self {
            claim: it.claim,
            risk: it.risk,
            cis: it.cis,
            plugins: it.plugins,
            digest: it.digest,
            summary: it.summary,
            cure: it.cure,
            evidence: it.evidence,
            figures: it.figures,
            started_ms: it.started_ms,
            duration_ms: it.duration_ms,
            ..Self::new(it.id, it.suite, it.layer, it.outcome)
        }
    }
}

impl From<run::Proof> for record::Proof {
    fn from(it: run::Proof) -> Self {
        Self {
            id: it.id,
            suite: it.suite,
            layer: it.layer,
            claim: it.claim,
            risk: it.risk,
            cis: it.cis,
            plugins: it.plugins,
            digest: it.digest,
            outcome: it.outcome,
            summary: it.summary,
            cure: it.cure,
            evidence: it.evidence,
            figures: it.figures,
            started_ms: it.started_ms,
            duration_ms: it.duration_ms,
        }
    }
}

/// The run has the profile `container`.
impl From<record::Run> for run::Run {
    fn from(it: record::Run) -> Self {
        Self {
            fleet: None,
            terms: run::Terms {
                limits: it.limits.into(),
                allow: it.allow.into(),
                ..Default::default()
            },
            tool_version: it.tool_version,
            catalogue_version: it.catalogue_version,
            started_at: it.started_at,
            finished_at: it.finished_at,
            nonce: it.nonce,
            weakening: it.weakening,
            plugins: it.plugins,
            target: it.target.into(),
            host: it.host.into(),
            calibration: it.calibration.map(Into::into),
            proofs: each(it.proofs),
        }
    }
}

impl From<run::Run> for record::Run {
    fn from(it: run::Run) -> Self {
        Self {
            format: it.format(),
            limits: it.terms.limits.into(),
            allow: it.terms.allow.into(),
            tool_version: it.tool_version,
            catalogue_version: it.catalogue_version,
            started_at: it.started_at,
            finished_at: it.finished_at,
            nonce: it.nonce,
            weakening: it.weakening,
            plugins: it.plugins,
            target: it.target.into(),
            host: it.host.into(),
            calibration: it.calibration.map(Into::into),
            proofs: each(it.proofs),
        }
    }
}
