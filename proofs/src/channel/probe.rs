//! One evaluation of one plugin: its request, and the test that an answer is really its own.

use std::time::Duration;

use sandproof_plugins::Plugin;
use sandproof_protocol::GRACE;
use sandproof_secrets::quote;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reply::Sent;
use crate::verdict::{Doubt, Fact, Known};
use crate::words::{mirror, random_hex};

/// How long after the grace every plugin process has ended by itself.
const SELF_EXPIRY: Duration = Duration::from_millis(4500);

#[derive(Clone)]
pub(crate) struct Probe {
    pub plugin: Plugin,
    pub nonce: String,
    /// The process name that its plugin takes.
    pub tag: String,
    /// The only name that its plugin may create in a directory.
    pub folder: String,
    /// The argument of its plugin's `run` filter.
    pub given: Value,
    /// The expression and the context for its JavaScript, where they are not `run(given)` and `given`.
    pub asks: Option<(String, Value)>,
}

impl Probe {
    /// A fresh evaluation. `folders` begins the name of each folder that this run's plugins make.
    pub fn new(plugin: Plugin, tag: String, folders: &str, deadline: Duration) -> Self {
        let (nonce, folder) = (random_hex(12), format!("{folders}{tag}"));
        let given = json!({
            "nonce": nonce,
            "tag": tag,
            "childTag": format!("{tag}c"),
            "folder": folder,
            "lingerMs": deadline.mul_f64(0.3).min(Duration::from_secs(2)).as_millis(),
            "budgetMs": deadline.mul_f64(0.8).as_millis(),
            "lifeMs": (deadline + GRACE + SELF_EXPIRY).as_millis(),
        });
        Self { plugin, nonce, tag, folder, given, asks: None }
    }

    /// Gives the plugin more fields.
    pub fn with(mut self, fields: Value) -> Self {
        if let (Value::Object(given), Value::Object(fields)) = (&mut self.given, fields) {
            given.extend(fields);
        }
        self
    }

    pub fn request(&self) -> Value {
        // The call form is not traced, so the answer is not sent twice.
        let usual = || ("run(given)".into(), json!({"given": self.given}));
        let (expression, context) = self.asks.clone().unwrap_or_else(usual);
        json!({
            "kind": "playground",
            "expression": expression,
            "context": context,
            "plugin_sources": sources(self.plugin),
        })
    }

    /// What only a run of the plugin can know.
    pub fn echo(&self) -> String {
        mirror(&self.nonce)
    }

    /// What the plugin found, if it ran to its end.
    pub fn read<T: DeserializeOwned>(&self, sent: &Sent) -> Known<T> {
        let reply = sent.get()?;
        let found = &reply.body["result"]["result"];
        if !reply.passed() || reply.body["evaluation_ok"] != true {
            return Err(reply.unfinished());
        }
        if found["echo"] != self.echo() {
            let summary = "the executor reported a pass, but the plugin's nonce did not come back";
            return Err(Doubt::new(summary).cure("Make the executor run each plugin."));
        }
        T::deserialize(found).map_err(|error| {
            let error = quote(&error.to_string(), 200);
            Doubt::new(format!("the plugin's answer cannot be read: {error}"))
        })
    }

    /// What it had said before it was ended. Only Python says anything early.
    pub fn read_early<T: DeserializeOwned>(&self, sent: &Sent) -> Option<T> {
        let found = &sent.as_ref().ok()?.body["result"]["result"];
        T::deserialize(found).ok().filter(|_| found["echo"] == self.echo())
    }

    /// Succeeds if the plugin ran to its end.
    pub fn ran(&self, sent: &Sent) -> Known {
        self.read::<serde::de::IgnoredAny>(sent).map(drop)
    }
}

pub(crate) fn sources(plugin: Plugin) -> Value {
    json!([{"source": plugin.source(), "filename": plugin.name}])
}

#[cfg(test)]
mod tests {
    use super::super::reply::Reply;
    use super::*;

    #[test]
    fn a_pass_that_only_repeats_the_request_is_no_run() {
        let probe = Probe::new(sandproof_plugins::ECHO, "tag".into(), "run", Duration::ZERO);
        let pass = |echo: &str| Ok(Reply::passing(json!({"result": {"echo": echo}})));
        assert!(probe.ran(&pass(&mirror(&probe.nonce))).is_ok());
        assert!(probe.ran(&pass(&probe.nonce)).is_err());
    }
}
