//! The parts of a request that evaluation needs. The executor has already validated the rest.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Either kind of request.
#[derive(Deserialize)]
pub struct Request<'a> {
    pub kind: Kind,
    /// Left as text for QuickJS to parse, as it is most of a large request.
    #[serde(borrow, alias = "ctx")]
    pub context: Option<&'a RawValue>,
    pub expression: Option<String>,
    #[serde(default)]
    pub expressions: Value,
    pub config: Option<Config>,
    pub plugin_sources: Option<Vec<PluginSource>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    CustomRules,
    Playground,
}

/// Read here and not by QuickJS, whose objects would move a rule named `7` to the front.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub custom_rules: Value,
    pub expressions: Value,
}

#[derive(Deserialize)]
pub struct PluginSource {
    pub source: String,
}
