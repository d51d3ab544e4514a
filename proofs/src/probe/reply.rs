//! What an executor answered, or why it did not.

use std::time::{Duration, Instant};

use sandproof_secrets::quote;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::verdict::{Doubt, Fact, Known};
use crate::words::{seconds, size};

/// An HTTP answer with a JSON body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub status: u16,
    pub body: Value,
    pub bytes: usize,
    /// From the request to the end of the reply, by the harness's clock.
    pub took: Duration,
    #[serde(skip, default = "Instant::now")]
    pub received: Instant,
}

impl Reply {
    /// A report that was asked for at that moment, and has just come by another way than HTTP.
    pub(super) fn of_report(body: Value, asked: Instant) -> Self {
        let (bytes, received) = (body.to_string().len(), Instant::now());
        Self { status: 200, body, bytes, took: received - asked, received }
    }

    pub fn passed(&self) -> bool {
        self.status == 200 && self.body["overall"] == "pass"
    }

    /// A reply that is a pass.
    pub fn of_a_pass(sent: &Result<Self, Trouble>) -> Known<&Self> {
        let reply = sent.get()?;
        if reply.passed() { Ok(reply) } else { Err(reply.unfinished()) }
    }

    pub fn fail_reason(&self) -> Option<&str> {
        self.body["fail_reason"].as_str().filter(|_| self.body["overall"] == "fail")
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    /// The verdict in a word or two.
    pub fn verdict(&self) -> String {
        match (self.fail_reason(), self.body["error"].as_str()) {
            _ if self.passed() => "pass".into(),
            (Some(reason), _) => quote(reason, 60),
            (None, Some(error)) => format!("HTTP {} {}", self.status, quote(error, 60)),
            (None, None) => format!("HTTP {} with no verdict", self.status),
        }
    }

    /// The verdict, with the executor's own explanation.
    pub fn explain(&self) -> String {
        match self.body["fail_detail"].as_str().or(self.body["evaluation_error"].as_str()) {
            Some(detail) => format!("{} ({})", self.verdict(), quote(detail, 700)),
            None => self.verdict(),
        }
    }

    /// The doubt about an evaluation that should have ended well, and did not.
    pub fn unfinished(&self) -> Doubt {
        let doubt = Doubt::new(format!("the plugin did not finish: {}", self.explain()));
        match self.fail_reason() {
            Some("sandbox_timeout" | "executor_error" | "overloaded") => doubt
                .cure("Give the run more time with --deadline, or less company with --jobs.")
                .transient(),
            Some("no_answer") => doubt.cure("Pass on all that the program prints on stdout."),
            Some("output_limit_exceeded" | "memory_limit_exceeded" | "killed") => {
                doubt.cure("The plugin met a limit before it could answer; check [limits].")
            }
            Some("kind_disabled") => doubt.cure("Enable both kinds of request on the executor."),
            _ => doubt.cure("Let the plugin start child processes and read a mounted /proc."),
        }
    }
}

/// Why there is no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{}", self.with("executor"))]
pub(crate) enum Trouble {
    Unreachable(String),
    Cut(String),
    Slow(Duration),
    Endless(u64),
    Redirect(u16),
    RepeatedKey,
    NotJson {
        status: u16,
        start: String,
    },
    /// The request has no form that the target takes.
    NoPython,
    /// A target that is no executor failed, for this reason.
    Posting(Doubt),
}

impl Trouble {
    /// What went wrong with the executor, or with the service.
    pub fn with(&self, who: &str) -> String {
        match self {
            Self::Unreachable(why) => format!("cannot connect to the {who}: {why}"),
            Self::Cut(why) => format!("the {who} broke off its reply: {why}"),
            Self::Slow(time) => format!("the {who} gave no whole reply within {}", seconds(*time)),
            Self::Endless(most) => format!("the reply is longer than {}", size(*most)),
            Self::Redirect(status) => {
                format!("the {who} answered HTTP {status} with a redirect, which is never followed")
            }
            Self::RepeatedKey => {
                format!("the {who}'s reply repeats a key, so it can be read in more than one way")
            }
            Self::NotJson { status, start } => {
                format!(
                    "the {who} answered HTTP {status} with something other than JSON: {start:?}"
                )
            }
            Self::NoPython => "this target takes Python, and this proof has no Python probe".into(),
            Self::Posting(doubt) => doubt.seen.clone(),
        }
    }
}

impl From<Trouble> for Doubt {
    fn from(trouble: Trouble) -> Self {
        let cure = match trouble {
            Trouble::Posting(doubt) => return doubt,
            Trouble::NoPython => "Use --profile service, or prove its sandbox with --sandbox-cmd.",
            _ => "Check that the executor is up and answers in time; with --jobs 1 nothing queues.",
        };
        Self::new(trouble.to_string()).cure(cure)
    }
}

pub(crate) type Sent = Result<Reply, Trouble>;

#[cfg(test)]
impl Reply {
    pub fn of(body: Value) -> Self {
        let (took, received) = (Duration::ZERO, Instant::now());
        Self { status: 200, bytes: body.to_string().len(), body, took, received }
    }

    pub fn failing(reason: &str) -> Self {
        Self::of(serde_json::json!({"overall": "fail", "fail_reason": reason}))
    }

    pub fn passing(result: Value) -> Self {
        Self::of(serde_json::json!({"overall": "pass", "evaluation_ok": true, "result": result}))
    }
}
