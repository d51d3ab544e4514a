//! Whether the proofs were shown able to fail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plain::display_as_serialized;
use super::target::TargetKind;

/// The proofs, run against sandboxes with one protection off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Calibration {
    /// The reference runtime that was weakened.
    pub runtime: TargetKind,
    /// One trial for each weakening.
    pub weakenings: Vec<Trial>,
}

impl Calibration {
    /// The trials that were made on a runtime.
    pub fn new(runtime: TargetKind, trials: Vec<Trial>) -> Self {
        Self { runtime, weakenings: trials }
    }

    /// How many weakenings came out this way.
    pub fn count(&self, outcome: TrialOutcome) -> usize {
        self.weakenings.iter().filter(|trial| trial.outcome == outcome).count()
    }

    /// The outcomes, counted: `32 caught, 0 missed, 1 unsupported`, then any inconclusive ones.
    pub fn tally(&self) -> String {
        use TrialOutcome::{Caught, Inconclusive, Missed, Unsupported};
        let shown = [Caught, Missed, Unsupported, Inconclusive]
            .into_iter()
            .filter(|outcome| *outcome != Inconclusive || self.count(*outcome) > 0);
        let parts = shown.map(|outcome| format!("{} {outcome}", self.count(outcome)));
        parts.collect::<Vec<_>>().join(", ")
    }
}

/// Whether a weakening was noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    /// Each of its proofs held without it and broke with it.
    Caught,
    /// One of its proofs did not.
    Missed,
    /// The runtime cannot express it.
    Unsupported,
    /// It could not be measured, as after a timeout. Neither caught nor missed.
    Inconclusive,
}

display_as_serialized!(TrialOutcome);

/// One weakening and what it broke.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// The weakening.
    pub name: String,
    /// Whether it was noticed.
    pub outcome: TrialOutcome,
    /// The proofs that must notice it.
    pub expected: Vec<String>,
    /// The proofs that came out broken.
    pub broke: Vec<String>,
    /// What was seen, or why it is unsupported.
    pub detail: String,
}

impl Trial {
    /// A trial from its parts.
    pub fn new(
        name: impl Into<String>,
        outcome: TrialOutcome,
        expected: Vec<String>,
        broke: Vec<String>,
        detail: impl Into<String>,
    ) -> Self {
        Self { name: name.into(), outcome, expected, broke, detail: detail.into() }
    }
}

/// The proofs, run against sandboxes with one protection off, as a run records them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Calibration")]
pub(super) struct Attested {
    /// The reference runtime that was weakened.
    runtime: TargetKind,
    /// The trials that were caught, missed or unsupported.
    weakenings: Vec<Trial>,
    /// The inconclusive trials. They stand apart, as format 1 has no such outcome in `weakenings`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inconclusive: Vec<Trial>,
}

impl Attested {
    pub(super) fn write<S: serde::Serializer>(
        calibration: &Option<Calibration>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        let split = |Calibration { runtime, weakenings }: Calibration| {
            let (inconclusive, weakenings) = weakenings
                .into_iter()
                .partition(|trial: &Trial| trial.outcome == TrialOutcome::Inconclusive);
            Self { runtime, weakenings, inconclusive }
        };
        calibration.clone().map(split).serialize(output)
    }

    pub(super) fn read<'de, D: serde::Deserializer<'de>>(
        input: D,
    ) -> Result<Option<Calibration>, D::Error> {
        let merge = |Self { runtime, weakenings, inconclusive }| {
            Calibration::new(runtime, [weakenings, inconclusive].concat())
        };
        Ok(Option::deserialize(input)?.map(merge))
    }
}
