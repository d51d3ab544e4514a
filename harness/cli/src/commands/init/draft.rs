//! The text of the files that `init` writes.

use std::time::Duration;

use anyhow::Result;
use sandproof_attestations::accept;
use sandproof_attestations::run::{Run, Terms};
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
        text += "\n[limits]\n";
        text.extend(self.limits.iter().map(|(key, value)| format!("{key} = {value}\n")));
        if !self.variables.is_empty() {
            let names: Vec<_> = self.variables.iter().map(|name| string(name)).collect();
            text += &format!("\n[allow]\nenv = [{}]\n", names.join(", "));
        }
        if !self.network.is_empty() {
            text += "\n# This sandbox has a network. Say what it may reach:\n# [network]\n";
            text.extend(self.network.iter().map(|line| format!("# {line}\n")));
        }
        Ok(text)
    }

    /// A policy that takes this run's target, under the draft's terms, and waives nothing.
    pub fn policy(&self, run: &Run) -> Result<String> {
        let nodes = run.fleet.iter().map(|fleet| format!("nodes = {}\n", string(&fleet.selector)));
        let text = format!(
            "# What the gate accepts. After a change to {CONFIG}, `sandproof accept` brings this file up to date.\n\n\
             targets = [{}]\nprofiles = [{}]\nmin_catalogue = {}\n{}\n[[key]]\nfile = \"{KEY}\"\n",
            string(&run.target.digest),
            string(&self.profile),
            run.catalogue_version,
            String::from_iter(nodes),
        );
        Ok(accept::with_terms(&text, &self.terms()?)?)
    }
}
