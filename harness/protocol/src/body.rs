//! A request while it is still text.
//!
//! A `Value` can take forty times the room of its text. Most of a large request is its context, which
//! only the guest reads, so that is checked and never built. The rest is measured before it is built.

use serde_json::Value;

use crate::failure::{Failure, violation};
use crate::json::{Survey, read_json, read_outline};
use crate::limits::{MAX_REPEATED_NAMES, MAX_REQUEST_VALUES};

/// The most that a key or a value takes: in the request, again in a proposal, and written out.
const VALUE_COST: usize = 512;

/// One JSON document that is yet to be validated as a request.
#[derive(Clone, Debug)]
pub struct Body {
    json: Vec<u8>,
    survey: Survey,
}

impl Body {
    /// Accepts what [`read_json`] does, with or without a byte order mark.
    pub fn check(mut json: Vec<u8>) -> serde_json::Result<Self> {
        const MARK: &[u8] = "\u{feff}".as_bytes();
        if json.starts_with(MARK) {
            json.drain(..MARK.len());
        }
        Survey::of(&json).map(|survey| Self { json, survey })
    }

    /// The bytes, beyond its own text, that [`Request::read`](crate::Request::read) and a report
    /// with all of its proposals may take.
    pub fn cost(&self) -> usize {
        if self.within_limit().is_err() {
            return 0;
        }
        let Survey { values, text, longest_key, .. } = self.survey;
        // A step is three values or more. Its proposal has the name twice, and is then written out.
        let names = longest_key.saturating_mul(values / 3).min(MAX_REPEATED_NAMES);
        values * VALUE_COST + 3 * text + 4 * names
    }

    /// All of it, built. [`cost`](Self::cost) does not cover the context.
    pub fn into_value(self) -> Result<Value, Failure> {
        self.within_limit()?;
        read_json(&self.json).map_err(violation)
    }

    /// Its value with an empty context.
    pub(crate) fn outline(&self) -> Result<Value, Failure> {
        self.within_limit()?;
        read_outline(&self.json).map_err(violation)
    }

    pub(crate) fn depth(&self) -> usize {
        self.survey.depth
    }

    /// JSON has a raw line end only where a space would do.
    pub(crate) fn into_one_line(mut self) -> Vec<u8> {
        self.json.truncate(self.json.trim_ascii_end().len());
        for byte in &mut self.json {
            if matches!(byte, b'\n' | b'\r') {
                *byte = b' ';
            }
        }
        self.json
    }

    fn within_limit(&self) -> Result<(), Failure> {
        match self.survey.values {
            ..=MAX_REQUEST_VALUES => Ok(()),
            values => Err(violation(format!(
                "the request has {values} keys and values outside its context, and the limit is \
                 {MAX_REQUEST_VALUES}"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zeros(key: &str, count: usize) -> Body {
        Body::check(format!(r#"{{"{key}": {{"a": [{}0]}}}}"#, "0,".repeat(count - 1)).into())
            .unwrap()
    }

    #[test]
    fn values_are_limited_everywhere_but_in_the_context() {
        let most = MAX_REQUEST_VALUES - 5;
        assert!(zeros("config", most).outline().is_ok());
        let over = zeros("config", most + 1);
        assert!(over.outline().unwrap_err().detail.contains("the limit is 500000"));
        assert!(over.into_value().is_err());

        let context = zeros("ctx", most + 1);
        assert_eq!(context.outline(), Ok(serde_json::json!({"ctx": {}})));
        assert_eq!(context.cost(), zeros("ctx", 1).cost());
    }

    #[test]
    fn a_context_is_checked_like_the_rest() {
        for context in
            [r#"{"a": 1, "\u0061": 2}"#, r#""\ud800""#, "1e999", "[1,]", &"[".repeat(200)]
        {
            let json = format!(r#"{{"ctx": {{"inner": {context}}}}}"#);
            let expected = read_json(json.as_bytes()).unwrap_err().to_string();
            assert_eq!(Body::check(json.into()).unwrap_err().to_string(), expected);
        }
    }
}
