//! Resource limits, and the `[limits]` table that sets them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::plain::Unit;
use crate::quantity::{self, Setting, or_none};

/// Resource limits, in plain units. One that was withdrawn with `"none"` is absent: `null` in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Wall-clock time for one evaluation.
    pub deadline_ms: u64,
    /// Memory across all processes.
    pub memory_bytes: Option<u64>,
    /// CPU rate, in cores.
    pub cpus: Option<f64>,
    /// Processes and threads.
    pub pids: Option<u32>,
    /// Room in each writable path.
    pub scratch_bytes: Option<u64>,
    /// Output of one evaluation.
    pub output_bytes: Option<u64>,
    /// Open files of one process. It has no default, so its absence withdraws nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_files: Option<u32>,
    /// Tasks of the host processes that run a sandbox's own kernel. Absent for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monitor_pids: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline_ms: 10_000,
            memory_bytes: Some(256 << 20),
            cpus: Some(1.0),
            pids: Some(64),
            scratch_bytes: Some(8 << 20),
            output_bytes: Some(256 << 10),
            open_files: None,
            monitor_pids: None,
        }
    }
}

impl Limits {
    /// `monitor_pids`, or its default.
    pub fn most_monitor_pids(&self) -> u32 {
        self.monitor_pids.unwrap_or(1024)
    }

    /// Each limit that has a default, with its name in a `[limits]` table.
    pub(crate) fn named(&self) -> [(&'static str, Option<f64>, Unit); 6] {
        let bytes = |size: Option<u64>| size.map(|size| size as f64);
        [
            ("deadline", Some(self.deadline_ms as f64), Unit::Milliseconds),
            ("memory", bytes(self.memory_bytes), Unit::Bytes),
            ("cpus", self.cpus, Unit::Cpus),
            ("pids", self.pids.map(f64::from), Unit::Tasks),
            ("scratch", bytes(self.scratch_bytes), Unit::Bytes),
            ("output", bytes(self.output_bytes), Unit::Bytes),
        ]
    }

    /// The names of those that were withdrawn.
    pub(crate) fn withdrawn(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.named().into_iter().filter(|(_, value, _)| value.is_none()).map(|(name, ..)| name)
    }

    /// Each limit for people to read: `256 MiB memory`, `64 tasks`, `no cpus limit`.
    pub fn describe(&self) -> Vec<String> {
        let usual = self.named().map(|(name, value, unit)| match (value, unit) {
            (None, _) => format!("no {name} limit"),
            (Some(value), Unit::Cpus | Unit::Tasks) => unit.show(value),
            (Some(value), Unit::Bytes | Unit::Milliseconds) => {
                format!("{} {name}", unit.show(value))
            }
        });
        usual
            .into_iter()
            .chain(self.open_files.map(|files| format!("{files} open files")))
            .chain(self.monitor_pids.map(|tasks| format!("{tasks} tasks of the monitor")))
            .collect()
    }
}

/// The `[limits]` table of a configuration or a policy. All but `deadline` and `monitor_pids` may be `"none"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of limits")]
pub struct LimitsTable {
    /// Wall-clock time for one evaluation, a day at most.
    #[serde(deserialize_with = "deadline")]
    pub deadline: Option<Duration>,
    #[serde(deserialize_with = "memory")]
    pub(crate) memory: Setting<u64>,
    #[serde(deserialize_with = "cpus")]
    pub(crate) cpus: Setting<f64>,
    #[serde(deserialize_with = "pids")]
    pub(crate) pids: Setting<u32>,
    #[serde(deserialize_with = "quantity::size_or_none")]
    pub(crate) scratch: Setting<u64>,
    #[serde(deserialize_with = "quantity::size_or_none")]
    pub(crate) output: Setting<u64>,
    #[serde(deserialize_with = "open_files")]
    pub(crate) open_files: Setting<u32>,
    #[serde(deserialize_with = "monitor_pids")]
    pub(crate) monitor_pids: Option<u32>,
}

impl LimitsTable {
    /// These limits, with those of `base` where the table is silent.
    pub fn over(&self, base: Limits) -> Limits {
        Limits {
            deadline_ms: self.deadline.map_or(base.deadline_ms, |time| time.as_millis() as u64),
            memory_bytes: self.memory.unwrap_or(base.memory_bytes),
            cpus: self.cpus.unwrap_or(base.cpus),
            pids: self.pids.unwrap_or(base.pids),
            scratch_bytes: self.scratch.unwrap_or(base.scratch_bytes),
            output_bytes: self.output.unwrap_or(base.output_bytes),
            open_files: self.open_files.unwrap_or(base.open_files),
            monitor_pids: self.monitor_pids.or(base.monitor_pids),
        }
    }
}

fn deadline<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let refusal = "`deadline` cannot be \"none\", as every run must end; write one like \"10s\"";
    or_none(input, quantity::deadline)?.flatten().map(Some).ok_or_else(|| Error::custom(refusal))
}

fn memory<'de, D: Deserializer<'de>>(input: D) -> Result<Setting<u64>, D::Error> {
    or_none(input, quantity::memory)
}

fn cpus<'de, D: Deserializer<'de>>(input: D) -> Result<Setting<f64>, D::Error> {
    or_none(input, quantity::cpus)
}

fn pids<'de, D: Deserializer<'de>>(input: D) -> Result<Setting<u32>, D::Error> {
    or_none(input, quantity::pids)
}

fn open_files<'de, D: Deserializer<'de>>(input: D) -> Result<Setting<u32>, D::Error> {
    or_none(input, quantity::open_files)
}

fn monitor_pids<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let refusal = "`monitor_pids` cannot be \"none\"; `pids = \"none\"` withdraws fork-bomb";
    let most = or_none(input, quantity::monitor_pids)?.flatten();
    most.map(Some).ok_or_else(|| Error::custom(refusal))
}
