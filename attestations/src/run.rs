//! What follows from a [`Run`]: its verdict, its digests and the names of its parts.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record::{
    Allowances, Calibration, Clock, Layer, Limits, Outcome, Proof, Run, Source, Target, TargetKind,
    TrialOutcome, Unit,
};
use crate::sha256;

/// The result of a whole run, in the words of the in-toto test result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    /// Every proof that applies held.
    Passed,
    /// None failed, but some were skipped.
    Warned,
    /// A proof is broken or inconclusive.
    Failed,
}

impl Outcome {
    /// Whether it is broken or inconclusive.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Broken | Self::Inconclusive)
    }
}

impl Run {
    /// The verdict that the outcomes amount to.
    pub fn result(&self) -> Verdict {
        if self.proofs.iter().any(|proof| proof.outcome.is_failure()) {
            Verdict::Failed
        } else if self.count(Outcome::Skipped) > 0 {
            Verdict::Warned
        } else {
            Verdict::Passed
        }
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        Duration::try_from(self.finished_at.duration_since(self.started_at)).unwrap_or_default()
    }

    /// The proof with this id.
    pub fn proof(&self, id: &str) -> Option<&Proof> {
        self.proofs.iter().find(|proof| proof.id == id)
    }

    /// How many proofs came out this way.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.proofs.iter().filter(|proof| proof.outcome == outcome).count()
    }

    /// The outcomes that occur, counted: `27 held, 2 broken`.
    pub fn tally(&self) -> String {
        use Outcome::{Broken, Held, Inconclusive, NotApplicable, Skipped};
        let others = [Broken, Inconclusive, NotApplicable, Skipped]
            .into_iter()
            .filter(|outcome| self.count(*outcome) > 0);
        let counted = [Held].into_iter().chain(others);
        let parts: Vec<_> =
            counted.map(|outcome| format!("{} {outcome}", self.count(outcome))).collect();
        parts.join(", ")
    }
}

impl Target {
    /// A target as the user named it. Its image is not known yet.
    pub fn new(
        kind: TargetKind,
        command: Option<String>,
        stop_command: Option<String>,
        url: Option<String>,
    ) -> Self {
        let digest = sha256(json!([kind, command, stop_command, url]).to_string().as_bytes());
        let clock = if kind == TargetKind::Command { Clock::Harness } else { Clock::Executor };
        Self { kind, command, stop_command, url, digest, image: None, clock }
    }

    /// What was tested, in a few words. May hold text that the user chose.
    pub fn describe(&self) -> String {
        match self.kind {
            TargetKind::Embedded => "the reference executor on the embedded runtime".into(),
            TargetKind::Docker => "the reference executor on Docker".into(),
            TargetKind::Command => format!("the command {}", self.command.as_deref().unwrap_or("")),
            TargetKind::Executor => {
                format!("the executor at {}", self.url.as_deref().unwrap_or(""))
            }
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline_ms: 10_000,
            memory_bytes: 256 << 20,
            cpus: 1.0,
            pids: 64,
            scratch_bytes: 8 << 20,
            output_bytes: 256 << 10,
        }
    }
}

impl Limits {
    /// Each limit with its name in a `[limits]` table.
    pub fn named(&self) -> [(&'static str, f64, Unit); 6] {
        [
            ("deadline", self.deadline_ms as f64, Unit::Milliseconds),
            ("memory", self.memory_bytes as f64, Unit::Bytes),
            ("cpus", self.cpus, Unit::Cpus),
            ("pids", f64::from(self.pids), Unit::Tasks),
            ("scratch", self.scratch_bytes as f64, Unit::Bytes),
            ("output", self.output_bytes as f64, Unit::Bytes),
        ]
    }

    /// Each limit for people to read: `256 MiB memory`, `64 tasks`.
    pub fn describe(&self) -> [String; 6] {
        self.named().map(|(name, value, unit)| match unit {
            Unit::Cpus | Unit::Tasks => unit.show(value),
            Unit::Bytes | Unit::Milliseconds => format!("{} {name}", unit.show(value)),
        })
    }
}

impl Default for Allowances {
    fn default() -> Self {
        Self { env: Vec::new(), mounts: Vec::new(), writable: vec!["/tmp".into()] }
    }
}

impl Allowances {
    /// Each list with its name in an `[allow]` table.
    pub fn named(&self) -> [(&'static str, &[String]); 3] {
        [("env", &self.env), ("mounts", &self.mounts), ("writable", &self.writable)]
    }

    /// The entries that `usual` lacks, under the name of each list that has any.
    pub fn beyond(&self, usual: &Self) -> Vec<(&'static str, Vec<&str>)> {
        let lists = self.named().into_iter().zip(usual.named());
        let extras = lists.map(|((name, listed), (_, usual))| {
            let usual: HashSet<_> = usual.iter().collect();
            let extra = listed.iter().filter(|entry| !usual.contains(entry));
            (name, extra.map(String::as_str).collect::<Vec<_>>())
        });
        extras.filter(|(_, extra)| !extra.is_empty()).collect()
    }
}

impl Calibration {
    /// How many weakenings came out this way.
    pub fn count(&self, outcome: TrialOutcome) -> usize {
        self.weakenings.iter().filter(|trial| trial.outcome == outcome).count()
    }

    /// The outcomes, counted: `32 caught, 0 missed, 1 unsupported`.
    pub fn tally(&self) -> String {
        [TrialOutcome::Caught, TrialOutcome::Missed, TrialOutcome::Unsupported]
            .map(|outcome| format!("{} {outcome}", self.count(outcome)))
            .join(", ")
    }
}

impl Unit {
    /// A figure for people to read: `256 MiB`, `10.01 s`, `64 tasks`, `0.98 CPUs`.
    pub fn show(self, value: f64) -> String {
        let number = |value: f64| ((value * 100.0).round() / 100.0).to_string();
        let plural = |value: f64| if number(value) == "1" { "" } else { "s" };
        match self {
            Self::Bytes => ByteSize::b(value as u64).to_string().replace(".0 ", " "),
            Self::Milliseconds if value < 1000.0 => format!("{} ms", number(value)),
            Self::Milliseconds => format!("{} s", number(value / 1000.0)),
            Self::Tasks => format!("{} task{}", number(value), plural(value)),
            Self::Cpus => format!("{} CPU{}", number(value), plural(value)),
        }
    }
}

/// Displays an enum under its name in JSON, so that the two cannot drift apart.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

display_as_serialized!(Clock, Layer, Outcome, Source, TargetKind, TrialOutcome, Verdict);
