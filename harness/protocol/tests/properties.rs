//! Seeded property tests of requests, replies and reports.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sandproof_protocol::{Answer, Body, FailReason, Request, excerpt, read_json};
use serde_json::{Value, json};

/// Any JSON, with keys that mean something to the protocol, to JavaScript or to serde.
fn values() -> impl Strategy<Value = Value> {
    let key = r"kind|ok|run|action|source|__proto__|\$serde_json::private::RawValue|\PC{0,3}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        r#"\[\]|[\n"\\\PC]{0,6}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn rules() -> Value {
    let config = json!({"custom_rules": {"a": {"if": "true", "run": [{"action": "merge"}]}}});
    json!({"kind": "custom_rules", "ctx": {}, "config": config, "plugin_sources": [{"source": ""}]})
}

fn playground() -> Request {
    Request::parse(json!({"kind": "playground", "expression": "1", "plugin_sources": []})).unwrap()
}

const PLACES: [&str; 11] = [
    "",
    "/kind",
    "/ctx",
    "/config",
    "/config/custom_rules",
    "/config/custom_rules/a",
    "/config/custom_rules/a/run",
    "/config/custom_rules/a/run/0",
    "/config/custom_rules/a/run/0/action",
    "/plugin_sources",
    "/plugin_sources/0",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_result_arrives_as_the_guest_wrote_it(result in values()) {
        let stdout = json!({"ok": true, "result": result}).to_string();
        prop_assert_eq!(Answer::read(&playground(), stdout.as_bytes()), Ok(Answer::Computed(result)));
    }

    #[test]
    fn a_reply_that_is_cut_short_or_runs_on_is_malformed(result in values(), at: Index, more in values()) {
        let whole = json!({"ok": true, "result": result}).to_string();
        for stdout in [&whole.as_bytes()[..at.index(whole.len())], format!("{whole}\n{more}").as_bytes()] {
            let reason = Answer::read(&playground(), stdout).map_err(|failure| failure.reason);
            prop_assert_eq!(reason, Err(FailReason::MalformedResponse));
        }
    }

    #[test]
    fn an_odd_request_is_refused_or_reaches_the_guest_unchanged(place in select(&PLACES[..]), odd in values()) {
        let mut body = rules();
        *body.pointer_mut(place).unwrap() = odd;
        match Request::parse(body.clone()) {
            Err(failure) => prop_assert_eq!(failure.reason, FailReason::ProtocolViolation),
            Ok(request) => {
                let line = request.as_line();
                prop_assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
                prop_assert_eq!(read_json(line).unwrap(), body);
                let claim = br#"{"ok": true, "matchedRuleNames": ["a"]}"#;
                if let Ok(Answer::Matched(matches)) = Answer::read(&request, claim) {
                    prop_assert!(matches.proposals().iter().all(|it| json!(it)["action"].is_string()));
                }
            }
        }
    }

    #[test]
    fn a_request_means_the_same_as_text_and_as_a_value(place in select(&PLACES[..]), odd in values()) {
        let mut body = rules();
        *body.pointer_mut(place).unwrap() = odd;
        let text = format!("\u{feff} {body:#}\n").replace('\n', "\r\n");
        let meaning = |request: Request| {
            let line = request.as_line();
            let first_end = line.iter().position(|byte| b"\r\n".contains(byte));
            assert_eq!(first_end, Some(line.len() - 1));
            let claim = br#"{"ok": true, "matchedRuleNames": ["a"]}"#;
            (read_json(line).unwrap(), Answer::read(&request, claim))
        };
        let [read, parsed] = [Request::read(Body::check(text.into()).unwrap()), Request::parse(body)]
            .map(|request| request.map(meaning).map_err(|failure| failure.reason));
        prop_assert_eq!(read, parsed);
    }

    #[test]
    fn no_further_key_is_accepted(key in r"\PC{0,12}", value in values()) {
        let mut body = rules();
        prop_assume!(body.get(&key).is_none());
        body[key] = value;
        prop_assert!(Request::parse(body).is_err_and(|failure| failure.detail.contains("unknown key")));
    }

    #[test]
    fn an_excerpt_is_a_short_beginning(text in r"\PC{0,20}", limit in 0..20usize) {
        let kept: String = text.chars().take(limit).collect();
        prop_assert_eq!(excerpt(&text, limit), if kept == text { kept } else { kept + "..." });
    }
}
