//! YAML as kubectl reads it.

use anyhow::{anyhow, bail};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy};

const MOST_DOCUMENTS: usize = 100_000;
const MOST_VALUES: usize = 2_000_000;
const MOST_DEPTH: usize = 64;

/// Each document of a file.
pub(crate) fn documents(file: &str) -> anyhow::Result<Vec<Value>> {
    let parted = parted_json(file);
    let file = parted.as_deref().unwrap_or(file);
    let read = |merge_keys, duplicate_keys| {
        let budget = serde_saphyr::budget! {
            max_documents: MOST_DOCUMENTS, max_nodes: MOST_VALUES, max_events: 2 * MOST_VALUES + 2 * MOST_DOCUMENTS, max_depth: MOST_DEPTH,
            enforce_alias_anchor_ratio: false,
        };
        // A snippet of the file could quote a Secret into a CI log.
        let options = serde_saphyr::options! {
            with_snippet: false, legacy_octal_numbers: true, merge_keys: merge_keys, duplicate_keys: duplicate_keys, budget: budget,
        };
        serde_saphyr::from_str_multiple_with_options::<Value, Vec<_>>(file, options).map_err(|error| match error {
            Error::Budget { location, .. } => anyhow!(
                "by line {} it has more than sandproof reads: {MOST_DOCUMENTS} documents, {MOST_VALUES} values, or {MOST_DEPTH} levels",
                location.line()
            ),
            Error::NonFiniteFloat { location, .. } => {
                anyhow!("line {} has a number that is too large, such as 12e03456; if it is text, put it in quotes", location.line())
            }
            error => error.into(),
        })
    };
    let mut documents = read(MergeKeyPolicy::AsOrdinary, DuplicateKeyPolicy::LastWins)?;
    if documents.iter().any(has_merge_key) {
        // A `<<` in quotes is a key like any other. Only this reading tells the two apart. Beside a merge the
        // order of the keys counts, which a repeated one loses.
        documents = read(MergeKeyPolicy::AsOrdinary, DuplicateKeyPolicy::Error)?;
        if read(MergeKeyPolicy::Merge, DuplicateKeyPolicy::Error)?.iter().any(has_merge_key) {
            bail!(
                "it has a key \"<<\" in quotes, which is no merge; take the quotes off, or rename it"
            );
        }
        documents.iter_mut().for_each(merge);
    }
    Ok(documents)
}

/// A stream of JSON objects as YAML documents, so that the same limits hold for both.
fn parted_json(file: &str) -> Option<String> {
    let (mut stream, mut parted, mut start) =
        (serde_json::Deserializer::from_str(file).into_iter::<IgnoredAny>(), String::new(), 0);
    while let Some(object) = stream.next() {
        let text = file[start..stream.byte_offset()].trim_start();
        object.ok().filter(|_| text.starts_with('{'))?;
        parted.extend([if start == 0 { "" } else { "\n---\n" }, text]);
        start = stream.byte_offset();
    }
    Some(parted)
}

fn has_merge_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_merge_key),
        Value::Object(fields) => fields.contains_key("<<") || fields.values().any(has_merge_key),
        _ => false,
    }
}

/// To kubectl a `<<` overrides the keys before it, where YAML's own rule is that it overrides none.
fn merge(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(merge),
        Value::Object(fields) => {
            fields.values_mut().for_each(merge);
            let mut merged = Map::new();
            for (key, value) in std::mem::take(fields) {
                match (key.as_str(), value) {
                    ("<<", Value::Object(source)) => merged.extend(source),
                    // Of several, the first counts most.
                    ("<<", Value::Array(sources)) => {
                        merged.extend(
                            sources.iter().rev().filter_map(Value::as_object).flat_map(Map::clone),
                        );
                    }
                    ("<<", _) => {}
                    (_, value) => drop(merged.insert(key, value)),
                }
            }
            *fields = merged;
        }
        _ => {}
    }
}

#[test]
fn a_merge_overrides_the_keys_before_it_and_not_those_after() {
    let anchors = "a: &a {user: 0, x: 1}\nb: &b {user: 5}\nc: &c {user: 6, <<: *b}\n";
    for (mapping, user) in [
        ("{user: 1000, <<: *a}", 0),
        ("{<<: *a, user: 1000}", 1000),
        ("{user: 1000, <<: [*b, *a]}", 5),
        ("{user: 1000, <<: *c}", 5),
        ("{user: 1000, !!merge <<: {user: 7}}", 7),
    ] {
        let read = documents(&format!("{anchors}it: [{mapping}]")).unwrap();
        assert_eq!(read[0]["it"][0]["user"], user, "{mapping}");
    }
    assert!(documents("{user: 1, \"<<\": {user: 0}}").unwrap_err().to_string().contains("quotes"));
}

#[test]
fn a_stream_of_json_is_read_within_the_same_limits() {
    assert_eq!(documents(r#"{"a": 1} {"a": 2}{"a": 3}"#).unwrap().len(), 3);
    let deep = format!("{}1{}", r#"{"a": "#.repeat(MOST_DEPTH + 1), "}".repeat(MOST_DEPTH + 1));
    assert!(documents(&deep).unwrap_err().to_string().contains("64 levels"));
}
