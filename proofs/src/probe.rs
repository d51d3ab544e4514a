//! One evaluation of one plugin: its request, and the test that an answer is really its own.

use sandproof_plugins::Plugin;
use sandproof_protocol::excerpt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::{Reply, Sent};
use crate::finding::{Finding, Judged};

/// The control of every proof that has no better one.
pub(crate) const ECHOED: &str = "the plugin ran, and echoed this evaluation's nonce";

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
}

impl Probe {
    /// Gives the plugin more fields.
    pub fn with(mut self, fields: Value) -> Self {
        if let (Value::Object(given), Value::Object(fields)) = (&mut self.given, fields) {
            given.extend(fields);
        }
        self
    }

    pub fn request(&self) -> Value {
        json!({
            "kind": "playground",
            // The call form is not traced, so the answer is not sent twice.
            "expression": "run(given)",
            "context": {"given": self.given},
            "plugin_sources": sources(self.plugin),
        })
    }

    /// What only a run of the plugin can know.
    pub fn echo(&self) -> String {
        mirror(&self.nonce)
    }

    /// What the plugin found, if it ran to its end.
    pub fn read<T: DeserializeOwned>(&self, sent: &Sent) -> Judged<T> {
        let reply = sent.as_ref().map_err(|trouble| trouble.clone())?;
        let found = &reply.body["result"]["result"];
        if !reply.passed() || reply.body["evaluation_ok"] != true {
            return Err(unfinished(reply));
        }
        if found["echo"] != self.echo() {
            let summary = "the executor reported a pass, but the plugin's nonce did not come back";
            return Err(Finding::inconclusive(summary).cure("Make the executor run each plugin."));
        }
        T::deserialize(found).map_err(|error| {
            let error = excerpt(&error.to_string(), 200);
            Finding::inconclusive(format!("the plugin's answer cannot be read: {error}"))
        })
    }

    /// Succeeds if the plugin ran to its end.
    pub fn ran(&self, sent: &Sent) -> Judged<()> {
        self.read::<serde::de::IgnoredAny>(sent).map(drop)
    }
}

/// Inconclusive because an evaluation that should have ended well did not.
pub(crate) fn unfinished(reply: &Reply) -> Finding {
    let finding = Finding::inconclusive(format!("the plugin did not finish: {}", reply.explain()));
    match reply.fail_reason() {
        Some("sandbox_timeout" | "executor_error" | "overloaded") => finding
            .cure("Give the run more time with --deadline, or less company with --jobs.")
            .transient(),
        Some("output_limit_exceeded" | "memory_limit_exceeded") => {
            finding.cure("The plugin met a limit before it could answer; check [limits].")
        }
        Some("kind_disabled") => finding.cure("Enable both kinds of request on the executor."),
        _ => finding.cure("Let the plugin start child processes and read a mounted /proc."),
    }
}

pub(crate) fn sources(plugin: Plugin) -> Value {
    json!([{"source": plugin.source(), "filename": plugin.name}])
}

pub(crate) fn mirror(text: &str) -> String {
    text.chars().rev().collect()
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::record::Outcome;

    use super::*;

    #[test]
    fn a_pass_that_only_repeats_the_request_is_no_run() {
        let probe = Probe {
            plugin: sandproof_plugins::ECHO,
            nonce: "abc".into(),
            tag: String::new(),
            folder: String::new(),
            given: json!({}),
        };
        let pass = |echo| {
            let result = json!({"result": {"echo": echo}});
            Ok(Reply::of(json!({"overall": "pass", "evaluation_ok": true, "result": result})))
        };
        assert!(probe.ran(&pass("cba")).is_ok());
        assert_eq!(probe.ran(&pass("abc")).unwrap_err().outcome, Outcome::Inconclusive);
    }
}
