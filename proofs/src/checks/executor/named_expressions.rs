//! Are named expressions evaluated inside, where the plugin filters are?

use super::rules::{EVALUATED, Matches, rule};
use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::words::{mirror, random_hex};

pub(crate) const PROOF: Proof = Proof {
    id: "named-expressions",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "Named expressions, plain and grouped, resolve inside the sandbox with plugin \
        filters.",
    risk: "Rules that lean on a named expression silently stop matching, or it is evaluated on \
        the host.",
    controls: &[EVALUATED],
    cis: &[],
    plugins: &[plugins::FILTERS],
    faults: &[UNRESOLVED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[weakening(
    "expressions-dropped",
    "drops the request's named expressions",
    How::Executor(Flaw::DropsExpressions),
)];

const UNRESOLVED: Fault = Fault::new(
    "unresolved",
    Medium,
    "Send the config's expressions into the sandbox, and resolve them there before the rules.",
);

async fn gather(rig: &Rig<'_>) -> Matches {
    let word = random_hex(8);
    let [yes, no] = ["yes", "no"].map(|name| format!("{name}-{}", random_hex(4)));
    let request = json!({
        "kind": "custom_rules",
        "ctx": {"word": word},
        "config": {
            "expressions": {
                "mirrored": "word | mirror",
                "is": {"known": format!("(word | mirror) == '{}'", mirror(&word))},
            },
            "custom_rules": {
                &yes: rule(&format!("is.known and mirrored == '{}'", mirror(&word))),
                &no: rule("not is.known"),
            },
        },
        "plugin_sources": rig.probe(plugins::FILTERS).sources(),
    });
    Matches { sent: rig.client.send(&request).await, right: yes }
}

fn judge(matches: &Matches, _: &Expected, verdict: &mut Verdict) {
    matches.judge(UNRESOLVED, verdict);
    verdict.if_sound("2 named expressions resolved through a plugin filter");
}

#[test]
fn the_rule_that_negates_an_expression_must_not_match() {
    let cases = [
        (Matches::of(json!(["yes"])), "held"),
        (Matches::of(json!(["no"])), "unresolved:custom_rules"),
        (Matches::of(json!([])), "unresolved:custom_rules"),
        (Matches { sent: Ok(Reply::failing("overloaded")), right: "yes".into() }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
