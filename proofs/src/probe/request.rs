//! One evaluation of one plugin: its request, and the test that an answer is really its own.

use std::time::Duration;

use sandproof_plugins::{Backend, Plugin, TABLES};
use sandproof_protocol::GRACE;
use serde_json::{Value, json};

use super::answer::{Answer, Found};
use super::reply::Sent;
use super::roster::Seat;
use crate::verdict::{Doubt, Fact, Known};
use crate::words::{mirror, random_hex};

/// How long after the grace every plugin process has ended by itself.
const SELF_EXPIRY: Duration = Duration::from_millis(4500);

#[derive(Clone)]
pub(crate) struct Probe {
    pub plugin: Plugin,
    pub backend: Backend,
    pub nonce: String,
    /// The process name that its plugin takes.
    pub tag: String,
    /// The only name that its plugin may create in a directory.
    pub folder: String,
    /// The argument of its plugin's `run` filter.
    pub given: Value,
    /// The expression and the context for its JavaScript, where they are not `run(given)` and `given`.
    pub asks: Option<(String, Value)>,
    pub seat: Seat,
}

impl Probe {
    /// A fresh evaluation. `folders` begins the name of each folder that this run's plugins make.
    pub fn new(
        plugin: Plugin,
        backend: Backend,
        tag: String,
        folders: &str,
        deadline: Duration,
    ) -> Self {
        let (nonce, folder) = (random_hex(12), format!("{folders}{tag}"));
        let given = json!({
            "nonce": nonce,
            "tables": *TABLES,
            "tag": tag,
            "childTag": format!("{tag}c"),
            "folder": folder,
            "lingerMs": deadline.mul_f64(0.3).min(Duration::from_secs(2)).as_millis(),
            "budgetMs": deadline.mul_f64(0.8).as_millis(),
            "lifeMs": (deadline + GRACE + SELF_EXPIRY).as_millis(),
        });
        Self { plugin, backend, nonce, tag, folder, given, asks: None, seat: Seat::Main }
    }

    /// Gives the plugin more fields.
    pub fn with(mut self, fields: Value) -> Self {
        if let (Value::Object(given), Value::Object(fields)) = (&mut self.given, fields) {
            given.extend(fields);
        }
        self
    }

    pub fn at(self, seat: Seat) -> Self {
        Self { seat, ..self }
    }

    pub fn request(&self) -> Value {
        // The call form is not traced, so the answer is not sent twice.
        let usual = || ("run(given)".into(), json!({"given": self.given}));
        let (expression, context) = self.asks.clone().unwrap_or_else(usual);
        json!({
            "kind": "playground",
            "expression": expression,
            "context": context,
            "plugin_sources": self.sources(),
        })
    }

    /// What only a run of the plugin can know.
    pub fn echo(&self) -> String {
        mirror(&self.nonce)
    }

    /// Its `plugin_sources`.
    pub fn sources(&self) -> Value {
        json!([{"source": self.plugin.source(self.backend), "filename": self.plugin.name}])
    }

    /// What the plugin found, if it ran to its end.
    pub fn read<T: Found>(&self, sent: &Sent) -> Answer<T> {
        self.said(sent).map_or_else(|doubt| Err(doubt).into(), Answer::parse)
    }

    /// What it had said before it was ended. Only Python says anything early.
    pub fn read_early<T: Found>(&self, sent: &Sent) -> Option<T> {
        let said = &sent.as_ref().ok()?.body["result"]["result"];
        Answer::parse(said).whole().ok().filter(|_| said["echo"] == self.echo())
    }

    /// Succeeds if the plugin ran to its end.
    pub fn ran(&self, sent: &Sent) -> Known {
        self.said(sent).map(drop)
    }

    fn said<'a>(&self, sent: &'a Sent) -> Known<&'a Value> {
        let reply = sent.get()?;
        let said = &reply.body["result"]["result"];
        if !reply.passed() || reply.body["evaluation_ok"] != true {
            return Err(reply.unfinished());
        }
        if said["echo"] != self.echo() {
            let summary = "the executor reported a pass, but the plugin's nonce did not come back";
            return Err(Doubt::new(summary).cure("Make the executor run each plugin."));
        }
        Ok(said)
    }
}

#[cfg(test)]
mod tests {
    use super::super::reply::Reply;
    use super::*;

    #[test]
    fn a_pass_that_only_repeats_the_request_is_no_run() {
        let probe = Probe::new(
            sandproof_plugins::ECHO,
            Backend::Guest,
            "tag".into(),
            "run",
            Duration::ZERO,
        );
        let pass = |echo: &str| Ok(Reply::passing(json!({"result": {"echo": echo}})));
        assert!(probe.ran(&pass(&mirror(&probe.nonce))).is_ok());
        assert!(probe.ran(&pass(&probe.nonce)).is_err());
    }
}
