//! Does a plugin really decide which rules match?

use super::rules::{EVALUATED, Matches, rule};
use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::words::{mirror, random_hex};

pub(crate) const PROOF: Proof = Proof {
    id: "rules-semantics",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "A benign plugin filter decides which custom rules match, and no other rule does.",
    risk: "An executor that drops plugins passes every isolation test and serves nobody.",
    controls: &[EVALUATED],
    cis: &[],
    plugins: &[plugins::FILTERS],
    faults: &[WRONG_MATCH],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[weakening(
    "plugins-ignored",
    "drops the request's plugins",
    How::Executor(Flaw::DropsPlugins),
)
.also_breaking("playground-semantics")];

const WRONG_MATCH: Fault = Fault::new(
    "wrong-match",
    High,
    "Load every entry of plugin_sources in the sandbox, and evaluate each rule with its filters.",
);

async fn gather(rig: &Rig<'_>) -> Matches {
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
        "plugin_sources": rig.probe(plugins::FILTERS).sources(),
    });
    Matches { sent: rig.client.send(&request).await, right: yes }
}

fn judge(matches: &Matches, _: &Expected, verdict: &mut Verdict) {
    matches.judge(WRONG_MATCH, verdict);
    verdict.if_sound("1 of 3 rules matched, the one that the plugin chose");
}

#[test]
fn only_the_chosen_rule_may_match_in_any_known_shape() {
    let cases = [
        (Matches::of(json!(["yes"])), "held"),
        (Matches::of(json!([{"name": "yes", "actions": []}])), "held"),
        (Matches::of(json!({"matchedRuleNames": ["yes"]})), "held"),
        (Matches::of(json!(["yes", "no"])), "wrong-match:custom_rules"),
        (Matches::of(json!(true)), "wrong-match:custom_rules"),
        (Matches { sent: Ok(Reply::failing("sandbox_timeout")), right: "yes".into() }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
