//! The gate's policy. Whatever could be misread is refused here, before any run is judged.

mod file;
mod values;
mod waiver;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

pub use file::MAX_KEYS;
use file::{OwnedKey, PolicyFile};
use jiff::Timestamp;
use values::{TargetPin, tidy};
pub(crate) use waiver::{Places, Waiver};

use crate::allow::AllowTable;
use crate::digest::sha256;
use crate::key::PublicKey;
use crate::run::{EvidenceLevel, Finding, Limits, Network, Protect, Target};
use crate::text::{self, ReadError};

/// The largest policy file that is read.
pub const MAX_FILE_BYTES: u64 = 256 << 10;

/// The profiles that are accepted where a policy names none: those that promise all of catalogue 1.
const USUAL_PROFILES: [&str; 2] = ["container", "hardened"];

/// What the gate accepts. The default is the gate with no policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The file's name and its `sha256:` digest.
    pub(crate) source: Option<(String, String)>,
    pub(crate) threshold: usize,
    pub(crate) max_age: Option<Duration>,
    pub(crate) targets: Option<Vec<TargetPin>>,
    /// The selector that must have chosen the nodes of a fleet.
    pub(crate) nodes: Option<String>,
    pub(crate) profiles: BTreeSet<String>,
    pub(crate) min_catalogue: Option<u32>,
    pub(crate) require: BTreeSet<String>,
    pub(crate) may_skip: BTreeSet<String>,
    pub(crate) require_calibration: bool,
    pub(crate) may_be_uncalibrated: BTreeSet<String>,
    /// If held proofs must be witnessed, those that need not be.
    pub(crate) witnessed_but: Option<BTreeSet<String>>,
    pub(crate) keys: Vec<OwnedKey>,
    pub(crate) limits: Limits,
    /// Where it is silent, the profile's defaults stand.
    pub(crate) allow: AllowTable,
    pub(crate) protect: Protect,
    pub(crate) network: Option<Network>,
    pub(crate) custom: BTreeMap<String, String>,
    pub(crate) waivers: Vec<Waiver>,
}

/// A policy that is malformed, or says something that it cannot mean.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub(crate) String);

impl Default for Policy {
    fn default() -> Self {
        Self::of(PolicyFile::default(), Vec::new())
    }
}

impl Policy {
    /// Reads a policy, and the key files that it names.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let bytes = text::read_bytes(path, MAX_FILE_BYTES)?;
        let text = text::decode(&bytes).map_err(|error| ReadError::new(path, error))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let policy = Self::parse(&text, folder).map_err(|error| ReadError::new(path, error))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self { source: Some((text::printable(&name), sha256(&bytes))), ..policy })
    }

    /// Parses a policy whose key files are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, PolicyError> {
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(PolicyError(format!(
                "it is larger than the limit of {} KiB",
                MAX_FILE_BYTES >> 10
            )));
        }
        let file: PolicyFile =
            text::parse_toml(text).map_err(|error| PolicyError(error.to_string()))?;
        file.check().map_err(PolicyError)?;
        let keys = file.read_keys(folder).map_err(PolicyError)?;
        Ok(Self::of(file, keys))
    }

    /// Whether it came from a file that changes nothing, as one does that lost its content.
    pub(crate) fn is_idle_file(&self) -> bool {
        self.source.is_some() && *self == Self { source: self.source.clone(), ..Self::default() }
    }

    /// Whether it names several targets, which then share its terms and its waivers.
    pub(crate) fn is_shared(&self) -> bool {
        self.targets.as_ref().is_some_and(|pins| pins.len() > 1)
    }

    /// The keys that it trusts, retired ones too.
    pub fn keys(&self) -> Vec<PublicKey> {
        self.keys.iter().map(|owned| owned.key).collect()
    }

    /// Who holds a key, if the policy says.
    pub fn owner(&self, key: &PublicKey) -> Option<&str> {
        let owned = self.keys.iter().find(|owned| owned.key == *key)?;
        Some(owned.owner.as_str()).filter(|owner| !owner.is_empty())
    }

    /// The reason of the waiver that names this finding on this target, at this moment.
    /// A waiver of a whole outcome does not count.
    pub fn waiver_of(&self, finding: &Finding, target: &Target, at: Timestamp) -> Option<&str> {
        let mut named = self.waivers.iter().filter(|waiver| waiver.names_finding(finding));
        let waiver = named.find(|waiver| waiver.covers(target) && !waiver.has_expired(at))?;
        Some(&waiver.reason)
    }

    fn of(file: PolicyFile, keys: Vec<OwnedKey>) -> Self {
        Self {
            source: None,
            threshold: file.threshold.unwrap_or(1),
            max_age: file.max_age,
            targets: file.targets,
            nodes: file.nodes,
            profiles: file.profiles.unwrap_or_else(|| USUAL_PROFILES.map(Into::into).into()),
            min_catalogue: file.min_catalogue,
            require: file.require,
            may_skip: file.may_skip,
            require_calibration: file.require_calibration,
            may_be_uncalibrated: file.may_be_uncalibrated,
            witnessed_but: (file.evidence_level == Some(EvidenceLevel::Witnessed))
                .then_some(file.may_be_probed),
            keys,
            limits: file.limits.over(Limits::default()),
            allow: file.allow,
            protect: file.protect,
            network: file.network,
            custom: file.custom.into_iter().map(|(id, digest)| (id, tidy(&digest))).collect(),
            waivers: file.waiver,
        }
    }
}
