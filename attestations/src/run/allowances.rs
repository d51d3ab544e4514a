//! What a sandbox may expose.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::writable::Writable;

/// What a sandbox may expose without breaking a proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Allowances {
    /// Names of environment variables.
    pub env: Vec<String>,
    /// Paths inside the sandbox where the host may be mounted.
    pub mounts: Vec<String>,
    /// Paths inside the sandbox that may take files.
    pub writable: Vec<Writable>,
}

impl Default for Allowances {
    fn default() -> Self {
        Self { env: Vec::new(), mounts: Vec::new(), writable: vec![Writable::new("/tmp")] }
    }
}

impl Allowances {
    /// The entry of `writable` that governs a path inside the sandbox: the innermost above it.
    pub fn writable_at(&self, path: impl AsRef<Path>) -> Option<&Writable> {
        let above = self.writable.iter().filter(|entry| path.as_ref().starts_with(&entry.path));
        above.max_by_key(|entry| entry.path.len())
    }

    /// Each list with its name in an `[allow]` table.
    pub fn named(&self) -> [(&'static str, Vec<&str>); 3] {
        [
            ("env", self.env.iter().map(String::as_str).collect()),
            ("mounts", self.mounts.iter().map(String::as_str).collect()),
            ("writable", self.writable.iter().map(|entry| entry.path.as_str()).collect()),
        ]
    }

    /// The entries that ask more than `usual` grants, under the name of each list that has any.
    /// Each side is read under its own limits.
    pub(crate) fn beyond(
        &self,
        limits: &Limits,
        usual: &Self,
        usual_limits: &Limits,
    ) -> Vec<(&'static str, Vec<String>)> {
        let lacking = |asked: &[String], granted: &[String]| {
            let granted = HashSet::<_>::from_iter(granted);
            Vec::from_iter(asked.iter().filter(|entry| !granted.contains(entry)).cloned())
        };
        let mut extras = vec![
            ("env", lacking(&self.env, &usual.env)),
            ("mounts", lacking(&self.mounts, &usual.mounts)),
        ];
        let mut granted = HashMap::<_, Vec<_>>::new();
        for entry in &usual.writable {
            granted.entry(&entry.path).or_default().push(entry);
        }
        let looser = self.writable.iter().filter(|entry| {
            let mut same = granted.get(&entry.path).into_iter().flatten();
            !same.any(|other| entry.is_within(limits, other, usual_limits))
        });
        extras.push(("writable", looser.map(Writable::to_string).collect::<Vec<_>>()));
        extras.retain(|(_, extra)| !extra.is_empty());
        extras
    }
}
