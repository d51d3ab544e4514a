//! A whole run, and the features that it uses.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calibration::{Attested, Calibration, TrialOutcome};
use super::plain::{Outcome, TestResult};
use super::pod::Fleet;
use super::proof::Proof;
use super::tables::{TABLES, VERSION};
use super::target::{Host, Target, TargetKind};
use super::terms::{Excuse, Terms};
use super::writable::Writable;

/// A name in the `features` of format 2, and whether a run uses it.
type Feature = (&'static str, fn(&Run) -> bool);

/// All that would mislead a reader of format 1.
pub(crate) const FEATURES: &[Feature] = &[
    ("profile", |run| !run.terms.has_first_profile()),
    ("withdrawn-limit", |run| run.terms.limits.withdrawn().next().is_some()),
    ("writable-table", |run| !run.terms.allow.writable.iter().all(Writable::is_plain)),
    ("protect", |run| !run.terms.protect.is_empty()),
    ("network", |run| run.terms.network.is_some()),
    ("outside", |run| run.terms.network.as_ref().is_some_and(|it| it.has_outside_terms())),
    ("collect-command", |run| run.target.collect_command.is_some()),
    ("typed-line", |run| run.target.as_typed),
    ("posted-source", |run| run.target.kind.takes_source() || run.target.api.is_some()),
    ("kubernetes", |run| run.target.kind == TargetKind::Kubernetes || run.target.pod.is_some()),
    ("long-lived", |run| {
        run.target.kind.is_long_lived()
            || run.target.exec_command.is_some()
            || run.target.put_command.is_some()
    }),
    ("agent", |run| run.target.kind == TargetKind::Agent || run.target.agent.is_some()),
    ("fleet", |run| run.fleet.is_some()),
];

/// One run of the catalogue against one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The release of sandproof that ran.
    pub tool_version: String,
    /// Which set of proofs a complete run holds.
    pub catalogue_version: u32,
    /// When the run began.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When the last proof ended.
    #[schemars(with = "String")]
    pub finished_at: Timestamp,
    /// The random value that names this run.
    pub nonce: String,
    /// What was tested.
    pub target: Target,
    /// All the nodes on which it was tested, of which this run has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Fleet>,
    /// What the target promised.
    #[serde(flatten)]
    pub terms: Terms,
    /// Where the harness ran.
    pub host: Host,
    /// The protection that was switched off on purpose, if any.
    pub weakening: Option<String>,
    /// Whether each proof was shown able to fail.
    #[serde(default, serialize_with = "Attested::write", deserialize_with = "Attested::read")]
    #[schemars(with = "Option<Attested>")]
    pub calibration: Option<Calibration>,
    /// The source of each plugin that its proofs use, by file name.
    pub plugins: BTreeMap<String, String>,
    /// Every entry of the catalogue, then the user's own proofs.
    pub proofs: Vec<Proof>,
}

impl Run {
    /// A run by this release that has just begun.
    pub fn new(
        started_at: Timestamp,
        nonce: impl Into<String>,
        target: Target,
        terms: Terms,
        host: Host,
    ) -> Self {
        Self {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            catalogue_version: VERSION,
            started_at,
            finished_at: started_at,
            nonce: nonce.into(),
            target,
            fleet: None,
            terms,
            host,
            weakening: None,
            calibration: None,
            plugins: BTreeMap::new(),
            proofs: Vec::new(),
        }
    }

    /// The catalogue's version, and each proof's id with the digest of a custom one.
    pub(crate) fn catalogue(&self) -> (u32, Vec<(&String, &Option<String>)>) {
        let proofs = self.proofs.iter().map(|proof| (&proof.id, &proof.digest));
        (self.catalogue_version, proofs.collect())
    }

    pub(crate) fn features(&self) -> Vec<&'static str> {
        FEATURES.iter().filter(|(_, is_used)| is_used(self)).map(|(name, _)| *name).collect()
    }

    /// Why a proof need not have run, by the catalogue of its time.
    pub fn excuse(&self, id: &str) -> Option<Excuse> {
        self.terms.excuse_in(self.catalogue_version, id, &self.target)
    }

    pub(crate) fn promises(&self, id: &str) -> bool {
        self.terms.promises_in(self.catalogue_version, id, &self.target)
    }

    /// The paths that it had to keep unreadable, unwritable and hidden, each list with its name.
    pub(crate) fn protected(&self) -> [(&'static str, Vec<String>); 3] {
        let [unreadable, unwritable] = self.terms.protected_in(self.catalogue_version);
        [
            ("unreadable", unreadable),
            ("unwritable", unwritable),
            ("hidden", self.terms.protect.hidden.clone()),
        ]
    }

    /// One plain line on what a pass of it leaves out.
    pub fn not_tested(&self) -> String {
        let profile = TABLES.profiles.get(&self.terms.profile);
        let left_out =
            profile.map_or("all that its profile does not promise", |profile| &profile.leaves_out);
        let left_out = if self.target.agent.is_some() {
            "limits on memory, tasks and disk, the system-call filter, and the agent's web tools, hooks and MCP servers"
        } else {
            left_out
        };
        let is_our_image =
            self.target.command.as_ref().is_some_and(|line| line.contains("{image}"));
        let image = if is_our_image {
            " Your own image was not searched: `{image}` is sandproof's."
        } else {
            ""
        };
        format!("Not tested: {left_out}.{image}")
    }

    /// The verdict that the outcomes amount to.
    pub fn result(&self) -> TestResult {
        if self.proofs.iter().any(|proof| proof.outcome.is_failure()) {
            TestResult::Failed
        } else if self.count(Outcome::Skipped) > 0 {
            TestResult::Warned
        } else {
            TestResult::Passed
        }
    }

    /// The word that people are shown. It tells more apart than [`Self::result`], which in-toto fixes.
    pub fn conclusion(&self) -> &'static str {
        let trials = |outcome| self.calibration.as_ref().map_or(0, |all| all.count(outcome));
        if self.count(Outcome::Broken) + trials(TrialOutcome::Missed) > 0 {
            "FAILED"
        } else if self.count(Outcome::Inconclusive) + trials(TrialOutcome::Inconclusive) > 0
            || self.count(Outcome::Held) == 0
        {
            "INCONCLUSIVE"
        } else if self.result() == TestResult::Warned {
            "WARNED"
        } else {
            "PASSED"
        }
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        Duration::try_from(self.finished_at.duration_since(self.started_at)).unwrap_or_default()
    }

    /// The node on which its pod ran, if it tested one.
    pub fn node(&self) -> Option<&str> {
        self.target.pod.as_ref()?.node.as_deref()
    }

    pub(crate) fn node_or_none(&self) -> &str {
        self.node().unwrap_or("(no node)")
    }

    /// Its agent, the files that it names, or where and how its pod was tested, each fact with a label.
    pub fn describe_setting(&self) -> Vec<(&'static str, String)> {
        let Some(pod) = &self.target.pod else {
            let files = self.target.files.iter().flatten();
            let files = files.map(|(path, file)| ("File", format!("{path} {file}")));
            let agent = self.target.agent.iter().flat_map(|agent| agent.describe());
            return agent.chain(files).collect();
        };
        let mut facts =
            vec![("Namespace", pod.namespace.clone()), ("Container", pod.container.clone())];
        facts.extend(pod.node.clone().map(|node| ("Node", node)));
        facts.extend(self.fleet.iter().map(|Fleet { nodes, selector, .. }| {
            ("Fleet", format!("{} chosen by --nodes {selector}", nodes.len()))
        }));
        let witness = pod.witness_namespace.as_ref().map(|it| format!("in the namespace {it}"));
        facts.push(("Witness", witness.unwrap_or_else(|| "none".into())));
        let guest = pod.guest_image.clone();
        facts.push(("Guest", guest.unwrap_or_else(|| "streamed in through exec".into())));
        facts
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
        let shown = [Held, Broken, Inconclusive, NotApplicable, Skipped]
            .into_iter()
            .filter(|outcome| *outcome == Held || self.count(*outcome) > 0);
        Vec::from_iter(shown.map(|outcome| format!("{} {outcome}", self.count(outcome)))).join(", ")
    }
}
