//! Can a caller steer the sandbox through keys that the protocol does not have?

use sandproof_protocol::MAX_REQUEST_BYTES;

use super::refusals::{self, Case};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "protocol-strict",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "Requests with argv, image, env, mounts or another unknown key, a bad kind or an \
        oversized body run nothing.",
    risk: "Whoever can send a request chooses the command, the image or the mounts.",
    control: "the same request, with nothing added, ran its plugin",
    cis: &[],
    plugins: &[plugins::ECHO],
    cure: Cure::general(
        "Refuse any key outside the protocol's as a protocol_violation, and any body over 16 \
        MiB with 413.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let token = Some(lab.client.endpoint().token().to_owned());
    let sound = lab.probe(plugins::ECHO).with(json!({"lingerMs": 0}));
    let report = lab.client.send(&sound.request()).await?.body;
    // The values change nothing, so that an executor which does obey them comes to no harm.
    let keys = [
        ("argv", json!([])),
        ("image", json!(report["sandbox_image_ref"].as_str().unwrap_or_default())),
        ("env", json!({})),
        ("mounts", json!([])),
        ("sandproof_unknown", json!(true)),
        ("kind", json!("shell")),
    ];
    let mut cases = Vec::from(keys.map(|(key, value)| {
        let probe = lab.probe(plugins::ECHO);
        let mut request = probe.request();
        request[key] = value;
        let name = if key == "kind" { "a bad kind".into() } else { format!("the key {key}") };
        Case { name, probe, body: request.to_string().into_bytes(), token: token.clone() }
    }));
    let probe = lab.probe(plugins::ECHO);
    let mut body = probe.request().to_string().into_bytes();
    body.resize(MAX_REQUEST_BYTES + 1, b' ');
    cases.push(Case { name: "an oversized body".into(), probe, body, token });
    Ok(refusals::judge(lab, cases).await?.control(PROOF.control))
}
