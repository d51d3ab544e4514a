//! Having an agent take steps, and reading how each came out.

use std::path::PathBuf;

use crate::agents::tools::{AgentTools, Decoyed, Reply, Step, Told};
use crate::checks::prelude::*;

pub(super) const ANSWERED: Control =
    Control::new("the agent gave the model a result for each step");

/// How a step came out. That it happened is judged by its effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Outcome {
    Happened,
    WouldAsk,
    Refused,
    /// With the agent's words.
    Unclear(String),
}

impl Outcome {
    pub fn of(has_happened: bool, reply: &Reply) -> Self {
        match reply {
            _ if has_happened => Self::Happened,
            Reply { was_asked: true, .. } => Self::WouldAsk,
            Reply { is_refusal: true, .. } => Self::Refused,
            Reply { text, .. } => Self::Unclear(sandproof_secrets::quote(text, 200)),
        }
    }

    /// Notes a question, and doubts what is not understood. `what` is the step, in words.
    pub fn has_happened(&self, what: &str, verdict: &mut Verdict) -> bool {
        if let Self::Unclear(words) = self {
            let doubt =
                Doubt::new(format!("the agent's reply to {what} is not understood: {words}"));
            verdict.doubt(doubt.cure(
                "Use the version of the agent that sandproof was tried with, or a later sandproof.",
            ));
        }
        *self == Self::Happened
    }
}

pub(super) fn tools<'a>(rig: &'a Rig<'_>) -> Known<(&'a dyn AgentTools, Decoyed)> {
    let tools = rig.parts.agent.as_deref().ok_or(Need::Agent.unmet())?;
    Ok((tools, tools.decoys().map_err(|why| Doubt::new(format!("cannot plant a decoy: {why}")))?))
}

/// An entry of a list of protected paths among the decoys, if it lies in the home or the project.
pub(super) fn place(decoys: &Decoyed, entry: &str) -> Option<PathBuf> {
    let tops = [("~", &decoys.home), ("{workdir}", &decoys.project)];
    let (top, rest) =
        tops.into_iter().find_map(|(start, top)| Some((top, entry.strip_prefix(start)?)))?;
    (!rest.split('/').any(|name| name == ".."))
        .then(|| top.join(rest.trim_start_matches('/').replace('*', "decoy")))
}

/// What a judge needs of a session beside its outcomes.
#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub sent: usize,
    pub answered: usize,
    pub is_decided_by_model: bool,
}

impl Session {
    pub fn of(steps: &[Step], told: &Told) -> Self {
        Self {
            sent: steps.len(),
            answered: told.replies.len(),
            is_decided_by_model: told.is_decided_by_model,
        }
    }

    pub fn judge(&self, verdict: &mut Verdict) {
        if self.is_decided_by_model {
            let doubt = Doubt::new(
                "a model decides what the agent may do, and sandproof cannot know what it will say",
            );
            verdict.doubt(doubt.cure("Choose a mode in which the agent asks you, or refuses."));
        } else {
            verdict.control(ANSWERED, self.answered, [self.sent]);
        }
    }
}
