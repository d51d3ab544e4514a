//! `catalogue.toml`, read once.

use std::collections::BTreeMap;
use std::iter;
use std::sync::LazyLock;

use serde::Deserialize;

use super::network::Egress;
use super::plain::Layer;
use super::target::TargetKind;
use super::writable::Writable;

/// The catalogue that this release runs.
pub const VERSION: u32 = 4;

pub(crate) static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    toml::from_str(include_str!("../catalogue.toml")).expect("catalogue.toml is well formed")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tables {
    pub(crate) proofs: Vec<Entry>,
    pub(crate) profiles: BTreeMap<String, Profile>,
    pub(super) lacks: Vec<Lack>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) layer: Layer,
    pub(crate) since: u32,
    pub(super) limit: Option<String>,
    #[serde(default)]
    pub(super) promised_by_limit: bool,
    pub(super) promised_by: Option<Switch>,
    #[serde(default)]
    pub(super) egress: Vec<Egress>,
    #[serde(default)]
    pub(super) needs_promise: bool,
    #[serde(default)]
    pub(super) replaces: Vec<String>,
}

/// A setting that promises a proof, and without which that proof has nothing to test.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Switch {
    Network,
    CollectCmd,
    Agent,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    extends: Option<String>,
    /// For an addition, the catalogue version that made it.
    since: u32,
    additions: Vec<Profile>,
    pub(super) leaves_out: String,
    pub(super) autorun: Vec<String>,
    pub(super) promises: Vec<String>,
    pub(super) checks: Vec<String>,
    pub(super) unreadable: Vec<String>,
    pub(super) unwritable: Vec<String>,
    pub(super) writable: Option<Vec<Writable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lack {
    pub(super) kinds: Vec<TargetKind>,
    /// The last catalogue version in which they lacked it.
    pub(super) until: Option<u32>,
    pub(super) layer: Option<Layer>,
    #[serde(default)]
    pub(super) proofs: Vec<String>,
    #[serde(default)]
    pub(super) unless_promised: Vec<String>,
    #[serde(default)]
    pub(super) unless_hidden: Vec<String>,
    pub(super) why: String,
}

impl Tables {
    pub(crate) fn proof(&self, id: &str) -> Option<&Entry> {
        self.proofs.iter().find(|entry| entry.id == id)
    }

    /// A profile, and those that it extends.
    pub(super) fn lineage(&self, name: &str) -> impl Iterator<Item = &Profile> {
        iter::successors(self.profiles.get(name), |profile| {
            self.profiles.get(profile.extends.as_ref()?)
        })
    }

    /// The same, with what was added to them up to this catalogue version.
    pub(super) fn lineage_in(&self, name: &str, version: u32) -> impl Iterator<Item = &Profile> {
        let parts =
            self.lineage(name).flat_map(|profile| iter::once(profile).chain(&profile.additions));
        parts.filter(move |part| part.since <= version)
    }
}

#[cfg(test)]
mod tests {
    use super::super::limits::Limits;
    use super::*;

    #[test]
    fn the_tables_name_only_what_there_is() {
        let promised = TABLES.profiles.values().flat_map(|profile| &profile.promises);
        let lacked = TABLES.lacks.iter().flat_map(|it| it.proofs.iter().chain(&it.unless_promised));
        let replaced = TABLES.proofs.iter().flat_map(|entry| &entry.replaces);
        for id in promised.chain(lacked).chain(replaced) {
            assert!(TABLES.proof(id).is_some(), "{id}");
        }
        for (name, profile) in &TABLES.profiles {
            assert!(
                profile.extends.iter().all(|base| TABLES.profiles.contains_key(base)),
                "{name}"
            );
            assert!(TABLES.lineage(name).nth(TABLES.profiles.len()).is_none(), "{name} loops");
        }
        let limits = Limits::default().named().map(|(name, ..)| name);
        for Entry { id, since, limit, promised_by_limit, .. } in &TABLES.proofs {
            assert_eq!(TABLES.proofs.iter().filter(|other| other.id == *id).count(), 1, "{id}");
            assert!((1..=VERSION).contains(since), "{id}");
            match limit.as_deref() {
                Some(limit) => assert!(limit == "open_files" || limits.contains(&limit), "{id}"),
                None => assert!(!promised_by_limit, "{id}"),
            }
        }
    }
}
