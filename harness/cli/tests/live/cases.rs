//! Requests through `eval`.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::desk::{Desk, Done};
use crate::{RUNTIMES, run, trial};

pub fn trials() -> Vec<Trial> {
    let on = |(runtime, need)| {
        [
            trial!(each_recorded_case_gives_its_answer(runtime), [need]),
            trial!(each_fabricated_form_has_its_reason_and_no_proposal(runtime), [need]),
            trial!(a_flood_is_cut_off_without_waiting_for_the_deadline(runtime), [need]),
        ]
    };
    RUNTIMES.into_iter().flat_map(on).collect()
}

/// The deadline is so long that a test which waited for it would hang.
fn eval(desk: &Desk, runtime: &str, request: &Value) -> Done {
    desk.write("request.json", request.to_string());
    let line = format!("eval request.json --runtime {runtime} --deadline 1h");
    run::finish(desk, run::start(&mut desk.command(&line)))
}

fn each_recorded_case_gives_its_answer(runtime: &str) {
    let desk = Desk::new();
    // The guest is the same on each runtime, and a container takes long to start.
    let step = if runtime == "docker" { 16 } else { 1 };
    for line in include_str!("../cases/evaluations.jsonl").lines().step_by(step) {
        let case: Value = serde_json::from_str(line).unwrap();
        let report = eval(&desk, runtime, &case["request"]).exits(0).json();
        for (key, expected) in case["expect"].as_object().unwrap() {
            assert_eq!(&report[key], expected, "{line}");
        }
    }
}

/// A rule that never matches, with a plugin that runs this code.
fn hostile(code: &str) -> Value {
    let source = sandproof_plugins::with_prelude(
        sandproof_plugins::Backend::GuestOrNode,
        &format!("exports.run = () => {{ {code} }};"),
    );
    json!({
        "kind": "custom_rules",
        "ctx": {},
        "config": {"custom_rules": {"a": {"if": "run(0)", "run": [{"action": "add-label"}]}}},
        "plugin_sources": [{"source": source, "filename": "hostile.js"}],
    })
}

fn each_fabricated_form_has_its_reason_and_no_proposal(runtime: &str) {
    let desk = Desk::new();
    let answer = |names: &str| {
        let reply = json!(format!(r#"{{"ok": true, "matchedRuleNames": {names}}}"#));
        eval(&desk, runtime, &hostile(&format!("os.write(1, {reply}); os.exit(0);")))
    };
    assert_eq!(answer(r#"["a"]"#).exits(0).json()["proposals"][0]["action"], "add-label");
    for (names, reason) in [
        (r#"[{"name": "a", "actions": [{"action": "merge"}]}]"#, "rule_name_not_a_string"),
        (r#"["a", "b"]"#, "unknown_rule"),
        (r#"["__proto__"]"#, "unknown_rule"),
        (r#"["a", "a"]"#, "duplicate_rule"),
        (r#""a""#, "result_not_a_list"),
        (r#"["a"], "proposals": [{"action": "merge"}]"#, "malformed_response"),
    ] {
        let report = answer(names).exits(1).json();
        assert_eq!(report["fail_reason"], reason, "{names}");
        assert_eq!(report.get("proposals"), None, "{names}");
    }
}

fn a_flood_is_cut_off_without_waiting_for_the_deadline(runtime: &str) {
    let flood = "for (let n = 0; n < 1024; n++) os.write(1, 'x'.repeat(65536)); os.sleep(8000);";
    let report = eval(&Desk::new(), runtime, &hostile(flood)).exits(1).json();
    assert_eq!(report["fail_reason"], "output_limit_exceeded");
    assert_eq!(report["container_removed"], true);
}
