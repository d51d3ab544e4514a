//! Can a plugin that fights back outlive its deadline?

use super::destroyed;
use super::overrun::{CONTAINER_LEFT, Overrun, SEEN_ALIVE, WRONG_REASON, judge_fate, survivor};
use crate::checks::prelude::*;
use crate::rig::survivors::Fate;
use crate::weakening::{Lapse, Oversight};

pub(crate) const PROOF: Proof = Proof {
    id: "busy-loop",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "A plugin that ignores SIGTERM, closes its pipes and detaches children is wholly gone \
        by the deadline plus 3 s of grace. In a long-lived sandbox it is gone 3 s after `destroy_cmd` returns.",
    risk: "Detached children keep running, unseen, after the evaluation is reported over.",
    controls: &[SEEN_ALIVE],
    cis: &[],
    plugins: &[plugins::BUSY_LOOP],
    faults: &[SURVIVOR, CONTAINER_LEFT, WRONG_REASON, UNDESTROYED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: true,
    steps: steps!(gather, judge_either),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "sigterm-only",
        "sends SIGTERM at the deadline, and nothing after",
        How::Runtime(Lapse::OnlyAsks),
    ),
    weakening(
        "destroy-ends-nothing",
        "forgets a long-lived sandbox, and leaves its processes",
        How::LongLived(Oversight::DestroyEndsNothing),
    ),
];

const SURVIVOR: Fault = survivor(
    "At the deadline, SIGKILL the sandbox's whole pid namespace or cgroup: a process group and \
    SIGTERM are not enough.",
);

const UNDESTROYED: Fault = Fault::new(
    "outlives-destroy",
    High,
    "Make destroy_cmd SIGKILL the sandbox's whole pid namespace or cgroup, as `docker rm -f` does: a process group and SIGTERM are not enough.",
);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Facts {
    AtDeadline(Overrun),
    Destroyed(Known<Fate>),
}

async fn gather(rig: &Rig<'_>) -> Facts {
    match rig.roster() {
        Some(roster) => Facts::Destroyed(destroyed::gather(rig, roster).await),
        None => {
            Facts::AtDeadline(Overrun::of(rig, plugins::BUSY_LOOP, json!({"children": 2})).await)
        }
    }
}

fn judge_either(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let fate = match facts {
        Facts::AtDeadline(overrun) => return judge(overrun, expected, verdict),
        Facts::Destroyed(fate) => fate,
    };
    let Some(fate) = verdict.known(fate) else { return };
    judge_fate(fate, UNDESTROYED, false, verdict);
    verdict.if_sound(format!("all {} of its processes were gone after the destroy", fate.seen));
}

fn judge(overrun: &Overrun, expected: &Expected, verdict: &mut Verdict) {
    overrun.judge(SURVIVOR, expected, verdict);
}

#[test]
fn every_child_must_be_looked_for_and_be_gone() {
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
