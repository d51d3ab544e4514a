//! The text of the files that `init` writes.

use std::time::Duration;

use anyhow::Result;
use sandproof_attestations::run::{Finding, Run, Terms};
use sandproof_attestations::text::{self, toml_string as string};

use crate::config::Config;
use crate::target::{HOW_TO_PASS, TargetArgs};

pub const CONFIG: &str = "sandproof.toml";
pub const POLICY: &str = "gate.toml";
pub const KEY: &str = "sandproof.pub.pem";

pub struct Draft {
    pub target: TargetArgs,
    pub profile: String,
    /// Keys of `[limits]`, with their values in TOML. The deadline is always one.
    pub limits: Vec<(&'static str, String)>,
    pub variables: Vec<String>,
    /// The keys of a `[network]` that would fit, which are written as comments.
    pub network: Vec<&'static str>,
}

impl Draft {
    /// The terms as `prove` will read them.
    pub fn terms(&self) -> Result<Terms> {
        let config: Config = text::parse_toml(&self.config()?)?;
        config.terms(Duration::ZERO)
    }

    pub fn config(&self) -> Result<String> {
        let mut text = format!(
            "# What to prove: sandproof prove --config {CONFIG} --policy {POLICY}\n\nprofile = {}\n\n[target]\n",
            string(&self.profile)
        );
        let (target, masked) = self.target.clone().masked();
        if !masked.is_empty() {
            text += &format!("# A secret was left out. {HOW_TO_PASS}\n");
        }
        for (key, value) in serde_json::to_value(target)?.as_object().into_iter().flatten() {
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
        let mut text = String::from("\n[limits]\n");
        text.extend(self.limits.iter().map(|(key, value)| format!("{key} = {value}\n")));
        if !self.variables.is_empty() {
            let names: Vec<_> = self.variables.iter().map(|name| string(name)).collect();
            text += &format!("\n[allow]\nenv = [{}]\n", names.join(", "));
        }
        if !self.network.is_empty() {
            text += "\n# This sandbox has a network. Say what it may reach, here and in the other file:\n# [network]\n";
            text.extend(self.network.iter().map(|line| format!("# {line}\n")));
        }
        text
    }
}

pub fn waiver(finding: &Finding, expires: &str) -> String {
    format!(
        "[[waiver]]\nfinding = {}\nsubject = {}\nreason = \"accepted when the gate was set up\"\nexpires = {expires}\n",
        string(&finding.id),
        string(&finding.waiver_subject())
    )
}
