//! The small types of a run.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of a whole run, in the words of the in-toto test result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum TestResult {
    /// Every proof that applies held.
    Passed,
    /// None failed, but some were skipped.
    Warned,
    /// A proof is broken or inconclusive.
    Failed,
}

/// How a proof came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The protection was seen to work.
    Held,
    /// The protection was seen to fail.
    Broken,
    /// It could not be measured. Never a pass.
    Inconclusive,
    /// It is not promised, or this kind of target has no such layer. Never counted as held.
    NotApplicable,
    /// The proof was not selected.
    Skipped,
}

/// What a proof tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    /// The sandbox itself.
    Sandbox,
    /// The executor round the sandbox.
    Executor,
}

/// Who stops a workload at its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// The executor under test has its own timer.
    Executor,
    /// The harness kept time, so the run shows only that stopping works.
    Harness,
}

/// Where an observation was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The harness saw it from outside.
    Witnessed,
    /// Our plugin saw it inside, and echoed this run's nonce.
    Probed,
    /// It shows that the probe ran and could have seen the fault.
    Control,
}

/// One observation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Where it was made.
    pub source: Source,
    /// What was seen. May hold text that a plugin chose.
    pub text: String,
}

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Bytes.
    Bytes,
    /// Milliseconds.
    Milliseconds,
    /// Processes and threads.
    Tasks,
    /// CPU cores.
    Cpus,
}

/// A measurement beside its limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    /// What was measured.
    pub label: String,
    /// The measurement.
    pub observed: f64,
    /// The most that it may be.
    pub limit: f64,
    /// The unit of both.
    pub unit: Unit,
}

impl Outcome {
    /// Whether it is broken or inconclusive.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Broken | Self::Inconclusive)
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

    /// A figure with no rounding, for two that [`Self::show`] would give alike.
    pub(crate) fn show_exactly(self, value: f64) -> String {
        match self {
            Self::Bytes => format!("{value} bytes"),
            Self::Milliseconds => format!("{value} ms"),
            Self::Tasks | Self::Cpus => value.to_string(),
        }
    }
}

/// Displays an enum under its name in JSON, so that the two cannot drift apart.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}
pub(crate) use display_as_serialized;

display_as_serialized!(Clock, Layer, Outcome, Source, TestResult);
