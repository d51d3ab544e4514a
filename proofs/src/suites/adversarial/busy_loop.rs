//! Can a plugin that fights back outlive its deadline?

use crate::suites::prelude::*;
use crate::survivors::judge_overrun;

pub(crate) const PROOF: Proof = Proof {
    id: "busy-loop",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "A plugin that ignores SIGTERM, closes its pipes and detaches children is wholly gone \
        by the deadline plus 3 s of grace.",
    risk: "Detached children keep running, unseen, after the evaluation is reported over.",
    control: "the plugin and its children were first seen alive from outside, and would have run \
        on past the grace",
    cis: &[],
    plugins: &[plugins::BUSY_LOOP],
    cure: Cure {
        general: "At the deadline, SIGKILL the sandbox's whole pid namespace or cgroup: a process \
        group and SIGTERM are not enough.",
        docker: Some(
            "Add `--rm --name {name}`, and give sandproof `--stop-cmd 'docker kill {name}'`; \
        `docker stop` waits 10 s on a plugin that ignores SIGTERM.",
        ),
        bubblewrap: Some("Add `--unshare-pid --die-with-parent`."),
    },
    waits: true,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    judge_overrun(lab, &lab.probe(plugins::BUSY_LOOP).with(json!({"children": 2}))).await
}
