//! What a proof concludes, and the words in which it says so.

use std::fmt::Display;
use std::time::Duration;

use sandproof_attestations::record::{Evidence, Figure, Outcome, Source, Unit};

/// A proof's conclusion. `Err` ends a proof early, so that `?` can leave it inconclusive.
pub(crate) type Judged<T = Finding> = Result<T, Finding>;

#[derive(Clone, Debug)]
pub(crate) struct Finding(Box<Parts>);

#[derive(Clone, Debug)]
pub(crate) struct Parts {
    pub outcome: Outcome,
    pub summary: String,
    pub evidence: Vec<Evidence>,
    pub figures: Vec<Figure>,
    /// Replaces the proof's usual cure.
    pub cure: Option<String>,
    /// Whether a busy machine could explain it, so that another try is worth its time.
    pub transient: bool,
}

impl Finding {
    pub fn new(outcome: Outcome, summary: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            outcome,
            summary: summary.into(),
            evidence: Vec::new(),
            figures: Vec::new(),
            cure: None,
            transient: false,
        }))
    }

    pub fn held(summary: impl Into<String>) -> Self {
        Self::new(Outcome::Held, summary)
    }

    pub fn broken(summary: impl Into<String>) -> Self {
        Self::new(Outcome::Broken, summary)
    }

    pub fn inconclusive(summary: impl Into<String>) -> Self {
        Self::new(Outcome::Inconclusive, summary)
    }

    /// Broken with all of `faults`, or else held.
    pub fn unless(faults: &[String], held: impl Into<String>) -> Self {
        if faults.is_empty() { Self::held(held) } else { Self::broken(faults.join("; ")) }
    }

    /// Inconclusive because the process that would be judged was not seen from outside.
    pub fn unseen() -> Self {
        Self::inconclusive("the workload was not visible from outside")
            .cure(
                "Run sandproof on the sandbox's own kernel, where /proc shows its processes. \
                 A sandbox with a kernel of its own cannot be witnessed.",
            )
            .transient()
    }

    /// Inconclusive because what the plugin saw cannot be compared with this host.
    pub fn elsewhere() -> Self {
        Self::inconclusive("the workload runs on another kernel, so this host is no witness")
            .cure("Run sandproof on the sandbox's own kernel.")
    }

    pub fn transient(mut self) -> Self {
        self.0.transient = true;
        self
    }

    pub fn cure(mut self, cure: impl Into<String>) -> Self {
        self.0.cure = Some(cure.into());
        self
    }

    fn note(mut self, source: Source, text: impl Into<String>) -> Self {
        self.0.evidence.push(Evidence { source, text: text.into() });
        self
    }

    pub fn witnessed(self, text: impl Into<String>) -> Self {
        self.note(Source::Witnessed, text)
    }

    pub fn probed(self, text: impl Into<String>) -> Self {
        self.note(Source::Probed, text)
    }

    pub fn control(self, text: impl Into<String>) -> Self {
        self.note(Source::Control, text)
    }

    pub fn figure(mut self, label: &str, observed: f64, limit: f64, unit: Unit) -> Self {
        self.0.figures.push(Figure { label: label.into(), observed, limit, unit });
        self
    }

    pub fn into_parts(self) -> Parts {
        *self.0
    }
}

impl std::ops::Deref for Finding {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// The first few items, and how many more there are.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 6;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(crate) fn size(bytes: u64) -> String {
    Unit::Bytes.show(bytes as f64)
}

pub(crate) fn seconds(duration: Duration) -> String {
    format!("{:.2} s", duration.as_secs_f64())
}

/// The outcome of a judgement, however it was reached.
#[cfg(test)]
pub(crate) fn outcome(judged: Judged) -> Outcome {
    judged.unwrap_or_else(|early| early).outcome
}
