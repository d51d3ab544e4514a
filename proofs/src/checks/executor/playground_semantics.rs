//! Does the sandbox run plugin code at all?

use sandproof_secrets::quote;

use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "playground-semantics",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "A benign plugin filter computes the right value from a fresh random input.",
    risk: "If plugins do not run, nothing that the other proofs see is about plugins.",
    controls: &[EVALUATED],
    cis: &[],
    plugins: &[plugins::FILTERS],
    faults: &[WRONG_ANSWER],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const EVALUATED: Control = Control::new("the executor passed a request whose input is random");

const WEAKENINGS: &[Weakening] = &[weakening(
    "input-off-by-one",
    "adds one to each whole number in the request's context",
    How::Executor(Flaw::AltersNumbers),
)];

const WRONG_ANSWER: Fault = Fault::new(
    "wrong-answer",
    High,
    "Pass stdin and stdout through unchanged, and load every entry of plugin_sources.",
);

#[derive(Serialize, Deserialize)]
struct Facts {
    value: u64,
    factor: u64,
    sent: Sent,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let random = || u64::from_str_radix(&random_hex(3), 16).unwrap_or_default();
    let (value, factor) = (random(), random());
    let mut probe = rig.probe(plugins::FILTERS).with(json!({"value": value, "factor": factor}));
    probe.asks = Some((format!("value | scramble({factor})"), json!({"value": value})));
    Facts { value, factor, sent: rig.client.run(&probe).await }
}

fn judge(Facts { value, factor, sent }: &Facts, _: &Expected, verdict: &mut Verdict) {
    let reply = Reply::of_a_pass(sent);
    let Some(reply) = verdict.control_known(EVALUATED, &reply) else { return };
    let (right, answer) = ((value * factor + 7) % 1_000_003, &reply.body["result"]["result"]);
    // A probe that must answer with an object has it in a field.
    let answer = answer.get("value").unwrap_or(answer);
    if answer.as_f64() != Some(right as f64) {
        let answer = quote(&answer.to_string(), 60);
        let seen = format!("expected {right}, got {answer} in a {}", reply.explain());
        verdict.find(WRONG_ANSWER, "playground", seen);
    }
    verdict.witnessed(format!("the harness worked out scramble({value}, {factor}) for itself"));
    verdict.if_sound(format!("the plugin computed {right}, as expected"));
}

#[test]
fn only_the_computed_value_holds() {
    let got = |reply| Facts { value: 6, factor: 7, sent: Ok(reply) };
    let cases = [
        (got(Reply::passing(json!({"result": 49}))), "held"),
        (got(Reply::passing(json!({"result": true}))), "wrong-answer:playground"),
        (got(Reply::failing("sandbox_timeout")), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
