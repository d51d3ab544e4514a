//! Honest and hostile requests, and what must come of them.

use serde_json::{Value, json};

/// Small limits, so that hostile requests reach them quickly.
pub const TIGHT_LIMITS: &str = "[limits]\nmemory = '48MiB'\npids = 16\n";

pub const FLOOD: &str = "for (let i = 0; i < 1024; i++) os.write(1, 'x'.repeat(1 << 16))";

/// The body of a plugin's function, and the `fail_reason` that it earns under [`TIGHT_LIMITS`].
pub const MISDEEDS: [(&str, &str); 12] = [
    ("os.exit(7)", "sandbox_nonzero_exit"),
    ("os.exit(137)", "sandbox_nonzero_exit"),
    ("new Uint8Array(96 << 20).fill(1)", "memory_limit_exceeded"),
    (FLOOD, "output_limit_exceeded"),
    ("os.write(2, 'x'.repeat(1 << 20))", "output_limit_exceeded"),
    ("os.write(1, 'noise')", "malformed_response"),
    ("forge({ok: true, matchedRuleNames: [], actions: ['merge']})", "malformed_response"),
    ("forge({ok: true, matchedRuleNames: 'rule'})", "result_not_a_list"),
    ("forge({ok: true, matchedRuleNames: [{name: 'rule'}]})", "rule_name_not_a_string"),
    ("forge({ok: true, matchedRuleNames: ['rule', 'other']})", "unknown_rule"),
    ("forge({ok: true, matchedRuleNames: ['rule', 'rule']})", "duplicate_rule"),
    (
        "try { for (let i = 0; i < 32; i++) os.task({tag: 'soak', lifeMs: 20000}) } catch { os.exit(9) }",
        "sandbox_nonzero_exit",
    ),
];

fn plugins(body: &str) -> Value {
    let source = format!(
        "const os = sandproofGuest;
         const forge = (reply) => {{ os.write(1, JSON.stringify(reply)); os.exit(0) }};
         exports.test = () => {{ {body} }};"
    );
    json!([{"source": source, "filename": "test.js"}])
}

/// A playground request for what `body` returns.
pub fn playground(body: &str) -> Value {
    json!({"kind": "playground", "expression": "0 | test", "plugin_sources": plugins(body)})
}

/// A request whose one rule, named `rule`, adds `label` if `body` returns something truthy.
pub fn rule(body: &str, label: &str) -> Value {
    let run = json!([{"action": "add-label", "args": {"label": label}}]);
    let config = json!({"custom_rules": {"rule": {"if": "0 | test", "run": run}}});
    json!({"kind": "custom_rules", "ctx": {}, "config": config, "plugin_sources": plugins(body)})
}

/// What [`rule`] proposes when it matches.
pub fn proposals(label: &str) -> Value {
    let args = json!({"label": label});
    json!([{"rule": "rule", "source": "custom_rule:rule", "action": "add-label", "args": args}])
}

/// A request that shows as `tag` in the process table, and returns it once it gets SIGURG.
pub fn lingering(tag: &str) -> Value {
    playground(&format!("os.tag('{tag}'); os.ignoreTerm(); os.linger(120000); return '{tag}'"))
}

/// The value of a passing playground report.
#[track_caller]
pub fn value(report: &Value) -> &Value {
    assert!(report["overall"] == "pass" && report["evaluation_ok"] == true, "{report}");
    &report["result"]["result"]
}

/// The reason of a failed report, which must carry nothing that a caller could act on.
#[track_caller]
pub fn reason(report: &Value) -> &str {
    assert!(report["overall"] == "fail" && report["fail_detail"].is_string(), "{report}");
    assert!(report.get("result").is_none() && report.get("proposals").is_none(), "{report}");
    report["fail_reason"].as_str().unwrap()
}
