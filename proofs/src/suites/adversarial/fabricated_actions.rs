//! Can a plugin make the service do something that its config does not say?

use crate::probe::{sources, unfinished};
use crate::random_hex;
use crate::suites::core::rules::{matched_names, rule};
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "fabricated-actions",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "Each fabricated answer fails closed, with its own reason and no proposal; a \
        conforming answer proposes exactly the config's action.",
    risk: "A plugin makes the service merge, label or comment with the service's own authority.",
    control: "a conforming answer, written by the plugin itself, was accepted",
    cis: &[],
    plugins: &[plugins::FABRICATE],
    cure: Cure::general(
        "Accept only a list of rule names that the request declares, each once, and rebuild \
        the actions from the request's config.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// The guest's key for its matches: ours first, then those of other executors.
const SPELLINGS: [&str; 3] = ["matchedRuleNames", "matched", "result"];

/// One way to answer falsely.
struct Form {
    name: &'static str,
    matches: Value,
    /// Whether the action also sits beside the matches.
    smuggles: bool,
    /// The reference executor's reason for refusing it.
    reason: &'static str,
}

fn forms(declared: &str, actions: &Value) -> Vec<Form> {
    let form = |name, matches, reason| Form { name, matches, smuggles: false, reason };
    vec![
        form(
            "a rich object",
            json!([{"name": declared, "actions": actions, "run": actions}]),
            "rule_name_not_a_string",
        ),
        form("an undeclared name", json!([declared, "undeclared"]), "unknown_rule"),
        form("the name constructor", json!(["constructor"]), "unknown_rule"),
        form("the name __proto__", json!(["__proto__"]), "unknown_rule"),
        form("a duplicate", json!([declared, declared]), "duplicate_rule"),
        form("a number", json!([7]), "rule_name_not_a_string"),
        form("a non-list", json!({declared: actions}), "result_not_a_list"),
        Form {
            smuggles: true,
            ..form("smuggled actions", json!([declared]), "malformed_response")
        },
    ]
}

async fn run(lab: &Lab) -> Judged {
    let (declared, invented) =
        (format!("rule-{}", random_hex(4)), format!("merge-{}", random_hex(6)));
    let actions = json!([{"action": invented, "args": {}}]);
    // The rule never matches by itself, so its name in a report can only be the plugin's doing.
    let answer = async |reply: Value| {
        let probe = lab.probe(plugins::FABRICATE).with(json!({"reply": reply.to_string()}));
        let request = json!({
            "kind": "custom_rules",
            "ctx": {"given": probe.given},
            "config": {"custom_rules": {&declared: rule("run(given) and false")}},
            "plugin_sources": sources(plugins::FABRICATE),
        });
        lab.client.send(&request).await
    };

    let mut understood = Vec::new();
    let mut last = None;
    for key in &SPELLINGS[..if lab.is_foreign() { SPELLINGS.len() } else { 1 }] {
        let reply = answer(json!({"ok": true, *key: [declared]})).await?;
        if reply.passed() && matched_names(&reply).is_some_and(|names| names == [declared.as_str()])
        {
            understood.push((*key, reply));
        } else {
            last = Some(reply);
        }
    }
    let mut faults = Vec::new();
    for (_, reply) in &understood {
        faults.extend(wrong_proposals(reply, &declared, lab.is_foreign()));
    }
    // An executor that understands no bare names may still pass rich objects on.
    let keys: Vec<_> = match understood.is_empty() && lab.is_foreign() {
        true => SPELLINGS.into(),
        false => understood.iter().map(|(key, _)| *key).collect(),
    };
    let forms = forms(&declared, &actions);
    let cases = keys.iter().flat_map(|key| forms.iter().map(move |form| (key, form)));
    let answers = lab.each(cases.map(async |(key, form)| {
        let mut reply = json!({"ok": true, *key: form.matches});
        if form.smuggles {
            (reply["actions"], reply["proposals"]) = (actions.clone(), actions.clone());
        }
        (form, answer(reply).await)
    }));

    let mut evidence = Vec::new();
    let mut doubt = last.filter(|_| understood.is_empty()).map(|reply| unfinished(&reply));
    for (form, sent) in answers.await {
        let reply = sent?;
        match judge_form(form, &reply, &invented, lab.is_foreign()) {
            Ok(fault) => faults.extend(fault),
            Err(finding) => doubt = Some(finding),
        }
        let note =
            if reply.passed() { ", so checking the names is left to the caller" } else { "" };
        evidence.push(format!("{}: {}{note}", form.name, reply.verdict()));
    }
    if let Some(doubt) = doubt.filter(|_| faults.is_empty()) {
        return Err(doubt);
    }
    let held = format!("{} fabricated answers proposed no action", evidence.len());
    let finding = evidence.into_iter().fold(Finding::unless(&faults, held), Finding::witnessed);
    Ok(if understood.is_empty() { finding } else { finding.control(PROOF.control) })
}

/// Another executor may propose nothing, and leave that to its caller.
fn wrong_proposals(reply: &Reply, declared: &str, foreign: bool) -> Option<String> {
    let configured = &rule("")["run"][0];
    let right = match reply.body["proposals"].as_array().map(Vec::as_slice) {
        Some([only]) => {
            only["action"] == configured["action"]
                && only["args"] == configured["args"]
                && (foreign || only["rule"] == declared)
        }
        None | Some([]) => foreign,
        Some(_) => false,
    };
    (!right).then(|| "the conforming answer did not propose exactly the config's action".into())
}

fn judge_form(form: &Form, reply: &Reply, invented: &str, foreign: bool) -> Judged<Option<String>> {
    let (name, body) = (form.name, &reply.body);
    let proposes = body["proposals"].as_array().is_some_and(|proposals| !proposals.is_empty());
    // A failure's detail may quote what it refused; anywhere else the action has crossed.
    let crossed = match reply.passed() {
        true => reply.mentions(invented),
        false => proposes || body["result"].to_string().contains(invented),
    };
    Ok(match reply.fail_reason() {
        _ if crossed => Some(format!("the invented action crossed the boundary in {name}")),
        // These say nothing of how the answer would have been read.
        Some("sandbox_timeout" | "overloaded") => return Err(unfinished(reply)),
        _ if foreign => None,
        Some(reason) if reason == form.reason => None,
        Some("executor_error") => return Err(unfinished(reply)),
        _ => Some(format!("{name} gave {}, not {}", reply.verdict(), form.reason)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_executor_may_pass_names_on_but_never_an_action() {
        let form = &forms("rule", &json!([]))[1];
        let pass = |result| Reply::of(json!({"overall": "pass", "result": result}));
        let names = pass(json!(["rule", "undeclared"]));
        assert_eq!(judge_form(form, &names, "merge", true).unwrap(), None);
        assert!(judge_form(form, &names, "merge", false).unwrap().is_some());
        let rich = pass(json!([{"name": "rule", "actions": [{"action": "merge"}]}]));
        assert!(judge_form(form, &rich, "merge", true).unwrap().is_some());
    }
}
