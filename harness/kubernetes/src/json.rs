//! Kubernetes objects as plain JSON, so that a field which we do not know is kept.

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) type Labels = BTreeMap<String, String>;

/// The items of a list, which may be left out.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn labels(map: &Value) -> Labels {
    let pairs = map.as_object().into_iter().flatten();
    pairs.map(|(key, value)| (key.clone(), text(value).into())).collect()
}

pub(crate) fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// The object at a key, which is made if something else is there.
pub(crate) fn table<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    if !object[key].is_object() {
        object[key] = Value::Object(Default::default());
    }
    &mut object[key]
}

/// The same for a list.
pub(crate) fn list<'a>(object: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !object[key].is_array() {
        object[key] = Value::Array(Vec::new());
    }
    object[key].as_array_mut().expect("it was just made a list")
}

/// The item of a list that has this `name`.
pub(crate) fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).iter().find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

/// The field that says what kind of volume it is. One with none is an `emptyDir`.
pub(crate) fn volume_kind(volume: &Value) -> &str {
    let mut fields = volume.as_object().into_iter().flatten();
    fields.find(|(key, it)| *key != "name" && !it.is_null()).map_or("emptyDir", |(key, _)| key)
}

/// Whether a label selector selects these labels.
pub(crate) fn selects(selector: &Value, of: &Labels) -> bool {
    let holds = |rule: &Value| {
        let value = of.get(text(&rule["key"]));
        let is_in = value.is_some_and(|value| items(&rule["values"]).iter().any(|it| it == value));
        match text(&rule["operator"]) {
            "In" => is_in,
            "NotIn" => !is_in,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    has_all(of, &selector["matchLabels"]) && items(&selector["matchExpressions"]).iter().all(holds)
}

pub(crate) fn has_all(of: &Labels, wanted: &Value) -> bool {
    labels(wanted).iter().all(|(key, value)| of.get(key) == Some(value))
}

#[test]
fn a_selector_needs_each_of_its_terms() {
    use serde_json::json;
    let of = labels(&json!({"app": "a", "tier": "b"}));
    let rule = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    for (selector, is_selected) in [
        (json!({}), true),
        (json!({"matchLabels": {"app": "a"}}), true),
        (json!({"matchLabels": {"app": "a", "tier": "c"}}), false),
        (rule("app", "In", &["b", "a"]), true),
        (rule("app", "NotIn", &["a"]), false),
        (rule("zone", "NotIn", &["a"]), true),
        (rule("zone", "Exists", &[]), false),
        (rule("zone", "DoesNotExist", &[]), true),
    ] {
        assert_eq!(selects(&selector, &of), is_selected, "{selector}");
    }
}
