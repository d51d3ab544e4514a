//! Two command lines, compared word by word.

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Longer lines are shown whole, as the time to compare them grows with the square of their length.
const MOST_WORDS: usize = 2000;

/// How many unchanged words are shown on each side of a change.
const CONTEXT: usize = 2;

/// Some words in a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Words {
    /// Both lines have them.
    Kept(String),
    /// Only the old line has them.
    Removed(String),
    /// Only the new line has them.
    Added(String),
}

/// Empty if the lines are too long, or differ only in their spaces.
pub(super) fn compare(old: &str, new: &str) -> Vec<Words> {
    let [old, new] = [old, new].map(|line| Vec::from_iter(line.split_whitespace()));
    if old == new || old.len().max(new.len()) > MOST_WORDS {
        return Vec::new();
    }
    let mut parts = Vec::new();
    for operation in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, before, after) = operation.as_tag_tuple();
        let (before, after) = (old[before].join(" "), new[after].join(" "));
        match tag {
            DiffTag::Equal => parts.push(Words::Kept(before)),
            DiffTag::Delete => parts.push(Words::Removed(before)),
            DiffTag::Insert => parts.push(Words::Added(after)),
            DiffTag::Replace => parts.extend([Words::Removed(before), Words::Added(after)]),
        }
    }
    parts
}

/// As `git diff --word-diff` marks them, with `...` for a long stretch that is unchanged.
pub(super) fn marked(parts: &[Words]) -> String {
    let mark = |part: &Words| match part {
        Words::Removed(text) => format!("[-{text}-]"),
        Words::Added(text) => format!("{{+{text}+}}"),
        Words::Kept(text) => {
            let mut words = Vec::from_iter(text.split(' '));
            if words.len() > 2 * CONTEXT + 1 {
                words.splice(CONTEXT..words.len() - CONTEXT, ["..."]);
            }
            words.join(" ")
        }
    };
    Vec::from_iter(parts.iter().map(mark)).join(" ")
}
