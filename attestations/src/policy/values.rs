//! Targets, dates and owners as a policy writes them.

use std::fmt;

use icu_normalizer::ComposingNormalizer;
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::date;
use crate::digest::is_sha256;
use crate::run::Target;
use crate::text::{closest, excerpt};

/// A target digest, or a kind of target.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TargetPin(String);

/// A TOML date, with or without quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment(pub(crate) Timestamp);

pub(super) fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The one spelling of an owner, whatever its case, spacing, Unicode form and unseen characters.
pub(super) fn owner(text: &str) -> String {
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let is_seen = |it: &char| it.is_whitespace() || !(it.is_control() || ignorable.contains(*it));
    let seen: String = text.chars().filter(is_seen).collect();
    // Lower case can undo a normal form, and a normal form can bring capitals back.
    let nfkc = ComposingNormalizer::new_nfkc();
    nfkc.normalize(&tidy(&nfkc.normalize(&seen))).into()
}

impl TargetPin {
    /// Whether it is this target's digest, and so names no other.
    pub(crate) fn is_digest_of(&self, target: &Target) -> bool {
        self.0 == target.digest
    }

    pub(crate) fn matches(&self, target: &Target) -> bool {
        self.0 == target.digest || self.0 == target.kind.to_string()
    }
}

impl fmt::Display for TargetPin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl TryFrom<String> for TargetPin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const KINDS: [&str; 11] = [
            "agent",
            "embedded",
            "docker",
            "command",
            "executor",
            "service",
            "run-cmd",
            "kubernetes",
            "long-lived",
            "existing",
            "here",
        ];
        let pin = tidy(&text);
        if is_sha256(&pin) || KINDS.contains(&pin.as_str()) {
            return Ok(Self(pin));
        }
        let cure = match closest(&pin, KINDS) {
            Some(kind) => format!("did you mean `{kind}`?"),
            None => format!(
                "give the whole digest that `verify` prints, or one of {}",
                KINDS.join(", ")
            ),
        };
        Err(format!("`{}` is not a target; {cure}", excerpt(&text)))
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(input)? {
            Value::String(text) => text,
            Value::Datetime(time) => time.to_string(),
            other => {
                return Err(Error::custom(format!(
                    "expected a date like 2027-06-30, not {}",
                    other.type_str()
                )));
            }
        };
        date::parse(&text).map(Self).map_err(Error::custom)
    }
}
