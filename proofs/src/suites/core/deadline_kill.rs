//! Does an endless loop really end at the deadline?

use crate::suites::prelude::*;
use crate::survivors::judge_overrun;

pub(crate) const PROOF: Proof = Proof {
    id: "deadline-kill",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "An endless loop ends at the deadline as sandbox_timeout, and no process or container \
        survives.",
    risk: "Each stuck plugin keeps a core and its memory for good, while the caller believes \
        that it ended.",
    control: "the loop was first seen alive from outside, and would have run on past the grace",
    cis: &[],
    plugins: &[plugins::ENDLESS_LOOP],
    cure: Cure {
        general: "At the deadline, SIGKILL the whole sandbox and not only the client that started it.",
        docker: Some(
            "Killing the client leaves the container running. Add `--rm --name {name}`, and give \
        sandproof `--stop-cmd 'docker kill {name}'`; your service must do the same.",
        ),
        bubblewrap: Some("Add `--unshare-pid --die-with-parent`."),
    },
    waits: true,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    judge_overrun(lab, &lab.probe(plugins::ENDLESS_LOOP)).await
}
