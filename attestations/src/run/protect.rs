//! The `[protect]` table: the host's paths that a sandbox keeps from its workload.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::excerpt;

/// The most entries in one list.
const MOST: usize = 256;
/// The longest entry, as Linux bounds a path.
const LONGEST: usize = 4096;
/// Stands for each folder on the harness's `PATH`.
const SEARCH_PATH: &str = "$PATH";

/// Changes to a profile's protected paths. Each begins with `/`, `~` or `{workdir}`, or is `$PATH`.
/// A `*` stands for any part of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of protected paths")]
pub struct Protect {
    /// Added to what the workload must not open.
    #[serde(deserialize_with = "unreadable")]
    pub unreadable: Vec<String>,
    /// Added to what the workload must not change.
    #[serde(deserialize_with = "paths")]
    pub unwritable: Vec<String>,
    /// Paths inside the sandbox under which no file may open.
    #[serde(deserialize_with = "hidden", skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<String>,
    /// Taken from what is protected on the host.
    #[serde(deserialize_with = "paths")]
    pub except: Vec<String>,
}

impl Protect {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.named().iter().all(|(_, list)| list.is_empty())
    }

    /// Each list with its name in the table.
    pub fn named(&self) -> [(&'static str, &[String]); 4] {
        [
            ("unreadable", &self.unreadable),
            ("unwritable", &self.unwritable),
            ("hidden", &self.hidden),
            ("except", &self.except),
        ]
    }
}

fn unreadable<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match paths(input)? {
        list if list.iter().any(|path| path == SEARCH_PATH) => Err(Error::custom(
            "`$PATH` is for [protect] unwritable, as programs must be read to run",
        )),
        list => Ok(list),
    }
}

fn hidden<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let entries = Vec::<String>::deserialize(input)?;
    if let Some(entry) = entries.iter().find(|entry| !entry.trim().starts_with('/')) {
        return Err(Error::custom(format!(
            "`{}` in [protect] hidden is not absolute; give its path inside the sandbox",
            excerpt(entry)
        )));
    }
    tidy_all(&entries)
}

fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    tidy_all(&Vec::<String>::deserialize(input)?)
}

fn tidy_all<E: Error>(entries: &[String]) -> Result<Vec<String>, E> {
    if entries.len() > MOST {
        return Err(Error::custom(format!("a list of [protect] has at most {MOST} paths")));
    }
    entries.iter().map(|entry| tidy(entry.trim()).map_err(Error::custom)).collect()
}

fn tidy(entry: &str) -> Result<String, String> {
    let path: PathBuf = Path::new(entry).components().collect();
    let start = path.iter().next().and_then(|part| part.to_str()).unwrap_or_default();
    let rest = entry.strip_prefix(start).unwrap_or(entry);
    let fault = match start {
        _ if entry == SEARCH_PATH => return Ok(entry.into()),
        _ if entry.len() > LONGEST => "is longer than any path",
        _ if entry.contains(char::is_control) => "has a control character",
        "{home}" | "$HOME" | "${HOME}" => "should begin with `~`, which stands for the home folder",
        _ if !["/", "~", "{workdir}"].contains(&start) => {
            "is relative; begin it with `/`, `~/` or `{workdir}/`"
        }
        _ if path.iter().any(|part| part == "..") => "has `..`; write the path that it leads to",
        _ if rest.contains("**") => {
            "has `**`; a `*` stands for part of one name, and a folder for all in it"
        }
        "{workdir}" if rest.contains('*') => "has a `*`, and the project is a decoy; name the file",
        _ if rest.contains("{workdir}") => "has `{workdir}` after its start",
        _ => return Ok(path.to_string_lossy().into()),
    };
    Err(format!("`{}` in [protect] {fault}", excerpt(entry)))
}
