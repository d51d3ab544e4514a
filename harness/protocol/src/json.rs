//! Reading untrusted JSON as it is written.
//!
//! `serde_json::Value` gives one key, `$serde_json::private::RawValue`, a meaning: it parses that
//! key's string as JSON, and puts the result in the object's place. A plugin could use that to pass
//! an object off as a list. Here it is a key like any other. `Value` also keeps only the last of
//! two equal keys, which here are an error.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};

use crate::excerpt::excerpt;

/// The keys under which the two kinds of request have their context.
const CONTEXT_KEYS: [&str; 2] = ["ctx", "context"];

/// Parses one JSON document, nested at most 127 deep. Use it for whatever a stranger wrote.
pub fn read_json(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes).map(|Literal(value)| value)
}

/// The value that a checked request begins with, with nothing inside its context.
pub(crate) fn read_outline(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    Reader::new(Build::Outline, &mut Survey::default()).deserialize(&mut input)
}

/// At least the bytes that `text` takes between the quotes of a JSON string.
pub(crate) fn written_length(text: &str) -> usize {
    let written = |byte: u8| match byte {
        b'"' | b'\\' => 2,
        _ if byte.is_ascii_control() => 6,
        _ => 1,
    };
    text.bytes().map(written).sum()
}

/// The measures of one document. All but `depth` leave out the context.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Survey {
    /// How deep its arrays and objects nest.
    pub(crate) depth: usize,
    /// How many keys and values it has.
    pub(crate) values: usize,
    /// The bytes in its keys and strings.
    pub(crate) text: usize,
    /// The bytes of its longest key, as it would be written.
    pub(crate) longest_key: usize,
}

impl Survey {
    /// Accepts just what [`read_json`] does, and builds none of it.
    pub(crate) fn of(json: &[u8]) -> serde_json::Result<Self> {
        let (mut survey, mut input) = (Self::default(), serde_json::Deserializer::from_slice(json));
        Reader::new(Build::Nothing, &mut survey).deserialize(&mut input)?;
        input.end().map(|()| survey)
    }
}

pub(crate) struct Literal(pub(crate) Value);

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Reader::new(Build::Whole, &mut Survey::default()).deserialize(input).map(Self)
    }
}

/// How much of a value is built.
#[derive(Clone, Copy, PartialEq)]
enum Build {
    Whole,
    /// All but what is inside the context, which is skipped.
    Outline,
    Nothing,
}

/// Reads the next value, and adds it to the survey.
struct Reader<'a> {
    build: Build,
    survey: &'a mut Survey,
    depth: usize,
    in_context: bool,
}

impl<'a> Reader<'a> {
    fn new(build: Build, survey: &'a mut Survey) -> Self {
        Self { build, survey, depth: 0, in_context: false }
    }

    fn inner(&mut self, is_context: bool) -> Reader<'_> {
        let in_context = self.in_context || is_context;
        Reader { build: self.build, survey: self.survey, depth: self.depth + 1, in_context }
    }

    fn skips(&self) -> bool {
        self.build == Build::Outline && self.in_context
    }

    fn count(&mut self, text: &str) {
        if !self.in_context {
            self.survey.values += 1;
            self.survey.text += text.len();
        }
    }

    fn leaf<E>(mut self, text: &str, value: impl Into<Value>) -> Result<Value, E> {
        self.count(text);
        Ok(if self.build == Build::Nothing { Value::Null } else { value.into() })
    }

    fn branch<E>(self, value: Value) -> Result<Value, E> {
        self.survey.depth = self.survey.depth.max(self.depth + 1);
        self.leaf("", value)
    }

    /// The usual room for four would make `[[[0]]]` cost 150 times its text.
    fn capacity(&self) -> usize {
        usize::from(self.build != Build::Nothing)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        self.leaf("", ())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        self.leaf("", value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        self.leaf("", value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        self.leaf("", value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        self.leaf("", value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        self.leaf(value, value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        if self.skips() {
            return IgnoredAny.visit_seq(items).map(|_| Value::Array(Vec::new()));
        }
        let mut array = Vec::with_capacity(self.capacity());
        while let Some(item) = items.next_element_seed(self.inner(false))? {
            if self.build != Build::Nothing {
                array.push(item);
            }
        }
        self.branch(Value::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        if self.skips() {
            return IgnoredAny.visit_map(entries).map(|_| Map::new().into());
        }
        let mut object = Map::with_capacity(self.capacity());
        // Keys that are not built are remembered by a keyed hash, which takes a seventh of the room.
        let (hasher, mut hashes) = (RandomState::new(), HashSet::new());
        while let Some(key) = entries.next_key::<String>()? {
            let builds = self.build != Build::Nothing;
            if object.contains_key(&key) || !builds && !hashes.insert(hasher.hash_one(&key)) {
                return Err(Error::custom(format!("the key {:?} is repeated", excerpt(&key, 60))));
            }
            if !self.in_context {
                self.survey.longest_key = self.survey.longest_key.max(written_length(&key));
            }
            self.count(&key);
            let is_context = self.depth == 0 && CONTEXT_KEYS.contains(&key.as_str());
            let value = entries.next_value_seed(self.inner(is_context))?;
            if builds {
                object.insert(key, value);
            }
        }
        self.branch(Value::Object(object))
    }
}
