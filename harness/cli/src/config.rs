//! `sandproof.toml`, and the flags that override it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sandproof_attestations::allow::AllowTable;
use sandproof_attestations::quantity::parse_duration;
use sandproof_attestations::run::{self, LimitsTable, Network, Protect, Terms};
use sandproof_attestations::text;
use sandproof_protocol::Limits;
use serde::Deserialize;
use serde_json::json;

use crate::target::{Choice, TargetArgs};

const FOUND: &str = "sandproof.toml";
const LARGEST: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct ConfigArgs {
    /// Profile, limits, allowances and target [default: sandproof.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How long one evaluation may take, such as 2s [default: 10s; 3s for --sandbox-cmd and --kubernetes; a --service's own default]
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    deadline: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub profile: Option<String>,
    promise: Vec<String>,
    limits: LimitsTable,
    allow: AllowTable,
    pub protect: Protect,
    pub network: Option<Network>,
    pub target: TargetArgs,
}

pub fn deadline(text: &str) -> Result<Duration> {
    let time = parse_duration(text)?;
    ensure!(time.as_secs() <= 86_400, "a deadline is at most one day");
    Ok(time)
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.limits.deadline = self.deadline.or(config.limits.deadline);
        Ok(config)
    }
}

impl Config {
    /// Reads the file that was named, or else the one in the working directory if there is one.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(FOUND));
        if named.is_none() && path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        let mut config: Self = text::parse_toml(&text::read(path, LARGEST)?)
            .with_context(|| path.display().to_string())?;
        // `[protect]` is checked later, against the profile that a flag may yet choose.
        config.promises(Duration::ZERO).check().with_context(|| path.display().to_string())?;
        let reach = match &config.network {
            _ if config.target.names_a_program_or_url() => {
                Some("a command, a URL or a manifest under [target]")
            }
            Some(network) if network.names_a_url_or_host() => {
                Some("an outside, a URL or a host under [network]")
            }
            _ => None,
        };
        if let (None, Some(reach)) = (named, reach) {
            bail!(
                "{FOUND} names {reach}, but was only found here, so nothing was run\n\
                 if you trust it, add --config {FOUND}; a target in flags still replaces its own\n\
                 to run without it, add --config /dev/null"
            );
        }
        if let Some(file) = config.target.kubernetes.as_mut().filter(|it| *it != "-") {
            *file = path.with_file_name(file.trim()).display().to_string();
        }
        Ok(config)
    }

    /// The terms of an attested run, held to the same bounds as those of a file.
    pub fn of_run(run: &run::Run) -> Result<Self> {
        let Terms { profile, promise, limits, allow, protect, network } = &run.terms;
        let monitor_pids = limits.monitor_pids.map(|most| ("monitor_pids".to_owned(), json!(most)));
        let mut limits = json!({
            "deadline": format!("{}ms", limits.deadline_ms), "memory": limits.memory_bytes,
            "cpus": limits.cpus, "pids": limits.pids, "scratch": limits.scratch_bytes,
            "output": limits.output_bytes, "open_files": limits.open_files,
        });
        limits.as_object_mut().into_iter().for_each(|table| table.extend(monitor_pids.clone()));
        let values = limits.as_object_mut().into_iter().flat_map(|table| table.values_mut());
        values.filter(|value| value.is_null()).for_each(|absent| *absent = json!("none"));
        let file = json!({
            "profile": profile, "promise": promise, "limits": limits, "allow": allow,
            "protect": protect, "network": network,
        });
        Ok(serde_json::from_value(file)?)
    }

    /// An agent always runs in a private network, which need not be said.
    pub fn fit_to(&mut self, choice: &Choice) {
        if let (Choice::Agent { .. }, Some(network)) = (choice, &mut self.network) {
            network.outside.get_or_insert("private".into());
        }
    }

    /// The deadline that the user chose, if any.
    pub fn deadline(&self) -> Option<Duration> {
        self.limits.deadline
    }

    /// What is promised, with this deadline where none was given.
    pub fn terms(&self, deadline: Duration) -> Result<Terms> {
        let mut terms = self.promises(deadline);
        (terms.protect, terms.network) = (self.protect.clone(), self.network.clone());
        terms.check()?;
        terms.network.iter().try_for_each(sandproof_proofs::check_network)?;
        Ok(terms)
    }

    fn promises(&self, deadline: Duration) -> Terms {
        let mut terms =
            self.profile.as_deref().map(str::trim).map(Terms::of_profile).unwrap_or_default();
        terms.promise = self.promise.iter().map(|id| id.trim().into()).collect();
        terms.promise.sort();
        terms.promise.dedup();
        (terms.limits, terms.allow) = (self.run_limits(deadline), self.allow.over(terms.allow));
        terms
    }

    /// The limits that the reference executor enforces, with this deadline where none was given.
    pub fn limits(&self, deadline: Duration) -> Limits {
        sandproof_proofs::enforced(&self.run_limits(deadline))
    }

    /// The limit on open files, which the reference executor takes apart from the others.
    pub fn tuning(&self) -> sandproof_sandbox::Tuning {
        let open_files = self.run_limits(Duration::ZERO).open_files;
        sandproof_sandbox::Tuning { open_files, ..Default::default() }
    }

    fn run_limits(&self, deadline: Duration) -> run::Limits {
        let deadline_ms = deadline.as_millis() as u64;
        self.limits.over(run::Limits { deadline_ms, ..Default::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_executor_and_the_gate_have_the_same_defaults() {
        assert_eq!(Config::default().limits(Limits::default().deadline), Limits::default());
    }

    #[test]
    fn paths_are_tidied_and_relative_ones_refused() {
        let config = text::parse_toml::<Config>("[allow]\nwritable = [' /work//a/ ']").unwrap();
        assert_eq!(config.terms(Duration::ZERO).unwrap().allow.writable[0].path, "/work/a");
        for path in ["tmp", "/tmp/.."] {
            assert!(text::parse_toml::<Config>(&format!("[allow]\nmounts = ['{path}']")).is_err());
        }
    }
}
