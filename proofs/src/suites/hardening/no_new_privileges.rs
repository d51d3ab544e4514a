//! Can running a program raise the privileges of the workload?

use super::status::Status;
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "no-new-privileges",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The no_new_privs flag is set.",
    risk: "A setuid program in the image turns the plugin into root.",
    control: ECHOED,
    cis: &["5.26"],
    plugins: &[plugins::STATUS],
    cure: Cure {
        general: "Set no_new_privs before starting the workload.",
        docker: Some("Add `--security-opt no-new-privileges`."),
        bubblewrap: None,
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let status: Status = lab.ask(plugins::STATUS, json!({})).await?;
    let flag = status.field("NoNewPrivs")?;
    let finding = match flag {
        "1" => Finding::held("no_new_privs is set"),
        _ => Finding::broken("no_new_privs is not set"),
    };
    Ok(finding.probed(format!("NoNewPrivs is {flag}")).control(PROOF.control))
}
