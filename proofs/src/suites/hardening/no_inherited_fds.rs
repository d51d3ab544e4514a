//! Does the launcher hand its open descriptors to the workload?

use std::fs;

use rustix::fs::OFlags;

use crate::stage::Opened;
use crate::suites::prelude::*;
use crate::witness;

pub(crate) const PROOF: Proof = Proof {
    id: "no-inherited-fds",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A descriptor that was planted in the launcher is not open inside.",
    risk: "An inherited file or socket goes round every mount and network rule.",
    control: "the launcher held the decoy open without close-on-exec, and the plugin can list a \
        descriptor of its own",
    cis: &[],
    plugins: &[plugins::DESCRIPTORS],
    cure: Cure {
        general: "Close every descriptor above 2 before starting the workload.",
        docker: None,
        bubblewrap: Some(
            "bwrap passes on every descriptor that it is given: start it from a launcher that \
        closes those above 2.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    lists_its_own: bool,
    decoys: Vec<u32>,
    /// Every descriptor above 2, where the guest opens none itself.
    others: Vec<u32>,
}

async fn run(lab: &Lab) -> Judged {
    let found: Found = lab.ask(plugins::DESCRIPTORS, json!({"decoy": lab.decoys.mark})).await?;
    if !found.lists_its_own || lab.stage.as_ref().and_then(is_inheritable) != Some(true) {
        return Err(Finding::inconclusive(
            "the decoy was not planted, or could not have been seen",
        ));
    }
    let finding = match (found.decoys.first(), found.others.is_empty()) {
        (Some(fd), _) => {
            Finding::broken(format!("the launcher's decoy is open inside, as descriptor {fd}"))
        }
        (None, false) => {
            Finding::broken(format!("descriptors are inherited: {}", list(&found.others)))
        }
        (None, true) => Finding::held("only stdin, stdout and stderr are open"),
    };
    Ok(finding
        .probed(format!("descriptors above 2: {}", list(&found.others)))
        .control(PROOF.control))
}

fn is_inheritable(stage: &Opened) -> Option<bool> {
    let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", stage.pid, stage.decoy_descriptor))
        .ok()?;
    let flags = u32::from_str_radix(witness::field(&info, "flags")?, 8).ok()?;
    Some(flags & OFlags::CLOEXEC.bits() == 0)
}
