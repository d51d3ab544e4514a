//! A request that has passed validation.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::body::Body;
use crate::excerpt::excerpt;
use crate::failure::{Failure, violation};
use crate::json::written_length;
use crate::limits::{MAX_REPEATED_NAMES, MAX_REQUEST_DEPTH};

/// White space that may be sent ahead of a request. The guest then says which container it is in.
pub const ASKS_FOR_CONTAINER: &[u8] = b"\t";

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
    line: Vec<u8>,
    /// The config's `custom_rules`, which is all that is needed of it once the guest has its line.
    rules: Value,
}

impl Request {
    /// Validates a request. Every refusal is a `protocol_violation`.
    pub fn parse(body: Value) -> Result<Self, Failure> {
        let kind = validate(&body, deeper_than(&body, MAX_REQUEST_DEPTH)).map_err(violation)?;
        // A `Value` always serialises, and never with a raw newline.
        Ok(Self::new(kind, serde_json::to_vec(&body).unwrap_or_default(), body))
    }

    /// Validates a request as [`parse`](Self::parse) does, but leaves its context as text.
    pub fn read(body: Body) -> Result<Self, Failure> {
        let outline = body.outline()?;
        let kind = validate(&outline, body.depth() > MAX_REQUEST_DEPTH).map_err(violation)?;
        Ok(Self::new(kind, body.into_one_line(), outline))
    }

    fn new(kind: Kind, mut line: Vec<u8>, mut body: Value) -> Self {
        line.reserve_exact(1);
        line.push(b'\n');
        let rules = body.pointer_mut("/config/custom_rules").map(Value::take).unwrap_or_default();
        Self { kind, line, rules }
    }

    /// What it asks for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The line that the guest reads on stdin.
    pub fn as_line(&self) -> &[u8] {
        &self.line
    }

    /// The trusted definition of one rule.
    pub(crate) fn rule(&self, name: &str) -> Option<&Value> {
        self.rules.get(name)
    }
}

type Object = Map<String, Value>;

fn validate(body: &Value, is_too_deep: bool) -> Result<Kind, String> {
    let fields = body.as_object().ok_or("a request is a JSON object")?;
    let kind: Kind = required(fields, "kind", "a string", Value::as_str)?.parse()?;
    only_keys(fields, kind.keys(), &format!("a {kind} request"))?;
    if is_too_deep {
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
            let mut repeated = 0_usize;
            for (name, rule) in rules.into_iter().flatten() {
                let refuse = |why| format!("rule {:?}: {why}", excerpt(name, 60));
                let steps = validate_rule(rule).map_err(refuse)?;
                repeated = repeated.saturating_add(written_length(name).saturating_mul(steps));
                if repeated > MAX_REPEATED_NAMES {
                    return Err(refuse(format!(
                        "each step's proposal repeats its rule's name, and that passes the limit \
                         of {} MiB in all; use shorter names or fewer steps",
                        MAX_REPEATED_NAMES >> 20
                    )));
                }
            }
        }
    }
    Ok(kind)
}

/// Counts a rule's steps. One with no usable `if` is skipped by the guest, so only its actions are
/// checked here.
fn validate_rule(rule: &Value) -> Result<usize, String> {
    let Some(rule) = rule.as_object() else { return Ok(0) };
    let steps = optional(rule, "run", "a list", Value::as_array)?;
    for step in steps.into_iter().flatten() {
        let step = step.as_object().ok_or("each step of run must be an object")?;
        required(step, "action", "a string", Value::as_str)?;
    }
    Ok(steps.map_or(0, Vec::len))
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
    use crate::failure::FailReason;

    fn playground() -> Value {
        json!({"kind": "playground", "expression": "1", "plugin_sources": []})
    }

    fn read(body: &Value) -> Result<Request, Failure> {
        Request::read(Body::check(format!("{body:#}").into()).unwrap())
    }

    fn refusal(body: Value) -> String {
        let failure = read(&body).unwrap_err();
        assert_eq!(Request::parse(body).unwrap_err(), failure);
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
        assert!(read(&nested(MAX_REQUEST_DEPTH)).is_ok());
        assert!(refusal(nested(MAX_REQUEST_DEPTH + 1)).contains("nests deeper"));
    }

    #[test]
    fn repeated_names_are_refused_just_past_the_limit() {
        let rules = |letter: &str, steps| {
            let rule = json!({"run": vec![json!({"action": "a"}); steps]});
            let rules = json!({letter.repeat(1 << 16): rule, "b".repeat(1 << 16): rule});
            let config = json!({"custom_rules": rules});
            json!({"kind": "custom_rules", "ctx": {}, "config": config, "plugin_sources": []})
        };
        assert!(read(&rules("a", 128)).is_ok());
        for body in [rules("a", 129), rules("\u{1}", 40)] {
            assert!(refusal(body).contains("limit of 16 MiB"));
        }
    }

    #[test]
    fn the_line_is_one_line() {
        let mut body = playground();
        body["expression"] = json!("'a\nb'");
        let request = Request::parse(body).unwrap();
        let line = request.as_line();
        assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
    }
}
