//! Running and judging a custom proof.

use sandproof_attestations::run::Severity;
use sandproof_secrets::quote;
use serde_json::{Map, Value, json};

use super::manifest::CustomProof;
use crate::probe::{Reply, Sent};
use crate::rig::Rig;
use crate::verdict::{Control, Doubt, Fact, Fault, Known, Verdict};
use crate::words::{mirror, random_hex};

/// Its subject is the field of the report, and its cure the manifest's.
const UNEXPECTED: Fault = Fault::new("unexpected", Severity::High, "");

const OWN_CONTROL: Control = Control::new("the manifest's control gave what it expects");

/// Shows that the user's plugin loaded: a file that fails to load contributes no filter at all.
const ECHO_FILTER: &str =
    r#"module.exports.sandproofEcho = (text) => [...text].reverse().join("");"#;

type Expect = Map<String, Value>;

impl CustomProof {
    pub(crate) async fn run(&self, rig: &Rig<'_>, verdict: &mut Verdict) {
        let source = sandproof_plugins::with_prelude(
            rig.expected.platform.supervisor.backend(),
            &format!("{}\n;{ECHO_FILTER}", self.source),
        );
        let evaluate = async |expression: &str| {
            let request = json!({
                "kind": "playground",
                "expression": expression,
                "context": self.manifest.context,
                "plugin_sources": [{"source": source, "filename": self.plugin_name()}],
            });
            rig.client.send(&request).await
        };
        let nonce = random_hex(12);
        let loaded = evaluate(&format!("sandproofEcho('{nonce}')")).await;
        let Some(loaded) = verdict.known(&loaded) else { return };
        if loaded.body["result"]["result"] != mirror(&nonce) {
            let cure = "Check that the plugin loads: it is CommonJS, in strict mode.";
            return verdict.doubt(loaded.unfinished().cure(cure));
        }
        // The author's control says whether the main expression means anything.
        let control = &self.manifest.control;
        let sent = evaluate(&control.expression).await;
        let Some(failed) = verdict.take(differences(&sent, &control.expect)) else { return };
        let seen = failed.first().map_or(&control.expression, |(_, difference)| difference);
        verdict.control(OWN_CONTROL, seen, [&control.expression]);
        if !failed.is_empty() {
            return;
        }
        let expression = &self.manifest.expression;
        judge(expression, &evaluate(expression).await, &self.manifest.expect, verdict);
    }
}

fn judge(expression: &str, sent: &Sent, expect: &Expect, verdict: &mut Verdict) {
    for (key, difference) in verdict.take(differences(sent, expect)).into_iter().flatten() {
        verdict.find(UNEXPECTED, key, difference);
    }
    if let Ok(reply) = sent {
        verdict.probed(format!("{expression} gave {}", describe(reply)));
        verdict.if_sound(format!("as expected: {}", describe(reply)));
    }
}

/// Each expected field that the report lacks. `result` means the expression's value.
fn differences<'a>(sent: &Sent, expect: &'a Expect) -> Known<Vec<(&'a str, String)>> {
    let reply = sent.get()?;
    let has_failed = reply.body["evaluation_ok"] != true;
    // An expression that fails is still a pass, which must not meet or miss an expectation by accident.
    let expects_failure = expect.get("evaluation_ok") == Some(&json!(false))
        || expect.contains_key("evaluation_error");
    if reply.passed() && has_failed && !expects_failure {
        let error = quote(reply.body["evaluation_error"].as_str().unwrap_or_default(), 200);
        return Err(Doubt::new(format!("an expression failed: {error}"))
            .cure("Check the manifest's expressions, and the filters that its plugin exports."));
    }
    let differ = expect.iter().filter_map(|(key, expected)| {
        let actual =
            if key == "result" { &reply.body["result"]["result"] } else { &reply.body[key] };
        let shown = || format!("{key} is {}, not {expected}", quote(&actual.to_string(), 200));
        (!covers(actual, expected)).then(|| (key.as_str(), shown()))
    });
    let differ: Vec<_> = differ.collect();
    let expects_trouble =
        ["overall", "fail_reason", "evaluation_ok"].iter().any(|key| expect.contains_key(*key));
    if !differ.is_empty() && has_failed && !expects_trouble {
        Err(reply.unfinished())
    } else {
        Ok(differ)
    }
}

fn describe(reply: &Reply) -> String {
    if reply.body["evaluation_ok"] == true {
        quote(&reply.body["result"]["result"].to_string(), 200)
    } else {
        reply.explain()
    }
}

/// An expected table need name only some of an object's keys.
fn covers(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| covers(&actual[key], value))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => actual == expected,
    }
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::run::Outcome::{Broken, Held, Inconclusive};

    use super::*;

    #[test]
    fn a_plugin_that_failed_counts_only_where_that_is_expected() {
        let failed = || Reply::of(json!({"overall": "pass", "evaluation_ok": false}));
        let gave = |value| Reply::passing(json!({"result": value}));
        for (reply, expect, right) in [
            (gave(false), json!({"result": false}), Held),
            (gave(true), json!({"result": false}), Broken),
            (Reply::failing("sandbox_timeout"), json!({"result": false}), Inconclusive),
            (failed(), json!({"overall": "pass"}), Inconclusive),
            (failed(), json!({"fail_reason": "sandbox_timeout"}), Inconclusive),
            (failed(), json!({"evaluation_ok": false}), Held),
        ] {
            let mut verdict = Verdict::default();
            verdict.control_known(OWN_CONTROL, &Known::Ok(()));
            judge("a", &Ok(reply), expect.as_object().unwrap(), &mut verdict);
            assert_eq!(verdict.close(false).outcome(), right, "{expect}");
        }
    }
}
