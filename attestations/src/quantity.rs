//! Sizes and durations as people write them, and the `[limits]` table that holds them.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::record::Limits;
use crate::text::printable;

/// Text that is not a usable size or duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// Not a size.
    #[error("`{0}` is not a size between 1 byte and 1 PiB; write one like \"256MiB\"")]
    Size(String),
    /// Not a duration.
    #[error(
        "`{0}` is not a duration of 1 ms or more with a unit; write one like \"10s\" or \"7d\""
    )]
    Duration(String),
}

/// Parses `256MiB`, `1.5 GB` or a number of bytes. As for Docker, `256m` means MiB.
pub fn parse_size(text: &str) -> Result<u64, QuantityError> {
    let mut size = text.trim().to_ascii_lowercase();
    if size.ends_with(['k', 'm', 'g', 't']) {
        size.push_str("ib");
    }
    let bytes = size.parse::<ByteSize>().ok().map(|size| size.as_u64());
    bytes
        .filter(|bytes| (1..=1 << 50).contains(bytes))
        .ok_or_else(|| QuantityError::Size(printable(text)))
}

/// Parses `500ms`, `2s`, `1m 30s` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, QuantityError> {
    humantime::parse_duration(text.trim())
        .ok()
        .filter(|duration| (1..=i64::MAX as u128).contains(&duration.as_millis()))
        .ok_or_else(|| QuantityError::Duration(printable(text)))
}

/// The `[limits]` table of a configuration or a policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of limits")]
pub struct LimitsTable {
    /// Wall-clock time for one evaluation, a day at most.
    #[serde(deserialize_with = "deadline")]
    pub deadline: Option<Duration>,
    /// Bytes of memory, 1 MiB at least.
    #[serde(deserialize_with = "memory")]
    pub memory: Option<u64>,
    /// CPU rate, in cores.
    #[serde(deserialize_with = "cpus")]
    pub cpus: Option<f64>,
    /// Processes and threads.
    #[serde(deserialize_with = "pids")]
    pub pids: Option<u32>,
    /// Bytes in each writable path.
    #[serde(deserialize_with = "size")]
    pub scratch: Option<u64>,
    /// Bytes of output.
    #[serde(deserialize_with = "size")]
    pub output: Option<u64>,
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
        }
    }
}

/// A value as it was written, with or without quotes.
pub(crate) fn written<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => Ok(text.trim().into()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => {
            Err(Error::custom(format!("expected a number or a string, not {}", other.type_str())))
        }
    }
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&written(input)?).map(Some).map_err(Error::custom)
}

fn deadline<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    match duration(input)? {
        Some(time) if time.as_secs() > 86_400 => {
            Err(Error::custom("`deadline` is at most one day"))
        }
        time => Ok(time),
    }
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    parse_size(&written(input)?).map(Some).map_err(Error::custom)
}

fn memory<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    match size(input)? {
        Some(bytes) if bytes < 1 << 20 => Err(Error::custom(format!(
            "`memory` of {bytes} bytes is below 1 MiB; give a unit, as in \"256MiB\""
        ))),
        bytes => Ok(bytes),
    }
}

fn cpus<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let text = written(input)?;
    let cores = text.parse().ok().filter(|cores| (0.01..=4096.0).contains(cores));
    cores
        .map(Some)
        .ok_or_else(|| Error::custom(format!("`cpus` is a number from 0.01 to 4096, not `{text}`")))
}

fn pids<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let text = written(input)?;
    let tasks = text.parse().ok().filter(|tasks| (1..=4_194_304).contains(tasks));
    tasks.map(Some).ok_or_else(|| {
        Error::custom(format!("`pids` is a whole number from 1 to 4194304, not `{text}`"))
    })
}
