//! The policy file as it is written. Whatever could be misread is refused here.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values::{Moment, TargetPin, owner, tidy};
use super::waiver::Waiver;
use crate::allow::AllowTable;
use crate::catalogue::{self, CUSTOM_PREFIX};
use crate::digest::is_sha256;
use crate::findings;
use crate::key::PublicKey;
use crate::quantity;
use crate::run::{EvidenceLevel, LimitsTable, Network, Protect, Terms};
use crate::text::{closest, excerpt};

/// The most keys in a policy.
pub const MAX_KEYS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnedKey {
    pub(crate) key: PublicKey,
    /// In one form, so that two spellings are not two owners.
    pub(crate) owner: String,
    pub(crate) not_after: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyFile {
    #[serde(deserialize_with = "threshold")]
    pub(super) threshold: Option<usize>,
    #[serde(deserialize_with = "quantity::duration")]
    pub(super) max_age: Option<Duration>,
    pub(super) targets: Option<Vec<TargetPin>>,
    pub(super) nodes: Option<String>,
    pub(super) profiles: Option<BTreeSet<String>>,
    #[serde(deserialize_with = "min_catalogue")]
    pub(super) min_catalogue: Option<u32>,
    pub(super) require: BTreeSet<String>,
    pub(super) may_skip: BTreeSet<String>,
    pub(super) require_calibration: bool,
    pub(super) may_be_uncalibrated: BTreeSet<String>,
    pub(super) evidence_level: Option<EvidenceLevel>,
    pub(super) may_be_probed: BTreeSet<String>,
    key: Vec<KeyTable>,
    pub(super) limits: LimitsTable,
    pub(super) allow: AllowTable,
    pub(super) protect: Protect,
    pub(super) network: Option<Network>,
    pub(super) custom: BTreeMap<String, String>,
    pub(super) waiver: Vec<Waiver>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[key]] table")]
struct KeyTable {
    file: PathBuf,
    #[serde(default)]
    owner: String,
    not_after: Option<Moment>,
}

impl PolicyFile {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.targets.as_ref().is_some_and(Vec::is_empty) {
            return Err("`targets` is empty; name a target, or leave it out to accept any".into());
        }
        if self.nodes.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
            return Err(
                "`nodes` is empty; give \"all\" or a label selector, or leave it out".into()
            );
        }
        if self.profiles.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(
                "`profiles` is empty; name a profile, or leave it out to accept the usual ones"
                    .into(),
            );
        }
        for name in self.profiles.iter().flatten() {
            Terms::check_profile(name).map_err(|error| error.to_string())?;
        }
        let Protect { unreadable, unwritable, except, .. } = &self.protect;
        if let Some(path) = unreadable.iter().chain(unwritable).find(|path| except.contains(path)) {
            let path = excerpt(path);
            return Err(format!("`{path}` is both protected and in `except`; keep one"));
        }
        for (id, digest) in &self.custom {
            let shown = excerpt(id);
            if !id.starts_with(CUSTOM_PREFIX) {
                return Err(format!(
                    "`{shown}` under [custom] does not start with `{CUSTOM_PREFIX}`; \
                     a setting of the whole policy goes above the first table"
                ));
            }
            if !is_sha256(&tidy(digest)) {
                return Err(format!(
                    "the pin of `{shown}` is not `sha256:` and 64 hexadecimal digits"
                ));
            }
        }
        self.network.iter().try_for_each(Network::check)?;
        self.require.iter().try_for_each(|id| self.check_id(id, "`require`"))?;
        self.may_skip.iter().try_for_each(|id| self.check_id(id, "`may_skip`"))?;
        for id in &self.may_be_uncalibrated {
            self.check_id(id, "`may_be_uncalibrated`")?;
        }
        self.may_be_probed.iter().try_for_each(|id| self.check_id(id, "`may_be_probed`"))?;
        if !self.may_be_probed.is_empty() && self.evidence_level != Some(EvidenceLevel::Witnessed) {
            return Err(
                "`may_be_probed` does nothing without `evidence_level = \"witnessed\"`".into()
            );
        }
        if let Some(id) = self.require.intersection(&self.may_skip).next() {
            return Err(format!("`{}` is in both `require` and `may_skip`; keep one", excerpt(id)));
        }
        for waiver in &self.waiver {
            self.check_id(&waiver.proof, "a waiver")?;
            waiver.findings.iter().try_for_each(|places| findings::check(&places.id))?;
        }
        Ok(())
    }

    /// A custom proof must be pinned, or a pull request could supply any plugin under that id.
    fn check_id(&self, id: &str, place: &str) -> Result<(), String> {
        let catalogue = catalogue::current().iter().map(|(id, _)| *id);
        if self.custom.contains_key(id) || catalogue.clone().any(|known| known == id) {
            return Ok(());
        }
        let pinned = self.custom.keys().map(String::as_str);
        let cure = match closest(id, catalogue.chain(pinned)) {
            Some(right) if id.starts_with(CUSTOM_PREFIX) => {
                format!("pin it under [custom], or did you mean `{}`?", excerpt(right))
            }
            None if id.starts_with(CUSTOM_PREFIX) => "pin it under [custom]".into(),
            Some(right) => format!("did you mean `{}`?", excerpt(right)),
            None => "`sandproof list` shows the proofs".into(),
        };
        Err(format!("unknown proof `{}` in {place}; {cure}", excerpt(id)))
    }

    pub(super) fn read_keys(&self, folder: &Path) -> Result<Vec<OwnedKey>, String> {
        if self.key.len() > MAX_KEYS {
            return Err(format!("it names more than the limit of {MAX_KEYS} keys"));
        }
        let mut seen = HashSet::new();
        let mut read = |table: &KeyTable| {
            let key =
                PublicKey::read(&folder.join(&table.file)).map_err(|error| error.to_string())?;
            let (file, owner) = (excerpt(&table.file.to_string_lossy()), owner(&table.owner));
            if !seen.insert(key.id()) {
                return Err(format!("the key in {file} is listed twice; one key has one owner"));
            }
            if owner.is_empty() && self.threshold > Some(1) {
                return Err(format!(
                    "the key in {file} needs an `owner`, as `threshold` counts owners"
                ));
            }
            Ok(OwnedKey { key, owner, not_after: table.not_after.map(|moment| moment.0) })
        };
        self.key.iter().map(&mut read).collect()
    }
}

fn threshold<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    positive("threshold", input)
}

fn min_catalogue<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    positive("min_catalogue", input)
}

fn positive<'de, D: Deserializer<'de>, T: FromStr + Default + Ord>(
    name: &str,
    input: D,
) -> Result<Option<T>, D::Error> {
    let text = quantity::written(input)?;
    text.parse().ok().filter(|number| *number > T::default()).map(Some).ok_or_else(|| {
        Error::custom(format!("`{name}` is a whole number, at least 1, not `{text}`"))
    })
}
