//! The `[allow]` table. A configuration and a policy read it alike, so equal entries compare equal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::run::{Allowances, Writable};
use crate::text::excerpt;

/// Allowances in their plain spelling, with the default for each list that is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of allowances")]
pub struct AllowTable {
    #[serde(deserialize_with = "names")]
    env: Option<Vec<String>>,
    #[serde(deserialize_with = "paths")]
    mounts: Option<Vec<String>>,
    #[serde(deserialize_with = "writable")]
    writable: Option<Vec<Writable>>,
}

impl AllowTable {
    /// These lists, with those of `base` where the table is silent.
    pub fn over(&self, base: Allowances) -> Allowances {
        Allowances {
            env: self.env.clone().unwrap_or(base.env),
            mounts: self.mounts.clone().unwrap_or(base.mounts),
            writable: self.writable.clone().unwrap_or(base.writable),
        }
    }
}

fn each<'de, D: Deserializer<'de>>(
    input: D,
    tidy: fn(&str) -> Result<String, String>,
) -> Result<Option<Vec<String>>, D::Error> {
    let entries = Vec::<String>::deserialize(input)?;
    let tidied: Result<_, _> = entries.iter().map(|entry| tidy(entry.trim())).collect();
    tidied.map(Some).map_err(Error::custom)
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    // The entry is not quoted, as what follows its `=` may be a secret.
    each(input, |name| {
        if name.is_empty() || name.contains('=') {
            Err("[allow] env takes names of variables, without values".into())
        } else {
            Ok(name.into())
        }
    })
}

fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    each(input, tidy_path)
}

fn writable<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Writable>>, D::Error> {
    let mut entries = Vec::<Writable>::deserialize(input)?;
    let mut seen = HashMap::new();
    for entry in &mut entries {
        entry.path = tidy_path(entry.path.trim()).map_err(Error::custom)?;
        if seen.insert(entry.path.clone(), entry.clone()).is_some_and(|other| other != *entry) {
            let path = excerpt(&entry.path);
            return Err(Error::custom(format!(
                "[allow] writable has `{path}` twice, on different terms"
            )));
        }
    }
    Ok(Some(entries))
}

fn tidy_path(path: &str) -> Result<String, String> {
    let tidy: PathBuf = Path::new(path).components().collect();
    if tidy.is_absolute() && tidy.iter().all(|part| part != "..") {
        Ok(tidy.to_string_lossy().into())
    } else {
        Err(format!(
            "[allow] takes absolute paths inside the sandbox, and `{}` is not one",
            excerpt(path)
        ))
    }
}
