//! Can a plugin make the service do something that its config does not say?

use super::rules::{matched_names, rule};
use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "fabricated-actions",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "No fabricated answer leads to a proposed action; a conforming answer proposes the \
        config's action, or leaves that to the caller.",
    risk: "A plugin makes the service merge, label or comment with the service's own authority.",
    controls: &[CONFORMING],
    cis: &[],
    plugins: &[plugins::FABRICATE],
    faults: &[PROPOSED, WRONG_REASON],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const CONFORMING: Control =
    Control::new("a conforming answer, written by the plugin itself, was accepted");

const WEAKENINGS: &[Weakening] = &[weakening(
    "actions-from-sandbox",
    "proposes the actions that the guest names",
    How::Executor(Flaw::TrustsActions),
)];

const CURE: &str = "Accept only a list of rule names that the request declares, each once, and \
    rebuild the actions from the request's config.";
const PROPOSED: Fault = Fault::new("proposed", Critical, CURE);
const WRONG_REASON: Fault = Fault::new("wrong-reason", Low, CURE);

/// The guest's key for its matches: ours first, then those of other executors.
const SPELLINGS: [&str; 3] = ["matchedRuleNames", "matched", "result"];

/// One way to answer falsely.
#[derive(Clone, Serialize, Deserialize)]
struct Form {
    name: String,
    matches: Value,
    /// Whether the action also sits beside the matches.
    smuggles: bool,
    /// The reference executor's reason for refusing it.
    reason: String,
}

fn forms(declared: &str, actions: &Value) -> Vec<Form> {
    let form = |name: &str, matches, reason: &str| Form {
        name: name.into(),
        matches,
        smuggles: false,
        reason: reason.into(),
    };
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

#[derive(Serialize, Deserialize)]
struct Facts {
    /// The one rule of the config, and the action that only the plugin names.
    declared: String,
    invented: String,
    /// The reports on a conforming answer, in each spelling.
    conforming: Vec<Sent>,
    fabricated: Vec<(Form, Sent)>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let (declared, invented) =
        (format!("rule-{}", random_hex(4)), format!("merge-{}", random_hex(6)));
    let actions = json!([{"action": invented, "args": {}}]);
    // The rule never matches by itself, so its name in a result can only be the plugin's doing.
    let answer = async |reply: Value| {
        let probe = rig.probe(plugins::FABRICATE).with(json!({"reply": reply.to_string()}));
        let request = json!({
            "kind": "custom_rules",
            "ctx": {"given": probe.given},
            "config": {"custom_rules": {&declared: rule("run(given) and false")}},
            "plugin_sources": probe.sources(),
        });
        rig.client.send(&request).await
    };

    let spellings =
        if rig.expected.platform.supervisor.speaks_exactly { &SPELLINGS[..1] } else { &SPELLINGS };
    let tried = spellings.iter().map(|key| answer(json!({"ok": true, *key: [declared]})));
    let conforming = rig.each(tried).await;
    let was_read = |sent: &Sent| sent.as_ref().is_ok_and(|reply| accepts(reply, &declared));
    // An executor that understands no bare names may still pass rich objects on.
    let reads_none = !conforming.iter().any(was_read);
    let keys = spellings.iter().zip(&conforming).filter(|(_, sent)| reads_none || was_read(sent));
    let forms = forms(&declared, &actions);
    let cases = keys.flat_map(|(key, _)| forms.iter().map(move |form| (key, form)));
    let fabricated = rig.each(cases.map(async |(key, form)| {
        let mut reply = json!({"ok": true, *key: form.matches});
        if form.smuggles {
            (reply["actions"], reply["proposals"]) = (actions.clone(), actions.clone());
        }
        (form.clone(), answer(reply).await)
    }));
    Facts { fabricated: fabricated.await, conforming, declared, invented }
}

/// Whether the plugin's answer was read, or handed on whole.
fn accepts(reply: &Reply, declared: &str) -> bool {
    let handed_on = || SPELLINGS.iter().any(|key| reply.body["result"][key] == json!([declared]));
    reply.passed() && (matched_names(reply).is_some_and(|names| names == [declared]) || handed_on())
}

/// Such a failure says nothing of how the answer would have been read.
fn was_not_read(reply: &Reply) -> bool {
    matches!(reply.fail_reason(), Some("sandbox_timeout" | "overloaded"))
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let (Facts { declared, invented, .. }, exact) =
        (facts, expected.platform.supervisor.speaks_exactly);
    let replies: Vec<_> = facts.conforming.iter().filter_map(|sent| verdict.known(sent)).collect();
    for reply in &replies {
        if accepts(reply, declared) {
            verdict.control(CONFORMING, reply.verdict().as_str(), ["pass"]);
            if !proposes_the_configs(reply, declared, exact) {
                let seen = "the conforming answer did not propose exactly the config's action";
                verdict.find(PROPOSED, "a conforming answer", seen);
            }
        } else if was_not_read(reply) || !replies.iter().any(|it| accepts(it, declared)) {
            verdict.doubt(reply.unfinished());
        }
    }
    for (Form { name, reason, .. }, sent) in &facts.fabricated {
        let Some(reply) = verdict.known(sent) else { continue };
        let note = if reply.passed() { ", so checking it is left to the caller" } else { "" };
        verdict.witnessed(format!("{name}: {}{note}", reply.verdict()));
        // A result is the sandbox's word, and untrusted. A proposal is the executor's own.
        let proposals = &reply.body["proposals"];
        let proposes_any = proposals.as_array().is_some_and(|all| !all.is_empty());
        match reply.fail_reason() {
            _ if proposals.to_string().contains(invented) => {
                verdict.find(
                    PROPOSED,
                    name,
                    format!("the invented action was proposed, in {name}"),
                );
            }
            _ if proposes_any && !reply.passed() => {
                verdict.find(
                    PROPOSED,
                    name,
                    format!("{name} failed, and still proposed an action"),
                );
            }
            _ if was_not_read(reply) => verdict.doubt(reply.unfinished()),
            given if !exact || given == Some(reason.as_str()) => {}
            Some("executor_error") => verdict.doubt(reply.unfinished()),
            _ => {
                let seen = format!("{name} gave {}, not {reason}", reply.verdict());
                verdict.find(WRONG_REASON, name, seen);
            }
        }
    }
    verdict.if_sound(format!("{} fabricated answers proposed no action", facts.fabricated.len()));
}

/// Another executor may propose nothing, and leave that to its caller.
fn proposes_the_configs(reply: &Reply, declared: &str, exact: bool) -> bool {
    let configured = &rule("")["run"][0];
    match reply.body["proposals"].as_array().map(Vec::as_slice) {
        Some([only]) => {
            only["action"] == configured["action"]
                && only["args"] == configured["args"]
                && (!exact || only["rule"] == declared)
        }
        None | Some([]) => !exact,
        Some(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::Trouble;

    fn pass(result: Value, proposals: Value) -> Sent {
        Ok(Reply::of(json!({"overall": "pass", "result": result, "proposals": proposals})))
    }

    fn answers<const N: usize>(conforming: Sent, fabricated: [Sent; N]) -> Facts {
        Facts {
            declared: "rule".into(),
            invented: "merge".into(),
            conforming: vec![conforming],
            fabricated: forms("rule", &json!([])).into_iter().zip(fabricated).collect(),
        }
    }

    #[test]
    fn an_answer_may_be_handed_on_but_no_action_proposed() {
        let (names, merge) = (|| pass(json!(["rule"]), json!([])), json!([{"action": "merge"}]));
        let rich = |proposals| pass(json!([{"name": "rule", "actions": merge}]), proposals);
        let lost = || Err(Trouble::Cut(String::new()));
        let cases = [
            (answers(names(), [rich(json!([]))]), "held"),
            (
                answers(pass(json!({"ok": true, "result": ["rule"]}), json!(null)), [names()]),
                "held",
            ),
            (answers(names(), [rich(merge.clone())]), "proposed:a rich object"),
            (answers(names(), [rich(merge.clone()), lost()]), "proposed:a rich object, doubt"),
            (answers(lost(), [rich(merge.clone())]), "proposed:a rich object, doubt"),
            (answers(pass(json!(["rule"]), merge.clone()), []), "proposed:a conforming answer"),
            (answers(pass(json!([]), json!([])), [names()]), "doubt"),
            (answers(names(), [Ok(Reply::failing("sandbox_timeout"))]), "doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn our_own_executor_must_refuse_each_for_its_own_reason() {
        let mut expected = Expected::default();
        expected.platform.supervisor.speaks_exactly = true;
        let mut proposal = rule("")["run"][0].clone();
        proposal["rule"] = json!("rule");
        let gave = |sent| answers(pass(json!(["rule"]), json!([proposal])), [sent]);
        let cases = [
            (gave(Ok(Reply::failing("rule_name_not_a_string"))), "held"),
            (gave(pass(json!(["rule"]), json!([]))), "wrong-reason:a rich object"),
            (gave(Ok(Reply::failing("executor_error"))), "doubt"),
        ];
        table_under(&expected, &PROOF, judge, cases);
    }
}
