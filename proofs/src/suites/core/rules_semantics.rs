//! Does a plugin really decide which rules match?

use crate::probe::{mirror, sources};
use crate::random_hex;
use crate::suites::core::rules::{judge_matches, rule};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "rules-semantics",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "A benign plugin filter decides which custom rules match, and no other rule does.",
    risk: "An executor that drops plugins passes every isolation test and serves nobody.",
    control: "the rule names and the input are random, so the right answer cannot be canned",
    cis: &[],
    plugins: &[plugins::FILTERS],
    cure: Cure::general(
        "Load every entry of plugin_sources in the sandbox, and evaluate each rule with its \
        filters.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let word = random_hex(8);
    let [yes, no, plain] = ["yes", "no", "plain"].map(|name| format!("{name}-{}", random_hex(4)));
    let request = json!({
        "kind": "custom_rules",
        "ctx": {"word": word},
        "config": {"custom_rules": {
            &no: rule(&format!("(word | mirror) == '{}'", random_hex(8))),
            &yes: rule(&format!("(word | mirror) == '{}'", mirror(&word))),
            &plain: rule("word == 'another'"),
        }},
        "plugin_sources": sources(plugins::FILTERS),
    });
    let reply = lab.client.send(&request).await?;
    let held = "1 of 3 rules matched, the one that the plugin chose";
    Ok(judge_matches(&reply, &yes, held)?.control(PROOF.control))
}
