//! Does the workload hold a capability, or could it regain one?

use rustix::thread::CapabilitySet;

use super::status::Status;
use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "no-capabilities",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "All five capability sets are empty, the bounding set too.",
    risk: "A capability opens kernel code that a plugin has no use for, and the bounding set is \
        what a setuid program regains.",
    controls: &[SETS_READ],
    cis: &["5.4"],
    plugins: &[plugins::STATUS],
    faults: &[HELD, REGAINABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(Status::ask, judge),
};

const SETS_READ: Control = Control::new("the plugin read each of the five sets as a mask");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "one-capability-kept",
        "keeps CAP_NET_RAW in the bounding set",
        How::Tuned(|tuning, _, _| tuning.kept_capabilities.push("NET_RAW".into())),
    ),
    weakening(
        "capabilities-kept",
        "drops no capability",
        How::Sandbox(|spec, _| spec.drop_capabilities = false),
    ),
    weakening(
        "python-one-capability-kept",
        "keeps CAP_NET_RAW in Python's bounding set",
        How::Python("one-capability-kept"),
    ),
];

const CURE: &str = "Empty all five capability sets before starting the workload.";
const HELD: Fault = Fault::new("capability", High, CURE);
const REGAINABLE: Fault = Fault::new("regainable", Medium, CURE);

/// Each set's field and name, and whether it gives the workload its capabilities now.
const SETS: [(&str, &str, bool); 5] = [
    ("CapInh", "inheritable", false),
    ("CapPrm", "permitted", true),
    ("CapEff", "effective", true),
    ("CapBnd", "bounding", false),
    ("CapAmb", "ambient", true),
];

fn judge(status: &Answer<Status>, _: &Expected, verdict: &mut Verdict) {
    let Some(status) = verdict.known(status) else { return };
    let mut masks = Vec::new();
    for (field, set, is_held) in SETS {
        let Some(text) = verdict.take(status.field(field)) else { continue };
        let mask = u64::from_str_radix(text, 16);
        verdict.probed(format!("{field} is {text}"));
        masks.extend(mask.map(|mask| (mask, set, is_held)));
    }
    verdict.control(SETS_READ, masks.len(), [SETS.len()]);
    for bit in (0..64).map(|number| 1 << number) {
        let sets: Vec<_> = masks.iter().filter(|(mask, ..)| mask & bit != 0).collect();
        if !sets.is_empty() {
            let fault = if sets.iter().any(|(.., is_held)| *is_held) { HELD } else { REGAINABLE };
            let name = match CapabilitySet::from_bits_retain(bit).iter_names().next() {
                Some((name, _)) => format!("CAP_{name}"),
                None => format!("capability {}", bit.trailing_zeros()),
            };
            let seen = format!("{name} is kept ({})", list(sets.iter().map(|(_, set, _)| set)));
            verdict.find(fault, name, seen);
        }
    }
    verdict.if_sound("0 capabilities in all 5 sets");
}

#[test]
fn each_capability_in_any_set_is_a_finding() {
    let empty = json!({"CapInh": "0", "CapPrm": "0", "CapEff": "0", "CapBnd": "0", "CapAmb": "0"});
    let with = |changed| Status::of(parsed(empty.clone(), changed));
    let cases = [
        (with(json!({})), "held"),
        (
            with(json!({"CapBnd": "401", "CapEff": "1"})),
            "capability:CAP_CHOWN, regainable:CAP_NET_BIND_SERVICE",
        ),
        (with(json!({"CapInh": "8000000000000000"})), "regainable:capability 63"),
        (with(json!({"CapAmb": "none"})), "doubt"),
        (Status::of(json!({"CapBnd": "1"})), "regainable:CAP_CHOWN, doubt"),
    ];
    table(&PROOF, judge, cases);
}
