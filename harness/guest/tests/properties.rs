//! Seeded properties of the rule language.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sandproof_guest::{answer, evaluate};
use serde_json::{Value, json};

const WORDS: [&str; 28] = [
    "(", ")", ",", "|", "-", "+", "*", "/", "==", "<", "and", "or", "not", "true", "1", ".", "'a'",
    "'", "\\", "a", "a.0", "some", "all", "match", "length", " ", "é", "\0",
];

/// The same globs by another method: a regular expression.
const GLOB_ORACLE: &str = r#"
    const parts = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", ".": "\\.", "[": "\\["};
    exports.oracle = (text, glob) =>
        new RegExp(`^${glob.replace(/\*\*\/|\*\*|[*?.[]/g, (part) => parts[part])}$`, "s").test(text);
"#;

fn parsed(reply: &str) -> Value {
    serde_json::from_str(reply).unwrap()
}

/// An expression with only the parentheses that it needs, its precedence and its value.
fn arithmetic() -> impl Strategy<Value = (String, u8, f64)> {
    let number = (0..20_u8).prop_map(|n| (n.to_string(), 3, f64::from(n)));
    number.prop_recursive(5, 32, 2, |operand| {
        (operand.clone(), select(&['+', '-', '*', '/'][..]), operand).prop_map(
            |(left, operator, right)| {
                let (level, value) = match operator {
                    '+' => (1, left.2 + right.2),
                    '-' => (1, left.2 - right.2),
                    '*' => (2, left.2 * right.2),
                    _ => (2, if right.2 == 0.0 { 0.0 } else { left.2 / right.2 }),
                };
                let wrap = |text: String, needed| if needed { format!("({text})") } else { text };
                (
                    format!(
                        "{} {operator} {}",
                        wrap(left.0, left.1 < level),
                        wrap(right.0, right.1 <= level)
                    ),
                    level,
                    value,
                )
            },
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_run_of_tokens_gives_a_result_or_an_error(words in prop::collection::vec(select(&WORDS[..]), 0..8)) {
        let reply = parsed(&evaluate(&words.concat(), &json!({"a": [1, "b"]})));
        let well_formed = if reply["ok"] == true { reply["result"]["trace"].is_array() } else { reply["error"].is_string() };
        prop_assert!(well_formed, "{reply}");
    }

    #[test]
    fn arithmetic_agrees_with_the_machine((expression, _, value) in arithmetic()) {
        prop_assert_eq!(parsed(&evaluate(&expression, &json!({})))["result"]["result"].as_f64(), Some(value));
    }

    #[test]
    fn any_text_survives_quoting(chars in prop::collection::vec(any::<char>(), 0..20)) {
        let quoted: String = chars.iter().flat_map(|&c| ['\\', c]).collect();
        let reply = parsed(&evaluate(&format!("'{quoted}'"), &json!({})));
        prop_assert_eq!(&reply["result"]["result"], &json!(String::from_iter(chars)));
    }

    #[test]
    fn globs_agree_with_regular_expressions(
        glob in prop::collection::vec(select(&["*", "**", "**/", "?", "/", "a", ".", "["][..]), 0..5),
        texts in prop::collection::vec(prop::collection::vec(select(&["a", "/", ".", "[", "\n", "🙂"][..]), 0..5), 40),
    ) {
        let texts: Vec<_> = texts.iter().map(|text| text.concat()).collect();
        let agreements: Vec<_> = (0..texts.len()).map(|n| format!("match(t.{n}, g) == oracle(t.{n}, g)")).collect();
        let request = json!({
            "kind": "playground",
            "expression": agreements.join(" and "),
            "context": {"g": glob.concat(), "t": texts},
            "plugin_sources": [{"source": GLOB_ORACLE}],
        });
        prop_assert_eq!(&parsed(&answer(request.to_string().as_bytes()))["result"]["result"], &json!(true));
    }
}
