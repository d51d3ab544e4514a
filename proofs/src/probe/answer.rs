//! What a probe found. It is one type for both dialects, and no field of it has a default.

use sandproof_secrets::quote;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::verdict::{Doubt, Fact, Known};

/// A verdict that opens it gets a doubt for each list that the probe cut short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer<T> {
    found: Known<T>,
    cut_short: Vec<String>,
}

/// The type of what a probe says.
pub(crate) trait Found: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Found for T {}

impl<T: Found> Answer<T> {
    /// A field that is left out is no `null`: the probe may not have looked.
    pub fn parse(said: &Value) -> Self {
        let unreadable = |why: String| {
            Doubt::new(format!("the plugin's answer cannot be read: {}", quote(&why, 200)))
        };
        let parse = || {
            let cut_short =
                Vec::deserialize(&said["cutShort"]).map_err(|_| "it lacks `cutShort`")?;
            let found = T::deserialize(said).map_err(|error| error.to_string())?;
            match missing_field(&json!(found), said) {
                Some(field) => Err(format!("it lacks `{field}`")),
                None => Ok(Self { found: Ok(found), cut_short }),
            }
        };
        parse().unwrap_or_else(|why| Err(unreadable(why)).into())
    }
}

fn missing_field(read: &Value, said: &Value) -> Option<String> {
    match read {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            said.get(name).map_or(Some(name.clone()), |said| missing_field(field, said))
        }),
        Value::Array(items) => {
            items.iter().zip(said.as_array()?).find_map(|(item, said)| missing_field(item, said))
        }
        _ => None,
    }
}

impl<T> Answer<T> {
    /// What follows from it. What was cut short stays so.
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Known<U>) -> Answer<U> {
        Answer { found: self.found.and_then(next), cut_short: self.cut_short }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        self.and_then(|found| Ok(change(found)))
    }

    /// Its value, unless any of that was cut short.
    pub fn whole(self) -> Known<T> {
        self.cut_short.first().map_or(self.found, |list| Err(Doubt::cut_short(list)))
    }

    /// Whether it came, and what it cut short, without what it found.
    pub fn receipt(&self) -> Answer<()> {
        Answer { found: self.get().map(drop), cut_short: self.cut_short.clone() }
    }
}

impl<T> From<Known<T>> for Answer<T> {
    fn from(found: Known<T>) -> Self {
        Self { found, cut_short: Vec::new() }
    }
}

impl<T> Fact for Answer<T> {
    type Value = T;

    fn get(&self) -> Known<&T> {
        self.found.get()
    }

    fn cut_short(&self) -> &[String] {
        &self.cut_short
    }
}

#[test]
fn a_field_that_is_left_out_is_a_doubt_and_so_is_a_list_that_was_cut() {
    #[derive(Serialize, Deserialize)]
    struct Try {
        refusal: Option<String>,
    }
    #[derive(Serialize, Deserialize)]
    struct Tries {
        tries: Vec<Try>,
    }
    let doubt = |said| Answer::<Tries>::parse(&said).whole().err().map(|doubt| doubt.seen);
    assert_eq!(doubt(json!({"tries": [{"refusal": null}], "cutShort": []})), None);
    assert!(doubt(json!({"tries": [{}], "cutShort": []})).unwrap().ends_with("lacks `refusal`"));
    assert!(doubt(json!({"tries": []})).unwrap().ends_with("lacks `cutShort`"));
    assert!(doubt(json!({"tries": [], "cutShort": ["tries"]})).unwrap().ends_with("cut short"));
}
