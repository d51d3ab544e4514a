//! One proof of a run, with its findings and doubts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plain::{Evidence, Figure, Layer, Outcome, display_as_serialized};

/// One proof and its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// Its name in the catalogue, or `custom/NAME`.
    pub id: String,
    /// `core`, `adversarial`, `hardening` or `custom`.
    pub suite: String,
    /// What it tests.
    pub layer: Layer,
    /// What is true when it holds.
    pub claim: String,
    /// What goes wrong when it does not.
    pub risk: String,
    /// Matching items of the CIS Docker Benchmark 1.6.0.
    pub cis: Vec<String>,
    /// Its keys in the run's `plugins`.
    pub plugins: Vec<String>,
    /// For a custom proof, the `sha256:` digest of its plugin and manifest.
    pub digest: Option<String>,
    /// How it came out.
    pub outcome: Outcome,
    /// If it held, what that rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence_level: Option<EvidenceLevel>,
    /// One line, with the observed figure.
    pub summary: String,
    /// What to change, unless it held.
    pub cure: Option<String>,
    /// Each fault that was seen. Any one makes it broken.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// What it could not see. With any one it is not held.
    #[serde(default)]
    pub doubts: Vec<Doubt>,
    /// What its outcome does not speak of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_tested: Vec<String>,
    /// What was observed.
    pub evidence: Vec<Evidence>,
    /// Measurements that have a limit.
    pub figures: Vec<Figure>,
    /// Each mount of the host that it saw inside, allowed or not. Absent if it does not look at mounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounts: Option<Vec<HostMount>>,
    /// When it began, from the start of the run.
    pub started_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
}

impl Proof {
    /// A proof with no text, finding or evidence yet.
    pub fn new(
        id: impl Into<String>,
        suite: impl Into<String>,
        layer: Layer,
        outcome: Outcome,
    ) -> Self {
        Self {
            id: id.into(),
            suite: suite.into(),
            layer,
            claim: String::new(),
            risk: String::new(),
            cis: Vec::new(),
            plugins: Vec::new(),
            digest: None,
            outcome,
            evidence_level: None,
            summary: String::new(),
            cure: None,
            findings: Vec::new(),
            doubts: Vec::new(),
            not_tested: Vec::new(),
            evidence: Vec::new(),
            figures: Vec::new(),
            mounts: None,
            started_ms: 0,
            duration_ms: 0,
        }
    }

    /// Whether it was tried, however that came out.
    pub fn has_run(&self) -> bool {
        !matches!(self.outcome, Outcome::Skipped | Outcome::NotApplicable)
    }
}

/// What a held proof rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceLevel {
    /// What settles the claim was seen from outside the sandbox.
    Witnessed,
    /// It was seen only by our probe inside.
    Probed,
}

display_as_serialized!(EvidenceLevel);

/// What stands between a mount's place and its source.
const FROM: &str = " from ";

/// One fault, in one place. Its `id` and `subject` are the same from run to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The proof's id, a slash and the kind of fault: `host-hidden/mount`.
    pub id: String,
    /// Where the fault is, such as a path or a system call.
    pub subject: String,
    /// How bad it is.
    pub severity: Severity,
    /// What was observed. May hold text that a plugin chose.
    pub seen: String,
    /// What to change.
    pub cure: String,
    /// If the fault is a limit that is too high or missing, how far that lets the workload go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<Extent>,
    /// If the fault is a mount, where that comes from: `{temporary}` if it was made during the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// How far a limit lets a workload go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    /// There is no limit.
    Unlimited,
    /// So many bytes, tasks, files or thousandths of a core.
    #[serde(untagged)]
    UpTo(u64),
}

/// Something of the host that is mounted in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostMount {
    /// Where it is inside.
    pub point: String,
    /// Its path on the host, from `.` or `~` if it lies there. Absent if it was made during the run.
    pub source: Option<String>,
    /// Whether the mount takes writes.
    pub writable: bool,
    /// Whether the source was seen to hold nothing.
    pub empty: bool,
}

impl HostMount {
    /// A mount from its parts.
    pub fn new(point: String, source: Option<String>, writable: bool, empty: bool) -> Self {
        Self { point, source, writable, empty }
    }
}

impl Finding {
    /// A finding from its parts.
    pub fn new(
        id: impl Into<String>,
        subject: impl Into<String>,
        severity: Severity,
        seen: impl Into<String>,
        cure: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            subject: subject.into(),
            severity,
            seen: seen.into(),
            cure: cure.into(),
            extent: None,
            source: None,
        }
    }

    /// The subject to write in its waiver. That of a mount has the source too: `/data from ./models`.
    pub fn waiver_subject(&self) -> String {
        match &self.source {
            Some(source) => format!("{}{FROM}{source}", self.subject),
            None => self.subject.clone(),
        }
    }

    /// Whether a waiver's subject names it. A mount's place alone names it whatever its source is.
    pub fn has_subject(&self, written: &str) -> bool {
        // A place may be spelled like another's place and source.
        let is_plain = self.source.is_none() || !self.subject.contains(FROM);
        written == self.waiver_subject() || (is_plain && written == self.subject)
    }
}

/// How bad a finding is. Sorting puts the worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// The workload can get out, or reach a secret.
    Critical,
    /// A protection is missing.
    High,
    /// A protection is weaker than promised.
    Medium,
    /// It helps an attacker only a little.
    Low,
}

display_as_serialized!(Severity);

/// Something that a proof could not see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    /// What was out of sight, and why. May hold text that a plugin chose.
    pub seen: String,
    /// What would settle it, where that is known.
    pub cure: Option<String>,
}

impl Doubt {
    /// A doubt from its parts.
    pub fn new(seen: impl Into<String>, cure: Option<String>) -> Self {
        Self { seen: seen.into(), cure }
    }
}
