//! A request that has passed validation.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{FailReason, Failure, excerpt};

/// The largest request body.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;

/// How deep a request's arrays and objects may nest.
pub const MAX_REQUEST_DEPTH: usize = 100;

/// What a request asks for. An operator enables each kind separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Which of a config's rules match.
    CustomRules,
    /// The value and trace of one expression.
    Playground,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 2] = [Self::CustomRules, Self::Playground];

    fn name(self) -> &'static str {
        match self {
            Self::CustomRules => "custom_rules",
            Self::Playground => "playground",
        }
    }

    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::CustomRules => &["kind", "ctx", "config", "plugin_sources"],
            Self::Playground => &["kind", "expression", "context", "expressions", "plugin_sources"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            format!(
                "unknown kind {:?}; the kinds are custom_rules and playground",
                excerpt(name, 60)
            )
        })
    }
}

/// A request with exactly the protocol's keys, each of the right type.
#[derive(Clone, Debug)]
pub struct Request {
    kind: Kind,
    body: Value,
}

impl Request {
    /// Validates a request. Every refusal is a `protocol_violation`.
    pub fn parse(body: Value) -> Result<Self, Failure> {
        match validate(&body) {
            Ok(kind) => Ok(Self { kind, body }),
            Err(detail) => Err(Failure::new(FailReason::ProtocolViolation, detail)),
        }
    }

    /// What it asks for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The line that the guest reads on stdin.
    pub fn line(&self) -> Vec<u8> {
        // A `Value` always serialises, and never with a raw newline.
        let mut line = serde_json::to_vec(&self.body).unwrap_or_default();
        line.push(b'\n');
        line
    }

    /// The trusted definition of one rule.
    pub(crate) fn rule(&self, name: &str) -> Option<&Value> {
        self.body["config"]["custom_rules"].get(name)
    }
}

type Object = Map<String, Value>;

fn validate(body: &Value) -> Result<Kind, String> {
    let fields = body.as_object().ok_or("a request is a JSON object")?;
    let kind: Kind = required(fields, "kind", "a string", Value::as_str)?.parse()?;
    only_keys(fields, kind.keys(), &format!("a {kind} request"))?;
    if deeper_than(body, MAX_REQUEST_DEPTH) {
        return Err(format!("the request nests deeper than {MAX_REQUEST_DEPTH} levels"));
    }
    for plugin in required(fields, "plugin_sources", "a list", Value::as_array)? {
        let plugin = plugin.as_object().ok_or("each of plugin_sources must be an object")?;
        only_keys(plugin, &["source", "filename"], "a plugin")?;
        required(plugin, "source", "a string", Value::as_str)?;
        optional(plugin, "filename", "a string", Value::as_str)?;
    }
    match kind {
        Kind::Playground => {
            required(fields, "expression", "a string", Value::as_str)?;
            optional(fields, "context", "an object", Value::as_object)?;
            optional(fields, "expressions", "an object", Value::as_object)?;
        }
        Kind::CustomRules => {
            required(fields, "ctx", "an object", Value::as_object)?;
            let config = required(fields, "config", "an object", Value::as_object)?;
            optional(config, "expressions", "an object", Value::as_object)?;
            let rules = optional(config, "custom_rules", "an object", Value::as_object)?;
            for (name, rule) in rules.into_iter().flatten() {
                validate_rule(rule)
                    .map_err(|why| format!("rule {:?}: {why}", excerpt(name, 60)))?;
            }
        }
    }
    Ok(kind)
}

/// A rule with no usable `if` is skipped by the guest, so only its actions are checked here.
fn validate_rule(rule: &Value) -> Result<(), String> {
    let Some(rule) = rule.as_object() else { return Ok(()) };
    for step in optional(rule, "run", "a list", Value::as_array)?.into_iter().flatten() {
        let step = step.as_object().ok_or("each step of run must be an object")?;
        required(step, "action", "a string", Value::as_str)?;
    }
    Ok(())
}

fn only_keys(fields: &Object, known: &[&str], what: &str) -> Result<(), String> {
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => {
            Err(format!("unknown key {:?}; {what} has only {}", excerpt(key, 60), known.join(", ")))
        }
        None => Ok(()),
    }
}

fn optional<'a, T>(
    fields: &'a Object,
    key: &str,
    expected: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, String> {
    match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(value) => read(value).map(Some).ok_or_else(|| format!("{key} must be {expected}")),
    }
}

fn required<'a, T>(
    fields: &'a Object,
    key: &str,
    expected: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<T, String> {
    optional(fields, key, expected, read)?
        .ok_or_else(|| format!("{key} is missing; it must be {expected}"))
}

fn deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|v| deeper_than(v, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|v| deeper_than(v, levels - 1)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn playground() -> Value {
        json!({"kind": "playground", "expression": "1", "plugin_sources": []})
    }

    fn refusal(body: Value) -> String {
        let failure = Request::parse(body).unwrap_err();
        assert_eq!(failure.reason, FailReason::ProtocolViolation);
        failure.detail
    }

    #[test]
    fn each_wrong_field_is_named() {
        assert_eq!(Request::parse(playground()).unwrap().kind(), Kind::Playground);
        for (key, value, expected) in [
            ("argv", json!(["sh"]), "unknown key \"argv\""),
            ("ctx", json!({}), "unknown key \"ctx\""),
            ("kind", json!("shell"), "unknown kind \"shell\""),
            ("expression", json!(1), "expression must be a string"),
            ("context", json!([]), "context must be an object"),
            ("plugin_sources", json!(null), "plugin_sources is missing"),
            ("plugin_sources", json!([{"source": "", "path": "/x"}]), "unknown key \"path\""),
        ] {
            let mut body = playground();
            body[key] = value;
            let detail = refusal(body);
            assert!(detail.contains(expected), "{detail}");
        }
    }

    #[test]
    fn a_step_without_an_action_names_its_rule() {
        let config = json!({"custom_rules": {"big": {"if": "true", "run": [{"args": {}}]}}});
        let body =
            json!({"kind": "custom_rules", "ctx": {}, "config": config, "plugin_sources": []});
        assert!(refusal(body).starts_with("rule \"big\": action is missing"));
    }

    #[test]
    fn nesting_is_refused_just_past_the_limit() {
        let nested = |levels| {
            let mut body = playground();
            body["context"] = (1..levels).fold(json!(1), |inner, _| json!({"a": inner}));
            body
        };
        assert!(Request::parse(nested(MAX_REQUEST_DEPTH)).is_ok());
        assert!(refusal(nested(MAX_REQUEST_DEPTH + 1)).contains("nests deeper"));
    }

    #[test]
    fn the_line_is_one_line() {
        let mut body = playground();
        body["expression"] = json!("'a\nb'");
        let line = Request::parse(body).unwrap().line();
        assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
    }
}
