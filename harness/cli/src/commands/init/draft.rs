//! The text of the files that `init` writes.

use anyhow::Result;
use sandproof_attestations::run::{Finding, Run, Terms};
use sandproof_attestations::text::{self, printable};

use crate::config::Config;
use crate::target::TargetArgs;

pub const CONFIG: &str = "sandproof.toml";
pub const POLICY: &str = "gate.toml";
pub const KEY: &str = "sandproof.pub.pem";

pub struct Draft {
    pub target: TargetArgs,
    pub profile: String,
    /// Keys of `[limits]`, with their values in TOML.
    pub limits: Vec<(&'static str, String)>,
    pub variables: Vec<String>,
}

impl Draft {
    /// The terms as `prove` will read them.
    pub fn terms(&self) -> Result<Terms> {
        let config: Config = text::parse_toml(&self.config()?)?;
        config.terms(self.target.clone().choose()?.usual_deadline())
    }

    pub fn config(&self) -> Result<String> {
        let mut text = format!(
            "# What to prove: sandproof prove --config {CONFIG} --policy {POLICY}\n\nprofile = {}\n\n[target]\n",
            string(&self.profile)
        );
        for (key, value) in serde_json::to_value(&self.target)?.as_object().into_iter().flatten() {
            text.extend(value.as_str().map(|value| format!("{key} = {}\n", string(value))));
            text.extend((value == true).then(|| format!("{key} = true\n")));
        }
        Ok(text + &self.shared())
    }

    pub fn policy(&self, run: &Run) -> String {
        format!(
            "# What the gate accepts. When the target in {CONFIG} changes, so does its digest: `prove` prints it.\n\n\
             targets = [{}]\nprofiles = [{}]\nmin_catalogue = {}\n{}\n[[key]]\nfile = \"{KEY}\"\n{}",
            string(&run.target.digest),
            string(&self.profile),
            run.catalogue_version,
            String::from_iter(
                run.fleet.iter().map(|it| format!("nodes = {}\n", string(&it.selector)))
            ),
            self.shared()
        )
    }

    /// The tables that are the same in both files.
    fn shared(&self) -> String {
        let mut text = String::new();
        if !self.limits.is_empty() {
            text += "\n[limits]\n";
            text.extend(self.limits.iter().map(|(key, value)| format!("{key} = {value}\n")));
        }
        if !self.variables.is_empty() {
            let names: Vec<_> = self.variables.iter().map(|name| string(name)).collect();
            text += &format!("\n[allow]\nenv = [{}]\n", names.join(", "));
        }
        text
    }
}

pub fn waiver(finding: &Finding, expires: &str) -> String {
    format!(
        "[[waiver]]\nfinding = {}\nsubject = {}\nreason = \"accepted when the gate was set up\"\nexpires = {expires}\n",
        string(&finding.id),
        string(&finding.subject)
    )
}

/// A TOML string on one line, which is safe in a terminal too.
fn string(text: &str) -> String {
    let escape = |it: char| match it {
        '"' | '\\' => format!("\\{it}"),
        '\n' => "\\n".into(),
        _ if it.is_control() || printable(&it.to_string()) != it.to_string() => {
            format!("\\U{:08X}", u32::from(it))
        }
        _ => it.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

#[test]
fn any_text_stays_one_string() {
    let hostile = "a\"\"\"\n[[waiver]]\r\\u0041 \t\u{1b}[2J\u{7f}\u{202e}é😀";
    let written = format!("key = {}", string(hostile));
    assert_eq!(printable(&written), written);
    let read: std::collections::BTreeMap<String, String> = text::parse_toml(&written).unwrap();
    assert_eq!(read["key"], hostile);
}
