//! Writing custom rules, and reading which of them an executor says matched.

use sandproof_secrets::quote;

use crate::checks::prelude::*;

pub(crate) const EVALUATED: Control = Control::new(
    "the executor passed a request whose rule names and input are random, so that no answer can be canned",
);

/// A rule with one harmless action.
pub(crate) fn rule(condition: &str) -> Value {
    json!({"if": condition, "run": [{"action": "add-label", "args": {"label": "sandproof"}}]})
}

/// The names in a result, in any of the shapes that executors give it.
pub(crate) fn matched_names(reply: &Reply) -> Option<Vec<&str>> {
    let result = &reply.body["result"];
    let entries = [result, &result["matchedRuleNames"], &result["matched"]]
        .into_iter()
        .find_map(Value::as_array)?;
    entries.iter().map(|entry| entry.as_str().or(entry["name"].as_str())).collect()
}

/// The answer to a request in which exactly one rule should match.
#[derive(Serialize, Deserialize)]
pub(crate) struct Matches {
    pub sent: Sent,
    /// That rule's random name.
    pub right: String,
}

impl Matches {
    pub fn judge(&self, fault: Fault, verdict: &mut Verdict) {
        let reply = Reply::of_a_pass(&self.sent);
        let Some(reply) = verdict.control_known(EVALUATED, &reply) else { return };
        let (right, result) = (&self.right, quote(&reply.body["result"].to_string(), 200));
        if matched_names(reply).is_none_or(|names| names != [right]) {
            let seen = format!("only {right} should match, but the result is {result}");
            verdict.find(fault, "custom_rules", seen);
        }
        verdict.witnessed(format!("the result {result} was compared with the random {right}"));
    }

    #[cfg(test)]
    pub fn of(result: Value) -> Self {
        Self { sent: Ok(Reply::passing(result)), right: "yes".into() }
    }
}
