//! Posting a probe, and giving its ending the shape of an executor's report.

use std::cell::Cell;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sandproof_secrets::mask;
use serde_json::json;

use super::frame;
use super::ran::{Ending, Ran, Runner, is_at};
use crate::probe::reply::{Reply, Sent, Trouble};
use crate::probe::request::Probe;
use crate::verdict::Doubt;

/// The most programs of one run. A sound service is sent about 25.
const MOST_PROGRAMS: usize = 40;

pub(crate) struct Poster {
    runner: Box<dyn Runner>,
    deadline: Duration,
    posted: Cell<usize>,
}

impl Poster {
    pub fn new(runner: impl Runner + 'static, deadline: Duration) -> Self {
        Self { runner: Box::new(runner), deadline, posted: Cell::new(0) }
    }

    pub async fn run(&self, probe: &Probe, patience: Duration) -> Sent {
        let given = BASE64_STANDARD.encode(probe.given.to_string());
        let source = probe.plugin.python_program(&given).ok_or(Trouble::NoPython)?;
        if self.posted.replace(self.posted.get() + 1) >= MOST_PROGRAMS {
            let spent = Doubt::new(format!("the run has posted its {MOST_PROGRAMS} programs"));
            return Err(Trouble::Posting(spent.cure("Run this proof by itself, with --only.")));
        }
        Ok(self.report(self.runner.run(source, patience).await?))
    }

    fn report(&self, Ran { ending, stdout, stderr, took }: Ran) -> Reply {
        let found = frame::last(&stdout).unwrap_or_default();
        let said = || {
            let text = mask(if stderr.trim().is_empty() { &stdout } else { &stderr });
            // A traceback ends with its cause.
            let end =
                text[text.floor_char_boundary(text.len().saturating_sub(400))..].split_whitespace();
            Vec::from_iter(end).join(" ")
        };
        let failure = match ending {
            Ending::Exited(_) if found["error"].is_string() => {
                Some(("probe_error", found["error"].as_str().unwrap_or_default().into()))
            }
            Ending::Exited(0) if found.is_object() && found["isEarly"] != true => None,
            Ending::Exited(0) => Some(("no_answer", format!("it printed {:?}", said()))),
            Ending::Exited(status) => {
                Some(("sandbox_nonzero_exit", format!("status {status}: {}", said())))
            }
            Ending::Killed if !is_at(self.deadline, took) => {
                Some(("killed", "by SIGKILL, before the deadline".into()))
            }
            Ending::TimedOut | Ending::Killed => Some(("sandbox_timeout", "time ran out".into())),
            Ending::Flooded => Some(("output_limit_exceeded", "it printed too much".into())),
            Ending::Failed(why) => Some(("executor_error", format!("{why}: {}", said()))),
        };
        let (reason, detail) = failure.unzip();
        let body = json!({
            "overall": if reason.is_none() { "pass" } else { "fail" },
            "evaluation_ok": reason.is_none(),
            "fail_reason": reason,
            "fail_detail": detail,
            "result": {"result": found},
        });
        let bytes = stdout.len().max(stderr.len());
        Reply { status: 200, body, bytes, took, received: Instant::now() }
    }
}
