//! Two runs of which one at least is a fleet, node by node.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::change::Change;
use super::change::Effect::{Better, Neutral, Unmeasured, Worse};
use super::proofs;
use crate::fleet::Overview;
use crate::fleet::fold::{fold, gist};
use crate::run::Run;

/// The most kinds of old node that a new node is compared with.
const MOST_TRIED: usize = 32;

/// Compares each new node with itself as it was. Nodes come and go, so one with no past is
/// compared with the old node that it is most like.
pub(super) fn compare(old: &[&Run], kinds: &Overview<'_>, new: &[&Run], changes: &mut Vec<Change>) {
    let past: HashMap<_, _> = old.iter().map(|run| (run.node(), *run)).collect();
    let since = |old: &Run, new: &Run| {
        let mut changes = Vec::new();
        proofs::compare(old, new, &mut changes);
        changes
    };
    let weight = |changes: &Vec<Change>| {
        (changes.iter().filter(|it| it.effect.is_regression()).count(), changes.len())
    };
    let mut new = new.to_vec();
    new.sort_by_key(|run| run.node());
    let nodes = new.iter().map(|run| {
        let node = run.node_or_none();
        let changes = match past.get(&run.node()) {
            Some(old) => since(old, run),
            None => {
                let likely = kinds.groups.iter().rev().take(MOST_TRIED);
                likely.map(|kind| since(kind.run, run)).min_by_key(weight).unwrap_or_default()
            }
        };
        (node, changes.into_iter().map(move |change| (key(&change, node), change)))
    });
    changes.extend(fold(nodes).into_iter().map(|(change, nodes)| change.on(&nodes)));
    spread(old, &new, changes);
    coverage(old, &new, changes);
}

/// A failure, by its id and subject: a finding, or a proof's own outcome.
type Failure<'a> = (&'a str, &'a str);

fn nodes_by_failure<'a>(runs: &[&'a Run]) -> BTreeMap<Failure<'a>, Vec<&'a str>> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        for proof in run.proofs.iter().filter(|proof| proof.outcome.is_failure()) {
            let findings = proof.findings.iter().map(|found| (&*found.id, &*found.subject));
            let bare = proof.findings.is_empty().then_some((&*proof.id, ""));
            for failure in BTreeSet::from_iter(findings.chain(bare)) {
                nodes.entry(failure).or_default().push(run.node_or_none());
            }
        }
    }
    nodes
}

/// A new node may be no worse than some old one, and still make that one's fault more common.
fn spread(old: &[&Run], new: &[&Run], changes: &mut Vec<Change>) {
    let (before, known) =
        (nodes_by_failure(old), HashSet::<_>::from_iter(old.iter().map(|run| run.node_or_none())));
    for (failure @ (id, subject), mut nodes) in nodes_by_failure(new) {
        let Some(was) = before.get(&failure).map(Vec::len) else { continue };
        let is = nodes.len();
        nodes.retain(|node| !known.contains(node));
        if is * old.len() > was * new.len() && !nodes.is_empty() {
            let [was, is] = [(was, old), (is, new)]
                .map(|(count, all)| Some(format!("on {count} of {} nodes", all.len())));
            let kind = if id.contains('/') && !subject.is_empty() { "finding" } else { "proof" };
            changes.push(Change::new(Worse, kind, id, was, is).at(subject).on(&nodes));
        }
    }
}

/// What a change has in common with the same one on another node. An outcome or a severity comes
/// before the colon, and what was seen after it.
fn key(change: &Change, node: &str) -> String {
    let Change { effect, kind, id, subject, old, new, .. } = change;
    let texts = [old, new].map(|text| Some(gist(text.as_ref()?.split(':').next()?, node)));
    format!("{:?}", (effect, kind, id, subject, texts))
}

/// Which nodes are measured.
fn coverage(old: &[&Run], new: &[&Run], changes: &mut Vec<Change>) {
    let [before, after] = [old, new].map(|runs| runs.iter().find_map(|run| run.fleet.as_ref()));
    let [was, is] = [before, after].map(|fleet| fleet.map(|fleet| fleet.selector.clone()));
    // The same selector, or one that takes every node, leaves out only nodes that have gone.
    let covers_all = was == is || is.as_deref() == Some("all");
    if was != is {
        let effect = if was.is_none() || covers_all { Better } else { Neutral };
        changes.push(Change::new(effect, "run", "nodes", was, is));
    }
    let [had, has] = [old, new].map(|runs| Vec::from_iter(runs.iter().filter_map(|it| it.node())));
    let [had_set, has_set] = [&had, &has].map(HashSet::<_>::from_iter);
    let listed = after.map_or(&[][..], |fleet| &fleet.nodes);
    let listed_set: HashSet<_> = listed.iter().map(String::as_str).collect();
    let missing = listed.iter().map(String::as_str).filter(|node| !has_set.contains(node));
    let gone = had.iter().copied().filter(|it| !has_set.contains(it) && !listed_set.contains(it));
    let added = has.iter().copied().filter(|node| !had_set.contains(node));
    let mut note = |effect, nodes: Vec<&str>, old: Option<&str>, new: Option<&str>| {
        if !nodes.is_empty() {
            let [old, new] = [old, new].map(|text| text.map(Into::into));
            changes.push(Change::new(effect, "run", "node", old, new).on(&nodes));
        }
    };
    note(Unmeasured, missing.collect(), None, Some("it is listed, and has no attestation"));
    if before.is_some() {
        note(if covers_all { Neutral } else { Unmeasured }, gone.collect(), Some("tested"), None);
        note(Neutral, added.collect(), None, Some("tested"));
    }
}
