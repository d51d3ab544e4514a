//! Sizes and durations as people write them, and the bounds of each limit.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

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

/// A size as a TOML value that reads back exactly: `"300MiB"`, or a number of bytes.
pub fn toml_size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let exact = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    exact.map_or(bytes.to_string(), |(shift, unit)| format!("\"{}{unit}\"", bytes >> shift))
}

/// A time as a TOML value that reads back exactly: `"3s"` or `"1500ms"`.
pub fn toml_time(milliseconds: u64) -> String {
    match milliseconds % 1000 {
        0 => format!("\"{}s\"", milliseconds / 1000),
        _ => format!("\"{milliseconds}ms\""),
    }
}

/// Parses `500ms`, `2s`, `1m 30s` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, QuantityError> {
    humantime::parse_duration(text.trim())
        .ok()
        .filter(|duration| (1..=i64::MAX as u128).contains(&duration.as_millis()))
        .ok_or_else(|| QuantityError::Duration(printable(text)))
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

/// `None` where a table is silent, and `Some(None)` where it says `"none"`.
pub(crate) type Setting<T> = Option<Option<T>>;

pub(crate) fn or_none<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Setting<T>, D::Error> {
    let text = written(input)?;
    let limit = (!text.eq_ignore_ascii_case("none")).then(|| parse(&text));
    limit.transpose().map(Some).map_err(Error::custom)
}

pub(crate) fn size_or_none<'de, D: Deserializer<'de>>(input: D) -> Result<Setting<u64>, D::Error> {
    or_none(input, size)
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&written(input)?).map(Some).map_err(Error::custom)
}

pub(crate) fn deadline(text: &str) -> Result<Duration, String> {
    match parse_duration(text).map_err(|error| error.to_string())? {
        time if time.as_secs() > 86_400 => Err("`deadline` is at most one day".into()),
        time => Ok(time),
    }
}

pub(crate) fn size(text: &str) -> Result<u64, String> {
    parse_size(text).map_err(|error| error.to_string())
}

pub(crate) fn memory(text: &str) -> Result<u64, String> {
    match size(text)? {
        bytes if bytes < 1 << 20 => {
            Err(format!("`memory` of {bytes} bytes is below 1 MiB; give a unit, as in \"256MiB\""))
        }
        bytes => Ok(bytes),
    }
}

pub(crate) fn cpus(text: &str) -> Result<f64, String> {
    let cores = text.parse().ok().filter(|cores| (0.01..=4096.0).contains(cores));
    cores.ok_or_else(|| format!("`cpus` is a number from 0.01 to 4096, not `{text}`"))
}

pub(crate) fn pids(text: &str) -> Result<u32, String> {
    whole("pids", 4_194_304, text)
}

pub(crate) fn monitor_pids(text: &str) -> Result<u32, String> {
    whole("monitor_pids", 1 << 22, text)
}

pub(crate) fn open_files(text: &str) -> Result<u32, String> {
    whole("open_files", 1 << 30, text)
}

fn whole(name: &str, most: u32, text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| format!("`{name}` is a whole number from 1 to {most}, not `{text}`"))
}
