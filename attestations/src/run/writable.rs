//! One entry of `allow.writable`: a path, or a table that loosens it.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use super::limits::Limits;
use super::plain::Unit;
use crate::quantity;

/// A path inside the sandbox that may take files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writable {
    /// The path, as seen inside.
    pub path: String,
    /// How much it may hold, where that is not `limits.scratch`. `Some(None)` is `"none"`: any amount.
    pub size: Option<Option<u64>>,
    /// Whether programs may run from it.
    pub exec: bool,
    /// Whether it may be the host's, or another sandbox's too.
    pub shared: bool,
}

impl Writable {
    /// A path that is bounded, private and runs no program.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), size: None, exec: false, shared: false }
    }

    /// The most bytes that it may hold, if there is a bound.
    fn room(&self, limits: &Limits) -> Option<u64> {
        self.size.unwrap_or(limits.scratch_bytes)
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.size.is_none() && !self.exec && !self.shared
    }

    /// Whether it asks no more than `other` grants. Each is read under its own limits.
    pub(crate) fn is_within(&self, limits: &Limits, other: &Self, others: &Limits) -> bool {
        let room = |entry: &Self, limits| entry.room(limits).unwrap_or(u64::MAX);
        // Where neither names a size, it is the two scratch limits that differ.
        let fits =
            (self.size, other.size) == (None, None) || room(self, limits) <= room(other, others);
        self.path == other.path && fits && self.exec <= other.exec && self.shared <= other.shared
    }
}

/// `/tmp`, or `/work (any size, exec, shared)`.
impl fmt::Display for Writable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size =
            self.size.map(|it| it.map_or("any size".into(), |it| Unit::Bytes.show(it as f64)));
        let flags = [self.exec.then_some("exec"), self.shared.then_some("shared")];
        let parts: Vec<_> = [size.as_deref()].into_iter().chain(flags).flatten().collect();
        if parts.is_empty() {
            out.write_str(&self.path)
        } else {
            write!(out, "{} ({})", self.path, parts.join(", "))
        }
    }
}

impl Serialize for Writable {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.is_plain() {
            return self.path.serialize(out);
        }
        let mut table = json!({"path": self.path, "exec": self.exec, "shared": self.shared});
        if let Some(size) = self.size {
            table["size"] = size.map_or(json!("none"), Into::into);
        }
        table.serialize(out)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    path: String,
    #[serde(default, deserialize_with = "quantity::size_or_none")]
    size: Option<Option<u64>>,
    #[serde(default)]
    exec: bool,
    #[serde(default)]
    shared: bool,
}

struct PathOrTable;

impl<'de> Visitor<'de> for PathOrTable {
    type Value = Writable;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a path, or a table like { path = \"/work\", size = \"1GiB\", exec = true }")
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<Writable, E> {
        Ok(Writable::new(path))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Writable, A::Error> {
        let Table { path, size, exec, shared } =
            Table::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Writable { path, size, exec, shared })
    }
}

impl<'de> Deserialize<'de> for Writable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(PathOrTable)
    }
}

impl JsonSchema for Writable {
    fn schema_name() -> Cow<'static, str> {
        "Writable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A path inside the sandbox that may take files. A plain one is bounded \
                by the scratch limit, private, and runs no program.",
            "anyOf": [{"type": "string"}, {
                "type": "object",
                "properties": {
                    "path": {"type": "string"},
                    "size": {"anyOf": [{"type": "integer", "minimum": 1}, {"const": "none"}]},
                    "exec": {"type": "boolean"},
                    "shared": {"type": "boolean"},
                },
                "required": ["path"],
                "additionalProperties": false,
            }],
        })
    }
}
