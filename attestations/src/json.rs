//! JSON with one meaning: parsers disagree on which of two equal keys wins, so neither does here.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::text::excerpt;

/// The deepest nesting of arrays and objects that is read.
const MAX_DEPTH: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum JsonError {
    #[error("the JSON key `{0}` is repeated")]
    RepeatedKey(String),
    #[error("it is not valid JSON: {0}")]
    Syntax(serde_json::Error),
}

/// Reads the JSON documents that follow one another in `bytes`, and stops after `most`.
pub(crate) fn documents(bytes: &[u8], most: usize) -> Result<Vec<Value>, JsonError> {
    let repeated = Cell::new(None);
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let mut values = Vec::new();
    // `end` only skips white space and looks at the next byte.
    while values.len() < most && input.end().is_err() {
        let value = Strict { depth: 0, repeated: &repeated }.deserialize(&mut input);
        values.push(value.map_err(|error| {
            repeated.take().map_or(JsonError::Syntax(error), JsonError::RepeatedKey)
        })?);
    }
    Ok(values)
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    repeated: &'a Cell<Option<String>>,
}

impl Strict<'_> {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("nested deeper than the limit of {MAX_DEPTH}")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut array = Vec::new();
        while let Some(item) = items.next_element_seed(inner)? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.contains_key(&key) {
                self.repeated.set(Some(excerpt(&key)));
                return Err(Error::custom("repeated key"));
            }
            object.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(object.into())
    }
}
