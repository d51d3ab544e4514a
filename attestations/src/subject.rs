//! What an attestation is about: an image, an executor, files and a commit.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::{is_hex, is_sha256, sha256_of};
use crate::text::ReadError;

/// Why a subject is listed. The gate goes by this and never by the name, which a user can choose.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The sandbox image that ran.
    Image,
    /// The binary of the reference executor.
    Executor,
    /// A file that the user named. It was not tested.
    File,
    /// The commit that was checked out.
    Commit,
    /// The target digest, for a run with no other subject.
    Target,
}

/// An in-toto resource descriptor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    name: String,
    digest: BTreeMap<String, String>,
    annotations: Annotations,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct Annotations {
    role: Role,
    /// The working tree differed from the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    dirty: bool,
}

impl Role {
    fn algorithm(self) -> &'static str {
        if self == Self::Commit { "gitCommit" } else { "sha256" }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Subject {
    pub(crate) fn new(role: Role, name: &str, digest: &str, dirty: bool) -> Self {
        let digest = digest.trim().to_ascii_lowercase();
        let digits = digest.strip_prefix("sha256:").unwrap_or(&digest);
        Self {
            name: name.into(),
            digest: [(role.algorithm().into(), digits.into())].into(),
            annotations: Annotations { role, dirty },
        }
    }

    /// The sandbox image with this `sha256:` digest.
    pub fn image(digest: &str) -> Self {
        Self::new(Role::Image, "sandbox-image", digest, false)
    }

    /// The executor binary with this `sha256:` digest.
    pub fn executor(digest: &str) -> Self {
        Self::new(Role::Executor, "executor", digest, false)
    }

    /// The target with this `sha256:` digest.
    pub fn target(digest: &str) -> Self {
        Self::new(Role::Target, "target", digest, false)
    }

    /// A file as it is now, under its last path component.
    pub fn file(path: &Path) -> Result<Self, ReadError> {
        let digest =
            File::open(path).and_then(sha256_of).map_err(|error| ReadError::io(path, error))?;
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        Ok(Self::new(Role::File, &name, &digest, false))
    }

    /// A git commit, and whether the working tree differed from it.
    pub fn commit(sha: &str, dirty: bool) -> Self {
        Self::new(Role::Commit, "commit", sha, dirty)
    }

    /// Its name. May be text that the user chose.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it is listed.
    pub fn role(&self) -> Role {
        self.annotations.role
    }

    /// Whether this is a commit that the working tree differed from.
    pub fn is_dirty(&self) -> bool {
        self.annotations.dirty
    }

    /// Its `sha256:` digest, or the bare hash of a commit.
    pub fn digest(&self) -> String {
        let digits = self.digest.get(self.role().algorithm()).map_or("", String::as_str);
        if self.role() == Role::Commit { digits.into() } else { format!("sha256:{digits}") }
    }

    /// Whether its digest is whole and in lower-case hexadecimal.
    pub fn is_well_formed(&self) -> bool {
        let digest = self.digest();
        match self.role() {
            Role::Commit => matches!(digest.len(), 40 | 64) && is_hex(&digest),
            _ => is_sha256(&digest),
        }
    }
}
