//! Saying once what many nodes say.

use std::collections::HashMap;
use std::hash::Hash;

use crate::text::excerpt;

/// The most names that are spelled out in a line.
const MOST_NAMED: usize = 5;

/// Joins the items of different nodes that have one key. Gives the first of each, with its nodes.
/// Items of one node are never joined.
pub(crate) fn fold<'a, K: Clone + Eq + Hash, T>(
    nodes: impl IntoIterator<Item = (&'a str, impl IntoIterator<Item = (K, T)>)>,
) -> Vec<(T, Vec<&'a str>)> {
    let (mut folded, mut places) = (Vec::new(), HashMap::new());
    for (node, items) in nodes {
        let mut repeats = HashMap::<K, usize>::new();
        for (key, item) in items {
            let repeat = *repeats.entry(key.clone()).and_modify(|count| *count += 1).or_default();
            let place = *places.entry((key, repeat)).or_insert_with(|| {
                folded.push((item, Vec::new()));
                folded.len() - 1
            });
            folded[place].1.push(node);
        }
    }
    folded
}

/// A text without what differs between like nodes: the node's name, and each word with a digit,
/// such as a time, a figure or a pod's name.
pub(crate) fn gist(text: &str, node: &str) -> String {
    let words = text.split(|it: char| !it.is_alphanumeric() && !"-_.".contains(it));
    let lasts = |word: &&str| *word != node && !word.contains(|it: char| it.is_ascii_digit());
    Vec::from_iter(words.map(|word| word.trim_end_matches('.')).filter(lasts)).join(" ")
}

/// `a`, `2 nodes (a, b)` or `900 nodes (a, b, c and 897 more)`.
pub(crate) fn counted(names: &[impl AsRef<str>], plural: &str) -> String {
    let first = |most| Vec::from_iter(names.iter().take(most).map(|it| excerpt(it.as_ref())));
    match names.len() {
        1 => first(1).concat(),
        count @ ..=MOST_NAMED => format!("{count} {plural} ({})", first(count).join(", ")),
        count => format!("{count} {plural} ({} and {} more)", first(3).join(", "), count - 3),
    }
}

/// A text, after the nodes that it is true of, out of `all`.
pub(crate) fn on(nodes: &[&str], all: usize, text: &str) -> String {
    match nodes.len() {
        count if count == all && count > 1 => format!("on all {count} nodes: {text}"),
        _ => format!("on {}: {text}", counted(nodes, "nodes")),
    }
}
