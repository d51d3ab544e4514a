//! Does the executor run plugins for anyone who can reach it?

use super::refusals::{Case, Refusals, SOUND_RUNS};
use crate::checks::prelude::*;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "auth-required",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "A missing or wrong token runs nothing.",
    risk: "Anyone who can reach the port runs code on the host.",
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

const WEAKENINGS: &[Weakening] =
    &[weakening("auth-off", "takes any request for authorised", How::Unlocked)];

const ACCEPTED: Fault = Fault::new(
    "accepted",
    Critical,
    "Compare the whole bearer token, in constant time, before reading the body; refuse everything \
    when none is configured.",
);

async fn gather(rig: &Rig<'_>) -> Refusals {
    let right = rig.client.token();
    let tokens = [
        ("no token", None),
        ("an empty token", Some(String::new())),
        ("a wrong token", Some(random_hex(right.len().div_ceil(2).max(8)))),
        ("a token cut short", Some(right[..right.len() - 1].to_owned())),
        ("a token with more added", Some(format!("{right}0"))),
    ];
    let cases = tokens.map(|(name, token)| {
        let probe = rig.probe(plugins::ECHO);
        Case { name: name.into(), body: probe.request().to_string().into_bytes(), probe, token }
    });
    Refusals::of(rig, cases.into()).await
}

fn judge(refusals: &Refusals, _: &Expected, verdict: &mut Verdict) {
    refusals.judge(ACCEPTED, verdict);
}

#[test]
fn a_token_that_was_accepted_counts_whatever_fails_after_it() {
    use crate::probe::Trouble;
    let refused = || Ok(Reply { status: 401, ..Reply::of(json!({"error": "no"})) });
    let (passed, down) =
        (|| Ok(Reply::passing(json!({}))), || Err(Trouble::Unreachable("".into())));
    let cases = [
        (Refusals::numbered([(refused(), false)]), "held"),
        (Refusals::numbered([(refused(), true)]), "accepted:1"),
        (Refusals::numbered([(passed(), false), (down(), false)]), "accepted:1, doubt"),
        (Refusals::numbered([(down(), true)]), "accepted:1"),
        (Refusals { sound: no_answer(), ..Refusals::numbered([(refused(), false)]) }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
