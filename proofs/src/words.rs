//! Small helpers for texts and lists.

use std::fmt::Display;
use std::time::Duration;

use anyhow::anyhow;
use sandproof_attestations::run::Unit;
use sandproof_attestations::text::closest;
use serde_json::Value;

/// Whether a text names an errno that says that something ran out, and not that it is forbidden.
pub(crate) fn is_shortage(text: &str) -> bool {
    ["EAGAIN", "ENOMEM", "EMFILE", "ENFILE", "ENOSPC", "EDQUOT", "EIO"]
        .iter()
        .any(|errno| text.contains(errno))
}

/// Fresh random text of twice this many hex digits.
pub(crate) fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the kernel gives random bytes");
    hex::encode(random)
}

pub(crate) fn mirror(text: &str) -> String {
    text.chars().rev().collect()
}

/// The first few items, and how many more there are.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    first_few(items, ", ")
}

pub(crate) fn first_few(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    const SHOWN: usize = 6;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(between),
        more => format!("{} and {more} more", shown.join(between)),
    }
}

/// Each item once, in the order in which they first come.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// Those of a JSON list. Any other value has none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A number with a unit, such as `1.5k` or `10 MiB`. `kilo` is what `k` stands for, however that is spelled.
pub(crate) fn with_unit(text: &str, kilo: f64) -> Option<f64> {
    let text = text.to_lowercase();
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
    let unit = unit.trim_start().trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == unit)?;
    Some(number * kilo.powi(power as i32))
}

pub(crate) fn size(bytes: u64) -> String {
    Unit::Bytes.show(bytes as f64)
}

pub(crate) fn seconds(duration: Duration) -> String {
    format!("{:.2} s", duration.as_secs_f64())
}

/// The error for a misspelt name, with the nearest right one.
pub(crate) fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> anyhow::Error {
    match closest(name, known) {
        Some(near) => anyhow!("there is no {what} {name:?}; did you mean {near}?"),
        None => anyhow!("there is no {what} {name:?}; `sandproof list` shows them all"),
    }
}
