//! What a run promises, and so which proofs it is excused.

use std::collections::HashSet;
use std::path::Path;
use std::ptr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allowances::Allowances;
use super::limits::Limits;
use super::network::{Network, Whereabouts};
use super::protect::Protect;
use super::tables::{Entry, Switch, TABLES, VERSION};
use super::target::{Target, TargetKind};
use crate::text::{closest, excerpt};

const POD_PROFILES: [&str; 2] = ["pod", "own-kernel"];

/// What a sandbox promises, and is judged against.
// Format 2 digests this as it is written, so a new field must be left out while it is at its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// The named set of proofs that it promises.
    #[serde(default = "first_profile")]
    pub profile: String,
    /// The proofs that it promises beyond its profile.
    #[serde(default)]
    pub promise: Vec<String>,
    /// The limits that the target was judged against.
    pub limits: Limits,
    /// What the target was allowed beyond the usual.
    pub allow: Allowances,
    /// How its protected paths differ from those of its profile.
    #[serde(default, skip_serializing_if = "Protect::is_empty")]
    pub protect: Protect,
    /// The network that it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
}

/// Why a proof is `not-applicable`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excuse {
    /// The reason, for people to read.
    pub why: String,
    /// Whether the kind of target has nothing to test. If not, the proof is only not promised, and
    /// can be run all the same.
    pub is_firm: bool,
}

/// Terms that name what there is not, or that contradict themselves.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TermsError(String);

/// That of a stored run which names none.
fn first_profile() -> String {
    "container".into()
}

impl Default for Terms {
    fn default() -> Self {
        Self::of_profile("hardened")
    }
}

impl Terms {
    /// A profile with its default limits and allowances.
    pub fn of_profile(name: impl Into<String>) -> Self {
        let (profile, mut allow) = (name.into(), Allowances::default());
        if let Some(writable) = TABLES.lineage(&profile).find_map(|it| it.writable.clone()) {
            allow.writable = writable;
        }
        let (promise, limits, protect) = Default::default();
        Self { profile, promise, limits, allow, protect, network: None }
    }

    /// What the workload must not open: the profile's paths and `protect`'s, less its `except`.
    /// `~` and `{workdir}` are not expanded.
    pub fn unreadable(&self) -> Vec<String> {
        self.protected_in(VERSION)[0].clone()
    }

    /// What the workload must not change, as [`Self::unreadable`]. `$PATH` is each folder on it.
    pub fn unwritable(&self) -> Vec<String> {
        self.protected_in(VERSION)[1].clone()
    }

    /// What the host runs unasked, as [`Self::unreadable`]. The list is that of `agent` under any profile.
    pub fn autorun(&self) -> Vec<String> {
        self.in_force(TABLES.lineage_in("agent", VERSION).flat_map(|profile| &profile.autorun))
    }

    /// The paths that are unreadable and unwritable in a run of this catalogue version.
    pub(crate) fn protected_in(&self, version: u32) -> [Vec<String>; 2] {
        let profiles = || TABLES.lineage_in(&self.profile, version);
        let Protect { unreadable, unwritable, .. } = &self.protect;
        [
            self.in_force(profiles().flat_map(|profile| &profile.unreadable).chain(unreadable)),
            self.in_force(profiles().flat_map(|profile| &profile.unwritable).chain(unwritable)),
        ]
    }

    fn in_force<'a>(&'a self, paths: impl Iterator<Item = &'a String>) -> Vec<String> {
        let mut seen: HashSet<_> = self.protect.except.iter().collect();
        paths.filter(|path| seen.insert(path)).cloned().collect()
    }

    /// The allowances that ask more than those of `usual`, under the name of each list that has any.
    pub fn allowed_beyond(&self, usual: &Self) -> Vec<(&'static str, Vec<String>)> {
        self.allow.beyond(&self.limits, &usual.allow, &usual.limits)
    }

    /// As [`Self::check`], and refuses the promise of a proof that needs a setting which is absent,
    /// and a target under a profile that is not for its kind.
    pub fn check_for(&self, target: &Target) -> Result<(), TermsError> {
        self.check()?;
        self.check_pod(target).and_then(|()| self.check_long_lived(target)).map_err(TermsError)?;
        self.check_outside(target).map_err(TermsError)?;
        for entry in self.promise.iter().filter_map(|id| TABLES.proof(id)) {
            if let Some(absent) = self.absent_switch(entry, target, VERSION) {
                let id = &entry.id;
                return Err(TermsError(format!(
                    "`{id}` is in `promise`, but {absent}; set it, or drop the promise"
                )));
            }
        }
        Ok(())
    }

    /// A pod is excused proofs that other profiles promise, so it must not pass under their names.
    fn check_pod(&self, target: &Target) -> Result<(), String> {
        match (target.kind, &target.pod) {
            (TargetKind::Kubernetes, None) => {
                Err("its target is of the kind `kubernetes`, but records no pod".into())
            }
            (TargetKind::Kubernetes, _) if !POD_PROFILES.contains(&&*self.profile) => Err(format!(
                "a pod cannot be proved under the profile `{}`; use `{}`",
                self.profile,
                POD_PROFILES.join("` or `")
            )),
            (TargetKind::Kubernetes, _) | (_, None) => Ok(()),
            (kind, Some(_)) => {
                Err(format!("its target records a pod, but is of the kind `{kind}`"))
            }
        }
    }

    /// Several proofs mean something else of a long-lived sandbox, so only that profile is for one.
    fn check_long_lived(&self, target: &Target) -> Result<(), String> {
        let profile = excerpt(&self.profile);
        match (target.kind.is_long_lived(), self.profile == "long-lived") {
            (true, false) => Err(format!(
                "--exec-cmd and --here cannot be proved under the profile `{profile}`; use `long-lived`"
            )),
            (false, true) => Err("the profile `long-lived` is for --exec-cmd and --here".into()),
            _ if target.kind == TargetKind::Here && self.network.is_some() => {
                Err("[network] cannot be tested with --here, which has no outside for a canary"
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// Only what sandproof starts itself can be started in a private network, and an agent always is.
    fn check_outside(&self, target: &Target) -> Result<(), String> {
        use TargetKind::{Executor, Existing, Kubernetes, Service};
        let is_private =
            self.network.as_ref().is_some_and(|it| it.whereabouts() == Whereabouts::Private);
        if target.kind == TargetKind::Agent && self.profile != "agent" {
            return Err(format!(
                "--agent cannot be proved under the profile `{}`; use `agent`",
                excerpt(&self.profile)
            ));
        }
        if target.kind == TargetKind::Agent
            && self.network.as_ref().is_some_and(|it| it.outside.is_some() && !is_private)
        {
            return Err(
                "--agent always runs in a private network; take `outside` out of [network]".into(),
            );
        }
        if is_private && matches!(target.kind, Executor | Service | Kubernetes | Existing) {
            return Err(format!(
                "[network] outside = \"private\" is for a launcher that sandproof starts, and a target of the kind `{}` \
                 runs already; write \"host\", or the URL of a `sandproof canary`",
                target.kind
            ));
        }
        Ok(())
    }

    /// Refuses an unknown profile or proof, the promise of a proof whose limit is absent, and an
    /// `except` that takes nothing away.
    pub fn check(&self) -> Result<(), TermsError> {
        Self::check_profile(&self.profile)?;
        for id in &self.promise {
            let Some(entry) = TABLES.proof(id) else {
                let cure = match closest(id, TABLES.proofs.iter().map(|entry| &*entry.id)) {
                    Some(right) => format!("did you mean `{right}`?"),
                    None => "`sandproof list` shows the proofs".into(),
                };
                return Err(TermsError(format!(
                    "unknown proof `{}` in `promise`; {cure}",
                    excerpt(id)
                )));
            };
            if let Some(absent) = self.absent_limit(entry) {
                return Err(TermsError(format!(
                    "`{id}` is in `promise`, but {absent}; set that limit, or drop the promise"
                )));
            }
        }
        self.network.iter().try_for_each(Network::check).map_err(TermsError)?;
        self.check_except()
    }

    fn check_except(&self) -> Result<(), TermsError> {
        let mut whole = self.clone();
        whole.protect.except.clear();
        let autorun = if self.profile == "agent" { whole.autorun() } else { Vec::new() };
        let listed = [whole.unreadable(), whole.unwritable(), autorun].concat();
        // The home is also searched for files that are named like secrets.
        let is_searched = |path: &str| path.starts_with("~/") && !whole.unreadable().is_empty();
        let is_misspelt = |path: &str| {
            listed.iter().filter(|entry| *entry != "~").any(|entry| {
                let is_nested =
                    Path::new(path).starts_with(entry) || Path::new(entry).starts_with(path);
                is_nested || strsim::levenshtein(path, entry) <= 2
            })
        };
        let is_idle =
            |path: &&String| !listed.contains(path) && (!is_searched(path) || is_misspelt(path));
        let Some(idle) = self.protect.except.iter().find(is_idle) else {
            return Ok(());
        };
        let cure = match closest(idle, listed.iter().map(String::as_str)) {
            Some(right) => format!("did you mean `{}`?", excerpt(right)),
            None => "it takes whole entries, spelled as they are listed".into(),
        };
        Err(TermsError(format!(
            "`{}` in [protect] except takes nothing away, as the profile {} does not list it; {cure}",
            excerpt(idle),
            excerpt(&self.profile)
        )))
    }

    pub(crate) fn check_profile(name: &str) -> Result<(), TermsError> {
        if TABLES.profiles.contains_key(name) {
            return Ok(());
        }
        let known: Vec<_> = TABLES.profiles.keys().map(String::as_str).collect();
        let cure = match closest(name, known.iter().copied()) {
            Some(right) => format!("did you mean `{right}`?"),
            None => format!("the profiles are {}", known.join(", ")),
        };
        Err(TermsError(format!("unknown profile `{}`; {cure}", excerpt(name))))
    }

    /// Why a proof of the catalogue need not run on this target, if so.
    pub fn excuse(&self, id: &str, target: &Target) -> Option<Excuse> {
        self.excuse_in(VERSION, id, target)
    }

    pub(super) fn excuse_in(&self, version: u32, id: &str, target: &Target) -> Option<Excuse> {
        let entry = TABLES.proof(id)?;
        let lack = TABLES.lacks.iter().find(|lack| {
            lack.kinds.contains(&target.kind)
                && lack.until.is_none_or(|last| version <= last)
                && (lack.layer == Some(entry.layer) || lack.proofs.contains(&entry.id))
                && !(lack.unless_promised.contains(&entry.id) && self.promise.contains(&entry.id))
                && (!lack.unless_hidden.contains(&entry.id) || self.protect.hidden.is_empty())
        });
        match lack {
            Some(lack) => Some(Excuse { why: lack.why.clone(), is_firm: true }),
            None => {
                self.unpromised(entry, target, version).map(|why| Excuse { why, is_firm: false })
            }
        }
    }

    /// Whether the profile turns on this extra check, such as `risky-calls`.
    pub fn has_check(&self, name: &str) -> bool {
        TABLES.lineage(&self.profile).flat_map(|profile| &profile.checks).any(|check| check == name)
    }

    /// Whether a proof of the catalogue is promised, whatever the kind of target.
    pub(super) fn promises_in(&self, version: u32, id: &str, target: &Target) -> bool {
        TABLES.proof(id).is_some_and(|entry| self.unpromised(entry, target, version).is_none())
    }

    /// Whether the profile is that one, or adds to it.
    pub(crate) fn extends(&self, base: &str) -> bool {
        let base = TABLES.profiles.get(base);
        TABLES.lineage(&self.profile).any(|profile| base.is_some_and(|base| ptr::eq(base, profile)))
    }

    /// The paths added to the profile's protections, and the network, each with a label.
    pub fn describe_additions(&self) -> Vec<(&'static str, String)> {
        let Protect { unreadable, unwritable, hidden, .. } = &self.protect;
        let lists = [("Unreadable", unreadable), ("Unwritable", unwritable), ("Hidden", hidden)]
            .into_iter();
        let lists = lists.filter(|(_, paths)| !paths.is_empty());
        let added = lists.map(|(label, paths)| (label, format!("also {}", paths.join(", "))));
        added.chain(self.network.iter().map(|network| ("Network", network.describe()))).collect()
    }

    /// Whether it is the profile that every run of catalogue 1 had.
    pub fn has_first_profile(&self) -> bool {
        self.profile == first_profile()
    }

    fn is_in_profile(&self, entry: &Entry, version: u32) -> bool {
        TABLES
            .lineage_in(&self.profile, version)
            .any(|profile| profile.promises.contains(&entry.id))
    }

    fn unpromised(&self, entry: &Entry, target: &Target, version: u32) -> Option<String> {
        if entry.promised_by.is_some() {
            let is_unasked = entry.needs_promise && !self.promise.contains(&entry.id);
            let unasked = is_unasked.then(|| "`promise` does not list it".into());
            return self.absent_switch(entry, target, version).or(unasked);
        }
        let is_named = self.promise.contains(&entry.id)
            || entry.id == "secrets-unreadable" && !self.protect.hidden.is_empty();
        let mut heirs = TABLES
            .proofs
            .iter()
            .filter(|other| other.since <= version && other.replaces.contains(&entry.id));
        if !is_named
            && let Some(heir) =
                heirs.find(|other| self.unpromised(other, target, version).is_none())
        {
            return Some(format!("replaced by {}", heir.id));
        }
        if !is_named && let Some(why) = self.other_egress(entry) {
            return Some(why);
        }
        if entry.promised_by_limit || is_named || self.is_in_profile(entry, version) {
            self.absent_limit(entry)
        } else {
            Some(format!("not promised by the profile {}", excerpt(&self.profile)))
        }
    }

    fn absent_switch(&self, entry: &Entry, target: &Target, version: u32) -> Option<String> {
        let collects_itself = target.kind.takes_source() && self.is_in_profile(entry, version);
        let (name, is_set) = match entry.promised_by? {
            Switch::Network => ("[network]", self.network.is_some()),
            Switch::Agent => ("--agent", target.kind == TargetKind::Agent),
            Switch::CollectCmd if target.kind.is_long_lived() => {
                ("put_cmd", target.put_command.is_some())
            }
            Switch::CollectCmd => {
                ("collect_cmd", target.collect_command.is_some() || collects_itself)
            }
        };
        (!is_set).then(|| format!("{name} is not set")).or_else(|| self.other_egress(entry))
    }

    fn other_egress(&self, entry: &Entry) -> Option<String> {
        let egress = self.network.as_ref()?.egress;
        let is_other = !entry.egress.is_empty() && !entry.egress.contains(&egress);
        is_other.then(|| format!("[network] egress is \"{egress}\""))
    }

    fn absent_limit(&self, entry: &Entry) -> Option<String> {
        match entry.limit.as_deref()? {
            "open_files" if self.limits.open_files.is_none() => {
                Some("limits.open_files is not set".into())
            }
            name if self.limits.withdrawn().any(|withdrawn| withdrawn == name) => {
                Some(format!("limits.{name} is \"none\""))
            }
            _ => None,
        }
    }
}
