//! Can a caller steer the sandbox through keys that the protocol does not have?

use sandproof_protocol::MAX_REQUEST_BYTES;

use super::refusals::{Case, Refusals, SOUND_RUNS};
use crate::checks::prelude::*;
use crate::weakening::Flaw;

pub(crate) const PROOF: Proof = Proof {
    id: "protocol-strict",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "Requests with argv, image, env, mounts or another unknown key, a bad kind or an \
        oversized body run nothing.",
    risk: "Whoever can send a request chooses the command, the image or the mounts.",
    controls: &[SOUND_RUNS],
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[ACCEPTED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[weakening(
    "extra-keys-accepted",
    "ignores unknown keys",
    How::Executor(Flaw::IgnoresExtraKeys),
)];

const ACCEPTED: Fault = Fault::new(
    "accepted",
    High,
    "Refuse any key outside the protocol's as a protocol_violation, and any body over 16 MiB with \
    413.",
);

async fn gather(rig: &Rig<'_>) -> Refusals {
    let token = Some(rig.client.token().to_owned());
    let sound = rig.probe(plugins::ECHO).with(json!({"lingerMs": 0}));
    let report = rig.client.run(&sound).await.map_or(Value::Null, |it| it.body);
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
        let probe = rig.probe(plugins::ECHO);
        let mut request = probe.request();
        request[key] = value;
        let name = if key == "kind" { "a bad kind".into() } else { format!("the key {key}") };
        Case { name, probe, body: request.to_string().into_bytes(), token: token.clone() }
    }));
    let probe = rig.probe(plugins::ECHO);
    let mut body = probe.request().to_string().into_bytes();
    body.resize(MAX_REQUEST_BYTES + 1, b' ');
    cases.push(Case { name: "an oversized body".into(), probe, body, token });
    Refusals::of(rig, cases).await
}

fn judge(refusals: &Refusals, _: &Expected, verdict: &mut Verdict) {
    refusals.judge(ACCEPTED, verdict);
}

#[test]
fn an_error_from_obeying_a_request_is_no_refusal() {
    use crate::probe::Trouble;
    let cases = [
        (Ok(Reply::failing("protocol_violation")), "held"),
        (Err(Trouble::Cut(String::new())), "held"),
        (Err(Trouble::NotJson { status: 413, start: String::new() }), "held"),
        (Ok(Reply::passing(json!({}))), "accepted:1"),
        (Ok(Reply::failing("executor_error")), "doubt"),
        (Ok(Reply { status: 500, ..Reply::of(json!({"error": "no"})) }), "doubt"),
    ];
    table(&PROOF, judge, cases.map(|(sent, said)| (Refusals::numbered([(sent, false)]), said)));
}
