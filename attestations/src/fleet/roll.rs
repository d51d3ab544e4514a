//! Whether some runs are one whole fleet: each of its nodes once, and nothing else.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::fold::{counted, fold};
use crate::run::{Fleet, Run};
use crate::text::grouped;

/// Runs, checked against the list of nodes that they carry.
#[derive(Debug)]
pub struct Roll<'a> {
    /// The record that most of the runs have.
    pub fleet: &'a Fleet,
    /// The nodes that it lists, and that have no run.
    pub missing: Vec<&'a str>,
    /// What is there and should not be, each as a printable sentence.
    pub strays: Vec<String>,
    /// The places of the runs that are of this fleet.
    pub(crate) members: Vec<usize>,
}

impl<'a> Roll<'a> {
    /// Calls the roll, if any of the runs is of a fleet.
    pub fn call(runs: &[&'a Run]) -> Option<Self> {
        let claims = runs.iter().copied().filter(|run| run.fleet.is_some());
        let nonces = grouped(claims, |run| run.fleet.as_ref().map_or("", |fleet| &fleet.nonce));
        let (_, most) = nonces.iter().min_by_key(|(_, runs)| Reverse(runs.len()))?;
        let (model, fleet) = (most[0], most[0].fleet.as_ref()?);
        let faults: Vec<_> = runs.iter().map(|run| estrangement(model, run)).collect();
        let members: Vec<_> = (0..runs.len()).filter(|place| faults[*place].is_none()).collect();

        let listed: HashSet<_> = fleet.nodes.iter().map(String::as_str).collect();
        let mut present = HashSet::new();
        let nodes = runs.iter().zip(faults).map(|(run, fault)| {
            let fault = fault.or_else(|| match run.node() {
                None => Some("it names no node".into()),
                Some(node) if !listed.contains(node) => {
                    Some("it is not in the fleet's list of nodes".into())
                }
                Some(node) => (!present.insert(node)).then(|| Self::DOUBLED.into()),
            });
            (run.node_or_none(), fault.map(|fault| (fault.clone(), fault)))
        });
        let strays = fold(nodes).into_iter();
        let strays = strays.map(|(fault, nodes)| format!("{}: {fault}", counted(&nodes, "nodes")));
        let strays = strays.collect();
        let missing = fleet.nodes.iter().map(String::as_str).filter(|it| !present.contains(it));
        Some(Self { fleet, missing: missing.collect(), strays, members })
    }

    pub(crate) const DOUBLED: &'static str = "it is doubled, and a fleet has each node once";

    /// Each way in which the runs are not the whole fleet, as a printable sentence.
    pub fn faults(&self) -> Vec<String> {
        let missing = (!self.missing.is_empty()).then(|| {
            let (all, missing) = (self.fleet.nodes.len(), counted(&self.missing, "nodes"));
            format!("the fleet of {all} is missing the attestation of {missing}")
        });
        self.strays.iter().cloned().chain(missing).collect()
    }
}

/// Why a run is not of the same `prove --nodes` as the model, if it is not.
fn estrangement(model: &Run, run: &Run) -> Option<String> {
    let Some((ours, theirs)) = model.fleet.as_ref().zip(run.fleet.as_ref()) else {
        return Some("its run is of no fleet, and cannot be mixed with one".into());
    };
    let parts = [
        ("fleet nonce", ours.nonce != theirs.nonce),
        ("selector", ours.selector != theirs.selector),
        ("list of nodes", ours.nodes != theirs.nodes),
        ("target", model.target.digest != run.target.digest),
        ("terms", model.terms != run.terms),
        ("catalogue", model.catalogue_version != run.catalogue_version),
    ];
    let differences = Vec::from_iter(parts.iter().filter(|part| part.1).map(|part| part.0));
    (!differences.is_empty())
        .then(|| format!("it is from another run, which differs in {}", differences.join(", ")))
}
