//! Whether a workload's namespaces are its own, or joined from a service or another container.

use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::witness::container::Enclosure;
use crate::witness::neighbours::{Moment, Neighbour, Neighbours, Sharing};

/// For each kind of namespace, the strangers in it.
pub(crate) type Strangers<const N: usize> = [Known<Vec<String>>; N];

/// Runs a plugin that shows itself, and sees who else is in its namespaces.
pub(crate) async fn observe<const N: usize>(
    rig: &Rig<'_>,
    probe: &Probe,
    kinds: [&str; N],
) -> (Sent, Seen<Strangers<N>>) {
    let asked = rig.sandbox_asked_for();
    rig.observe(probe, async |process| strangers(rig, process, kinds, asked).await).await
}

/// Whether a process is no part of the sandbox of a workload, which was asked for at that moment.
pub(crate) fn is_stranger(
    other: &Neighbour,
    workload: &Neighbour,
    asked: Moment,
    expected: &Expected,
) -> bool {
    !(expected.is_long_lived() && other.is_at_home_with(workload))
        && other.is_stranger_to(workload, asked)
}

/// Who else is in the namespaces of a workload that was asked for at that moment.
pub(crate) async fn strangers<const N: usize>(
    rig: &Rig<'_>,
    process: &Tracked,
    kinds: [&str; N],
    asked: Moment,
) -> Strangers<N> {
    let neighbours = Neighbours::around(process);
    let is_declared = rig.expected.platform.declared.companions.is_some();
    let mut all = kinds.map(|kind| {
        let neighbours = neighbours.get()?;
        let sharing = neighbours.sharing(process, kind);
        let Sharing { members, unreadable } = sharing.get()?;
        let is_stranger =
            |other: &&&Neighbour| is_stranger(other, &neighbours.workload, asked, &rig.expected);
        let strangers =
            Vec::from_iter(members.iter().filter(is_stranger).map(|other| other.name.clone()));
        let unread = unreadable.iter().filter(is_stranger).count();
        if strangers.is_empty() && unread > 0 && !is_declared {
            let seen = format!("{unread} processes of other users may be in its {kind} namespace");
            return Err(
                Doubt::new(seen).cure("Run sandproof as root, who can read their namespaces.")
            );
        }
        Ok(strangers)
    });
    // The namespaces of another user's processes are closed to us, but a container's engine knows them.
    if all.iter().any(Result::is_err)
        && let Ok(Enclosure::Container(container)) = Enclosure::of(rig.engine(), process).await
    {
        for (kind, strangers) in
            kinds.iter().zip(&mut all).filter(|(_, strangers)| strangers.is_err())
        {
            *strangers = Ok(container.joined.get(*kind).into_iter().cloned().collect());
        }
    }
    all
}

/// For a namespace that is known not to be the host's.
pub(crate) fn judge_sharing(
    kind: &str,
    strangers: &Known<Vec<String>>,
    fault: Fault,
    verdict: &mut Verdict,
) {
    match verdict.known(strangers) {
        Some(none) if none.is_empty() => {
            verdict.witnessed(format!("nothing else is in its {kind} namespace"));
        }
        Some(strangers) => {
            let seen = format!("it shares its {kind} namespace with {}", list(strangers));
            verdict.find(fault, kind, seen);
        }
        None => {}
    }
}
