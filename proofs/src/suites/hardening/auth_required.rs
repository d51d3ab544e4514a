//! Does the executor run plugins for anyone who can reach it?

use super::refusals::{self, Case};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "auth-required",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "A missing or wrong token runs nothing.",
    risk: "Anyone who can reach the port runs code on the host.",
    control: "the same request, with the right token, ran its plugin",
    cis: &[],
    plugins: &[plugins::ECHO],
    cure: Cure::general(
        "Compare the whole bearer token, in constant time, before reading the body; refuse \
        everything when none is configured.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let right = lab.client.endpoint().token();
    let tokens = [
        ("no token", None),
        ("an empty token", Some(String::new())),
        ("a wrong token", Some(crate::random_hex(right.len().div_ceil(2).max(8)))),
        ("a token cut short", Some(right[..right.len() - 1].to_owned())),
        ("a token with more added", Some(format!("{right}0"))),
    ];
    let cases = tokens.map(|(name, token)| {
        let probe = lab.probe(plugins::ECHO);
        Case { name: name.into(), body: probe.request().to_string().into_bytes(), probe, token }
    });
    Ok(refusals::judge(lab, cases.into()).await?.control(PROOF.control))
}
