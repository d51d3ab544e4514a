//! Whether a workload's namespaces are its own, or joined from a service or another container.

use crate::channel::Probe;
use crate::suites::prelude::*;
use crate::witness::company::{Company, Moment};
use crate::witness::container::Housing;

/// For each kind of namespace, the strangers in it.
pub(crate) type Strangers<const N: usize> = [Known<Vec<String>>; N];

/// Runs a plugin that shows itself, and sees who else is in its namespaces.
pub(crate) async fn observe<const N: usize>(
    rig: &Rig<'_>,
    probe: &Probe,
    kinds: [&str; N],
) -> (Sent, Seen<Strangers<N>>) {
    let asked = Moment::now();
    rig.observe(probe, async |process| strangers(rig, process, kinds, asked).await).await
}

/// Who else is in the namespaces of a workload that was asked for at that moment.
pub(crate) async fn strangers<const N: usize>(
    rig: &Rig<'_>,
    process: &Tracked,
    kinds: [&str; N],
    asked: Moment,
) -> Strangers<N> {
    let company = Company::around(process);
    let seen = kinds.map(|kind| {
        let company = company.get()?;
        let others = company.sharing(process, kind);
        let strangers =
            others.get()?.iter().filter(|it| it.is_stranger_to(&company.workload, asked));
        Ok(strangers.map(|it| it.name.clone()).collect())
    });
    if seen.iter().all(Result::is_ok) {
        return seen;
    }
    // The namespaces of another user's container are closed to us, but its engine knows them.
    let Ok(Housing::Container(container)) = Housing::of(rig.engine(), process).await else {
        return seen;
    };
    let joined = |index: usize| container.joined.get(kinds[index]).into_iter().cloned().collect();
    std::array::from_fn(|index| Ok(seen[index].clone().unwrap_or_else(|_| joined(index))))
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
