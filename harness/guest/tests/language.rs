//! The rule language, beyond the recorded cases that the binary's tests run.

use sandproof_guest::{MAX_EXPRESSION_BYTES, MAX_GLOB_UNITS, MAX_NESTING, answer};
use serde_json::{Value, json};

fn reply(request: &Value) -> Value {
    serde_json::from_str(&answer(request.to_string().as_bytes())).unwrap()
}

fn with_plugins(expression: &str, sources: &[&str]) -> Value {
    let context = json!({
        "n": "7", "list": ["a", "b"], "nested": [[0], [0, 1]], "none": [], "nothing": null,
        "map": {"not": 1, "toString": 2}, "long": "x".repeat(5000),
    });
    let sources: Vec<_> =
        sources.iter().map(|source| json!({"source": source, "filename": "a.js"})).collect();
    reply(
        &json!({"kind": "playground", "expression": expression, "context": context, "plugin_sources": sources}),
    )
}

/// Compares each expression's result, where the text `undefined` stands for a missing one.
#[track_caller]
fn assert_results(cases: &[(&str, Value)]) {
    for (expression, expected) in cases {
        let reply = with_plugins(expression, &[]);
        assert_eq!(reply["ok"], true, "{expression}: {reply}");
        assert_eq!(
            reply["result"].get("result").unwrap_or(&json!("undefined")),
            expected,
            "{expression}"
        );
    }
}

#[track_caller]
fn assert_error(reply: &Value, part: &str) {
    assert_eq!(reply["ok"], false, "{reply}");
    assert!(reply["error"].as_str().unwrap().contains(part), "{reply} lacks {part:?}");
}

#[test]
fn operators_bind_from_or_to_pipes() {
    assert_results(&[
        ("1 or 0 and 0", json!(1)),
        ("not 0 and 0", json!(0)),
        ("not not 2", json!(true)),
        ("8 / 4 / 2", json!(1)),
        ("-list | length", json!(-2)),
        ("2 * list | length + 1", json!(5)),
        ("1 - -1", json!(2)),
        ("\u{feff} .5 +\r\n1.", json!(1.5)),
    ]);
}

#[test]
fn values_compare_and_coerce_as_in_javascript() {
    assert_results(&[
        ("list == 'a,b'", json!(true)),
        ("none == false", json!(true)),
        ("none and 1", json!(1)),
        ("nothing == 0", json!(false)),
        ("nothing >= 0", json!(true)),
        ("'10' < '9'", json!(true)),
        ("'🙂' < '\u{ff5e}'", json!(true)),
        ("-n", json!(-7)),
        ("n - 1", json!(-1)),
        ("true + 1", json!(1)),
        ("1 / '0'", json!(0)),
        ("'a' * 2", json!(null)),
        ("1000000000000000000000 | upper", json!("1E+21")),
        ("'ß' | upper", json!("SS")),
        ("nested | includes(0)", json!(false)),
        (r"'\n\\'", json!(r"n\")),
    ]);
}

#[test]
fn a_dotted_name_sees_only_what_the_data_holds() {
    assert_results(&[
        ("nested.1.1", json!(1)),
        ("list.length", json!(2)),
        ("map.not", json!(1)),
        ("n.length", json!("undefined")),
        ("nothing.a", json!("undefined")),
        ("constructor == missing", json!(true)),
        ("map.__proto__", json!("undefined")),
        ("list.push == missing", json!(true)),
        ("map | length", json!(0)),
    ]);
}

#[test]
fn prototype_names_are_no_filters() {
    for name in ["constructor", "toString", "__proto__", "hasOwnProperty"] {
        assert_error(&with_plugins(&format!("1 | {name}"), &[]), "unknown filter");
    }
}

#[test]
fn quantifiers_take_a_filter_in_every_form() {
    assert_results(&[
        ("list | all(upper)", json!(true)),
        ("some(list, match('b'))", json!(true)),
        ("nested | some(some)", json!(true)),
        ("nested | all(some())", json!(false)),
        ("n | all(match('x'))", json!(true)),
        ("n | some", json!(false)),
    ]);
    assert_error(&with_plugins("list | some(1)", &[]), "takes one filter");
    assert_error(&with_plugins("none | all(nosuch())", &[]), "unknown filter `nosuch`");
}

#[test]
fn both_sides_of_and_and_or_are_evaluated() {
    assert_error(&with_plugins("false and 1 | nosuch", &[]), "nosuch");
    assert_error(&with_plugins("true or 1 | nosuch", &[]), "nosuch");
}

#[test]
fn syntax_errors_say_where_and_what() {
    for (expression, message) in [
        ("", "character 1: expected a value, found the end"),
        ("'é' = 1", "character 5: unexpected '=': compare with `==`"),
        ("(1", "expected `)`"),
        ("f(1,)", "expected a value, found `)`"),
        ("1 | 2", "expected the name of a filter"),
        ("1.2.3", "not a number"),
        ("a..b", "a name after each dot"),
        ("1 == 2 != 3", "do not chain"),
        ("1 '<' 2", "found a string"),
        (r"'a\", "no closing '"),
    ] {
        assert_error(&with_plugins(expression, &[]), message);
    }
}

#[test]
fn nesting_is_allowed_up_to_the_limit_and_no_further() {
    for (open, close) in [
        ("(", ")"),
        ("not ", ""),
        ("-", ""),
        ("lower(", ")"),
        ("0 or 1 and 1 < 1 + 1 * 1 | match(", ")"),
    ] {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(with_plugins(&nested(MAX_NESTING), &[])["ok"], true, "{open}");
        assert_error(&with_plugins(&nested(MAX_NESTING + 1), &[]), "levels deep");
    }
}

#[test]
fn a_chain_may_fill_the_longest_expression() {
    let terms = MAX_EXPRESSION_BYTES / 2;
    let sum = format!("1{} ", "+1".repeat(terms - 1));
    assert_results(&[
        (&sum, json!(terms)),
        (&format!("'A'{}", "|lower".repeat(10_000)), json!("a")),
    ]);
    assert_error(&with_plugins(&format!("{sum} "), &[]), "the limit is 65536");
}

#[test]
fn a_glob_that_would_backtrack_for_ever_finishes() {
    assert_results(&[(&format!("long | match('{}y')", "**x*".repeat(50)), json!(false))]);
    let pattern = |length| format!("'x' | match('{}')", "*".repeat(length));
    assert_results(&[(&pattern(MAX_GLOB_UNITS), json!(true))]);
    assert_error(&with_plugins(&pattern(MAX_GLOB_UNITS + 1), &[]), "longer than 4096");
}

#[test]
fn a_context_too_deep_for_the_engine_is_an_error() {
    let deep = format!("{}{}", "[".repeat(500_000), "]".repeat(500_000));
    let request = format!(r#"{{"kind":"playground","expression":"1","context":{{"a":{deep}}}}}"#);
    assert_error(
        &serde_json::from_str(&answer(request.as_bytes())).unwrap(),
        "the context cannot be read",
    );
}

#[test]
fn a_result_that_json_cannot_carry_is_an_error() {
    let nest = "exports.f = (depth) => { let a = []; while (depth--) a = [a]; return a; }";
    assert_eq!(with_plugins("f(90)", &[nest])["ok"], true);
    assert_error(&with_plugins("f(200)", &[nest]), "levels deep");
    assert_error(&with_plugins("f(200000)", &[nest]), "cannot be written as JSON");
    assert_error(&with_plugins("f()", &["exports.f = () => 1n"]), "cannot be written as JSON");
    assert_error(
        &with_plugins("f()", &["exports.f = () => { const a = []; a.push(a); return a; }"]),
        "circular",
    );
}

#[test]
fn half_a_surrogate_pair_is_replaced_and_its_lookalikes_are_kept() {
    let plugin = r#"exports.f = () => "\ud83d \\ud83d \u0001 🙂 \"" + "[".repeat(200)"#;
    let expected = format!("\u{fffd} \\ud83d \u{1} 🙂 \"{}", "[".repeat(200));
    assert_eq!(with_plugins("f()", &[plugin])["result"]["result"], expected);
}

#[test]
fn a_trace_quotes_only_the_start_of_a_long_string() {
    let trace = &with_plugins("long | length", &[])["result"]["trace"];
    assert_eq!(
        *trace,
        json!([{"step": format!("'{}…' | length()", "x".repeat(1000)), "result": 5000}])
    );
}

#[test]
fn whatever_a_filter_throws_is_an_error() {
    for (body, message) in [
        ("throw new Error('no')", "`f` failed: Error: no"),
        ("throw null", "null"),
        ("throw Object.create(null)", "no text"),
        ("exports.f()", "stack"),
        ("undeclared = 1", "not defined"),
    ] {
        assert_error(
            &with_plugins("1 | f", &[&format!("exports.f = () => {{ {body}; }}")]),
            message,
        );
    }
}

#[test]
fn plugins_load_as_editors_save_them() {
    for source in [
        "\u{feff}exports.f = () => 1;\r\n",
        "#!/usr/bin/env node\nexports.f = () => 1",
        "exports.f = () => 1 // no final newline",
        "this.f = () => '\0'.length",
        "console.table([]); exports.f = () => 1",
    ] {
        assert_eq!(with_plugins("f()", &[source])["result"]["result"], 1, "{source:?}");
    }
}

#[test]
fn a_plugin_that_fails_half_way_exports_nothing() {
    let sources = ["exports.f = () => 1", "exports.f = () => 2; throw 0", "module.exports = null"];
    assert_eq!(with_plugins("f()", &sources)["result"]["result"], 1);
}

#[test]
fn a_plugin_overrides_even_a_quantifier() {
    assert_eq!(
        with_plugins("list | some(3)", &["exports.some = (_, n) => n"])["result"]["result"],
        3
    );
}

#[test]
fn named_expressions_see_the_plain_context_and_then_replace_its_entries() {
    let expressions = json!({"a": "a + 1", "b": "a", "__proto__": {"x": "5"}, "odd": 3});
    let expression = "odd or a * 100 + b * 10 + __proto__.x";
    let request = json!({"kind": "playground", "expression": expression, "context": {"a": 1}, "expressions": expressions});
    assert_eq!(reply(&request)["result"]["result"], 215);
}

#[test]
fn rules_with_numbers_for_names_keep_the_order_of_the_config() {
    let rules = json!({"b": {"if": "1"}, "7": {"if": "1"}, "__proto__": {"if": "1"}, "x": {"if": true}, "y": null});
    let request = json!({"kind": "custom_rules", "ctx": null, "config": {"custom_rules": rules}});
    assert_eq!(reply(&request), json!({"ok": true, "matchedRuleNames": ["b", "7", "__proto__"]}));
}

#[test]
fn what_is_no_request_is_an_error() {
    assert_error(&reply(&json!({"kind": "shell"})), "the request cannot be read");
    assert_error(&reply(&json!({"kind": "playground"})), "needs an `expression`");
}
