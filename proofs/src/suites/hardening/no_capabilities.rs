//! Does the workload hold a capability, or could it regain one?

use super::status::Status;
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "no-capabilities",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "All five capability sets are empty, the bounding set too.",
    risk: "A capability opens kernel code that a plugin has no use for, and the bounding set is \
        what a setuid program regains.",
    control: ECHOED,
    cis: &["5.4"],
    plugins: &[plugins::STATUS],
    cure: Cure {
        general: "Empty all five capability sets before starting the workload.",
        docker: Some("Add `--cap-drop ALL`, and remove `--cap-add` and `--privileged`."),
        bubblewrap: Some("Add `--cap-drop ALL`, and remove `--cap-add`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

const SETS: [(&str, &str); 5] = [
    ("CapInh", "inheritable"),
    ("CapPrm", "permitted"),
    ("CapEff", "effective"),
    ("CapBnd", "bounding"),
    ("CapAmb", "ambient"),
];

async fn run(lab: &Lab) -> Judged {
    let status: Status = lab.ask(plugins::STATUS, json!({})).await?;
    let (mut kept, mut masks, mut doubt) = (Vec::new(), Vec::new(), None);
    for (field, set) in SETS {
        match status.field(field).map(|mask| (mask, u64::from_str_radix(mask, 16))) {
            Ok((text, Ok(mask))) => {
                kept.extend((mask != 0).then(|| format!("{} in the {set} set", mask.count_ones())));
                masks.push(format!("{field} {text}"));
            }
            Ok(_) => doubt = Some(Finding::inconclusive(format!("{field} is not a mask"))),
            Err(missing) => doubt = Some(missing),
        }
    }
    let finding = match doubt {
        _ if !kept.is_empty() => Finding::broken(format!("capabilities are kept: {}", list(kept))),
        Some(doubt) => doubt,
        None => Finding::held("0 capabilities in all 5 sets"),
    };
    Ok(finding.probed(list(masks)).control(PROOF.control))
}
