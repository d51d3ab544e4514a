//! One file of an agent's settings, as bytes and as a value.

use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::peek::peek;

const LARGEST: u64 = 16 << 20;

pub(super) fn read(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    let bytes = match peek(path, LARGEST + 1) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        read => {
            read.with_context(|| format!("cannot read the agent's settings in {}", path.display()))?
        }
    };
    ensure!(bytes.len() as u64 <= LARGEST, "{} is over {} MiB", path.display(), LARGEST >> 20);
    Ok(Some(bytes))
}

/// Null for what is neither JSON nor TOML, or is broken.
pub(crate) fn parse(name: &str, bytes: &[u8]) -> Value {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    if name.ends_with(".toml") {
        toml::from_str(text).ok()
    } else {
        serde_json::from_str(text).ok()
    }
    .unwrap_or_default()
}

pub(crate) fn write(name: &str, settings: &Value) -> Vec<u8> {
    if name.ends_with(".toml") {
        toml::to_string(settings).unwrap_or_default()
    } else {
        format!("{settings:#}\n")
    }
    .into()
}
