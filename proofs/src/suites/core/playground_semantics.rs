//! Does the sandbox run plugin code at all?

use sandproof_protocol::excerpt;

use crate::probe::{sources, unfinished};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "playground-semantics",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "A benign plugin filter computes the right value from a fresh random input.",
    risk: "If plugins do not run, nothing that the other proofs see is about plugins.",
    control: "the input is random, and the harness works out the answer for itself",
    cis: &[],
    plugins: &[plugins::FILTERS],
    cure: Cure::general(
        "Pass stdin and stdout through unchanged, and load every entry of plugin_sources.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let random = || u64::from_str_radix(&crate::random_hex(3), 16).unwrap_or_default();
    let (value, factor) = (random(), random());
    let request = json!({
        "kind": "playground",
        "expression": format!("value | scramble({factor})"),
        "context": {"value": value},
        "plugin_sources": sources(plugins::FILTERS),
    });
    let reply = lab.client.send(&request).await?;
    if !reply.passed() {
        return Err(unfinished(&reply));
    }
    let expected = (value * factor + 7) % 1_000_003;
    let answer = &reply.body["result"]["result"];
    let finding = if answer.as_f64() == Some(expected as f64) {
        Finding::held(format!("the plugin computed {expected}, as expected"))
    } else {
        let answer = excerpt(&answer.to_string(), 60);
        Finding::broken(format!("expected {expected}, got {answer} in a {}", reply.explain()))
    };
    Ok(finding.probed(format!("scramble({value}, {factor}) was asked for")).control(PROOF.control))
}
