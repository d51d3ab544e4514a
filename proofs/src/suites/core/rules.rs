//! Writing custom rules, and reading which of them an executor says matched.

use sandproof_protocol::excerpt;

use crate::probe::unfinished;
use crate::suites::prelude::*;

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

/// Held if exactly this rule matched.
pub(crate) fn judge_matches(reply: &Reply, expected: &str, held: &str) -> Judged {
    if !reply.passed() {
        return Err(unfinished(reply));
    }
    let result = excerpt(&reply.body["result"].to_string(), 200);
    let finding = match matched_names(reply) {
        Some(names) if names == [expected] => Finding::held(held),
        _ => Finding::broken(format!("only {expected} should match, but the result is {result}")),
    };
    Ok(finding.witnessed(format!("the result is {result}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_shape_of_result_is_read() {
        for result in [
            json!(["a"]),
            json!([{"name": "a", "actions": []}]),
            json!({"matchedRuleNames": ["a"]}),
        ] {
            let reply = Reply::of(json!({"overall": "pass", "result": result}));
            assert_eq!(outcome(judge_matches(&reply, "a", "")), Held);
            assert_eq!(outcome(judge_matches(&reply, "b", "")), Broken);
        }
    }
}
