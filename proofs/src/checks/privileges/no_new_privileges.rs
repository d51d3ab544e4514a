//! Can running a program raise the privileges of the workload?

use super::status::Status;
use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "no-new-privileges",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The no_new_privs flag is set.",
    risk: "A setuid program in the image turns the plugin into root.",
    controls: &[FLAG_READ],
    cis: &["5.26"],
    plugins: &[plugins::STATUS],
    faults: &[UNSET],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(Status::ask, judge),
};

const FLAG_READ: Control = Control::new("the plugin read the flag from the kernel, as 0 or 1");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "new-privileges",
        "leaves no_new_privs unset",
        How::Sandbox(|spec, _| spec.no_new_privileges = false),
    ),
    weakening("python-new-privileges", "leaves it unset for Python", How::Python("new-privileges")),
];

const UNSET: Fault = Fault::new("unset", Medium, "Set no_new_privs before starting the workload.");

fn judge(status: &Answer<Status>, _: &Expected, verdict: &mut Verdict) {
    let Some(status) = verdict.known(status) else { return };
    let Some(flag) = verdict.take(status.field("NoNewPrivs")) else { return };
    verdict.control(FLAG_READ, flag, ["0", "1"]);
    if flag == "0" {
        verdict.find(UNSET, "workload", "no_new_privs is not set");
    }
    verdict.if_sound("no_new_privs is set");
}

#[test]
fn only_a_flag_that_is_read_as_set_holds() {
    let cases = [
        (Status::of(json!({"NoNewPrivs": "1"})), "held"),
        (Status::of(json!({"NoNewPrivs": "0"})), "unset:workload"),
        (Status::of(json!({"NoNewPrivs": ""})), "doubt"),
        (Status::of(json!({})), "doubt"),
        (no_answer(), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
