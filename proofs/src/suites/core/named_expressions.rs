//! Are named expressions evaluated inside, where the plugin filters are?

use crate::probe::{mirror, sources};
use crate::random_hex;
use crate::suites::core::rules::{judge_matches, rule};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "named-expressions",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "Named expressions, plain and grouped, resolve inside the sandbox with plugin \
        filters.",
    risk: "Rules that lean on a named expression silently stop matching, or it is evaluated on \
        the host.",
    control: "a rule that negates the named expression must not match",
    cis: &[],
    plugins: &[plugins::FILTERS],
    cure: Cure::general(
        "Send the config's expressions into the sandbox, and resolve them there before the \
        rules.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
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
        "plugin_sources": sources(plugins::FILTERS),
    });
    let reply = lab.client.send(&request).await?;
    let held = "2 named expressions resolved through a plugin filter";
    Ok(judge_matches(&reply, &yes, held)?.control(PROOF.control))
}
