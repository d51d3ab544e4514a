//! One cause that several proofs have in common, such as a node that is down.

use std::collections::HashSet;

use super::proof::{Doubt, Proof};
use crate::text::grouped;

/// Each doubt that several of these proofs have, with all its cures, and the ids of those proofs.
pub fn shared_doubts(proofs: &[Proof]) -> Vec<(Doubt, Vec<&str>)> {
    let all = proofs.iter().flat_map(|proof| proof.doubts.iter().map(move |doubt| (proof, doubt)));
    let all = Vec::from_iter(all);
    let shared = grouped(&all, |(_, doubt)| &doubt.seen).into_iter().filter_map(|(seen, alike)| {
        let mut ids: Vec<_> = alike.iter().map(|(proof, _)| proof.id.as_str()).collect();
        ids.dedup();
        let mut known = HashSet::new();
        let cures = alike.iter().filter_map(|(proof, doubt)| {
            let is_only_fault = proof.findings.is_empty() && proof.doubts.len() == 1;
            doubt.cure.as_deref().or(proof.cure.as_deref().filter(|_| is_only_fault))
        });
        let cure = Vec::from_iter(cures.filter(|cure| known.insert(*cure))).join(" ");
        (ids.len() > 1).then(|| (Doubt::new(seen, (!cure.is_empty()).then_some(cure)), ids))
    });
    shared.collect()
}
