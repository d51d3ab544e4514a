//! The rules on a fleet. Nodes are not shards: each must be there once, and is judged alone.

use std::collections::HashSet;

use super::case::{Gate, Remarks, Shard};
use crate::fleet::Roll;
use crate::fleet::fold::{counted, fold, gist, on};
use crate::run::Fleet;
use crate::text::excerpt;

/// A policy's `nodes` asks for a fleet that was chosen by that selector.
pub(super) fn check_selector(gate: &Gate<'_>, fleet: Option<&Fleet>, remarks: &mut Remarks) {
    let Some(wanted) = &gate.policy.nodes else { return };
    let unspaced = |selector: &str| selector.split_whitespace().collect::<String>();
    let fault = match fleet {
        None => "the run is no fleet".into(),
        Some(fleet) if unspaced(&fleet.selector) == unspaced(wanted) => return,
        Some(fleet) => format!("the run chose its nodes by `{}`", excerpt(&fleet.selector)),
    };
    let wanted = excerpt(wanted);
    remarks.deny(format!(
        "the policy's `nodes` asks for `{wanted}`, and {fault}; give `prove` that as --nodes"
    ));
}

/// Has `judge` look at each node by itself, and says once what it says of several.
pub(super) fn check(
    roll: &Roll<'_>,
    shards: &[Shard<'_>],
    remarks: &mut Remarks,
    mut judge: impl FnMut(Shard<'_>) -> Remarks,
) {
    roll.faults().into_iter().for_each(|fault| remarks.deny(fault));
    let members: Vec<_> = roll.members.iter().map(|place| &shards[*place]).collect();
    let repeated = members.iter().filter(|shard| shard.is_repeated);
    let repeated: Vec<_> = repeated.map(|shard| shard.run().node_or_none()).collect();
    if !repeated.is_empty() {
        remarks.deny(format!("{}: {}", counted(&repeated, "nodes"), Roll::DOUBLED));
    }
    let images = members.iter().filter_map(|shard| shard.run().target.image.as_ref());
    let images = HashSet::<_>::from_iter(images).len();
    if images > 1 {
        remarks.note(format!("the nodes ran {images} different images; --image insists on one"));
    }

    let (mut reasons, mut notes) = (Vec::new(), Vec::new());
    for shard in &members {
        let node = shard.run().node_or_none();
        let name = excerpt(node);
        let own = judge(Shard { name: &name, ..**shard });
        remarks.is_void |= own.is_void;
        let keyed = |lines: &[String]| {
            let mut seen = HashSet::new();
            let lines = lines.iter().filter(|line| seen.insert(*line)).map(|line| {
                let text = line.strip_prefix(&format!("{name}: ")).unwrap_or(line);
                let key = own.topics.get(line).cloned().unwrap_or_else(|| gist(text, node));
                (key, (text.to_owned(), own.mendable.contains(line)))
            });
            (node, Vec::from_iter(lines))
        };
        reasons.push(keyed(&own.reasons));
        notes.push(keyed(&own.notes));
    }
    for ((reason, is_mendable), nodes) in fold(reasons) {
        remarks.deny_unless_accepted(is_mendable, on(&nodes, members.len(), &reason));
    }
    for ((note, _), nodes) in fold(notes) {
        remarks.note(on(&nodes, members.len(), &note));
    }
}
