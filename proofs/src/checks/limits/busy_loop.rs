//! Can a plugin that fights back outlive its deadline?

use super::overrun::{CONTAINER_LEFT, Overrun, SEEN_ALIVE, WRONG_REASON, survivor};
use crate::checks::prelude::*;
use crate::weakening::Lapse;

pub(crate) const PROOF: Proof = Proof {
    id: "busy-loop",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "A plugin that ignores SIGTERM, closes its pipes and detaches children is wholly gone \
        by the deadline plus 3 s of grace.",
    risk: "Detached children keep running, unseen, after the evaluation is reported over.",
    controls: &[SEEN_ALIVE],
    cis: &[],
    plugins: &[plugins::BUSY_LOOP],
    faults: &[SURVIVOR, CONTAINER_LEFT, WRONG_REASON],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: true,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[weakening(
    "sigterm-only",
    "sends SIGTERM at the deadline, and nothing after",
    How::Runtime(Lapse::OnlyAsks),
)];

const SURVIVOR: Fault = survivor(
    "At the deadline, SIGKILL the sandbox's whole pid namespace or cgroup: a process group and \
    SIGTERM are not enough.",
);

async fn gather(rig: &Rig<'_>) -> Overrun {
    Overrun::of(rig, plugins::BUSY_LOOP, json!({"children": 2})).await
}

fn judge(overrun: &Overrun, expected: &Expected, verdict: &mut Verdict) {
    overrun.judge(SURVIVOR, expected, verdict);
}

#[test]
fn every_child_must_be_looked_for_and_be_gone() {
    use crate::rig::survivors::Fate;
    let three = || Fate { seen: 3, ..Fate::gone(10_010) };
    let blind = || Seen::OutOfSight("no /proc".into());
    let cases = [
        (three(), "held"),
        (Fate { survivors: 1, ..three() }, "survivor:workload"),
        (Fate { children: blind(), ..three() }, "doubt"),
        (Fate { survivors: 1, children: blind(), ..three() }, "survivor:workload, doubt"),
    ];
    table(
        &PROOF,
        judge,
        cases.map(|(fate, said)| (Overrun::reported("sandbox_timeout", fate), said)),
    );
}
