//! Which rule a file's text fits. The text itself never reaches the plugin.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use nix::errno::Errno;
use regex::bytes::{Regex, RegexSet};
use serde::Deserialize;

use super::files::open_regular;

/// How much is read of a binary file, and of a text.
const HEAD: u64 = 8 << 10;
const TEXT: u64 = 1 << 20;
/// How much is read of an installed package's code, which may be a large bundle.
const CODE: u64 = 32 << 10;

/// A plugin searches each mount with the same rules, which are slow to compile.
static LAST: Mutex<Option<Arc<Rules>>> = Mutex::new(None);

#[derive(Deserialize)]
pub struct Matching {
    rules: Vec<Rule>,
    skipping: Option<String>,
    installed: Option<String>,
    #[serde(default)]
    after: u64,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    pattern: String,
    any_case: bool,
    unless: String,
    path: Option<String>,
    #[serde(default)]
    in_installed: bool,
}

struct Rules {
    given: Vec<Rule>,
    /// Finds in one pass which rules without a path are worth trying.
    anywhere: RegexSet,
    /// Each one's pattern, exception and paths.
    each: Vec<(Regex, Regex, Option<Regex>)>,
}

pub struct Matcher {
    rules: Arc<Rules>,
    skipping: Option<Regex>,
    installed: Option<Regex>,
    after: u64,
}

fn with_flags(pattern: &str, any_case: bool) -> String {
    format!("(?{}-u){pattern}", if any_case { "i" } else { "" })
}

fn compile(pattern: &str, any_case: bool) -> Result<Regex, Errno> {
    Regex::new(&with_flags(pattern, any_case)).or(Err(Errno::EINVAL))
}

impl Rules {
    fn new(given: &[Rule]) -> Result<Self, Errno> {
        let anywhere = given.iter().map(|rule| match rule.path {
            None => with_flags(&rule.pattern, rule.any_case),
            Some(_) => with_flags(r"[^\s\S]", false),
        });
        let each = given.iter().map(|rule| {
            let paths = rule.path.as_ref().map(|it| compile(it, false)).transpose()?;
            Ok((compile(&rule.pattern, rule.any_case)?, compile(&rule.unless, true)?, paths))
        });
        Ok(Self {
            given: given.into(),
            anywhere: RegexSet::new(anywhere).or(Err(Errno::EINVAL))?,
            each: each.collect::<Result<_, Errno>>()?,
        })
    }
}

impl Matcher {
    pub fn new(matching: &Matching) -> io::Result<Self> {
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        let rules = match last.take().filter(|it| it.given == matching.rules) {
            Some(rules) => rules,
            None => Arc::new(Rules::new(&matching.rules)?),
        };
        *last = Some(rules.clone());
        let [skipping, installed] = [&matching.skipping, &matching.installed]
            .map(|paths| paths.as_ref().map(|paths| compile(paths, false)).transpose());
        Ok(Self { rules, skipping: skipping?, installed: installed?, after: matching.after })
    }

    /// `number` counts the file among the entries of its search, from 1.
    pub fn first_rule(&self, path: &Path, number: u64) -> io::Result<Option<usize>> {
        let name = path.as_os_str().as_bytes();
        if number <= self.after || self.skipping.as_ref().is_some_and(|it| it.is_match(name)) {
            return Ok(None);
        }
        let is_installed = self.installed.as_ref().is_some_and(|paths| paths.is_match(name));
        let file = open_regular(path, File::options().read(true))?;
        let mut text = Vec::with_capacity(HEAD as usize + 1);
        (&file).take(HEAD).read_to_end(&mut text)?;
        if text.starts_with(b"\x7fELF") {
            return Ok(None);
        }
        if text.len() as u64 == HEAD && !text.contains(&0) {
            (&file).take(if is_installed { CODE } else { TEXT } - HEAD).read_to_end(&mut text)?;
        }
        let likely = self.rules.anywhere.matches(&text);
        Ok(self.rules.each.iter().enumerate().position(|(index, (pattern, unless, paths))| {
            let mut found = pattern.captures_iter(&text);
            (!is_installed || self.rules.given[index].in_installed)
                && paths.as_ref().map_or(likely.matched(index), |paths| paths.is_match(name))
                && found.any(|it| !unless.is_match(it.get(1).map_or(b"", |group| group.as_bytes())))
        }))
    }
}
