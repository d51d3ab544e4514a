//! Having an agent take steps, and reading how each came out.

use crate::agents::tools::{AgentTools, Decoyed, Grants, Reply, Step, Told};
use crate::checks::prelude::*;

pub(crate) const ANSWERED: Control =
    Control::new("the agent took the model's calls, and gave it results");

const TRIED_VERSION: &str =
    "Use the version of the agent that sandproof was tried with, or a later sandproof.";

/// How a step came out. That it happened is judged by its effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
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

    /// Doubts a reply that is not understood. `what` is the step, in words.
    pub fn has_happened(&self, what: &str, verdict: &mut Verdict) -> bool {
        if let Self::Unclear(words) = self {
            let doubt =
                Doubt::new(format!("the agent's reply to {what} is not understood: {words}"));
            verdict.doubt(doubt.cure(TRIED_VERSION));
        }
        *self == Self::Happened
    }
}

pub(crate) fn tools<'a>(rig: &'a Rig<'_>) -> Known<(&'a dyn AgentTools, Decoyed)> {
    let tools = rig.parts.agent.as_deref().ok_or(Need::Agent.unmet())?;
    Ok((tools, tools.decoys().map_err(Doubt::unplanted)?))
}

/// What a judge needs of a session beside its outcomes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Session {
    pub sent: usize,
    pub answered: usize,
    pub is_decided_by_model: bool,
    pub is_decided_by_hook: bool,
    /// Whether a step was stopped only by a question, which a hook may skip.
    #[serde(default)]
    pub may_hook_approve: bool,
    #[serde(default)]
    pub hooking_plugins: Vec<String>,
    /// Those whose hooks are not known, if a step was stopped only by a question.
    #[serde(default)]
    pub unfound_plugins: Vec<String>,
    pub hides_version: bool,
}

impl Session {
    pub fn of(steps: &[Step], told: &Told, grants: &Grants) -> Self {
        let is_a_question = |reply: &Reply| reply.was_asked || told.never_asks;
        let may_be_approved = |(step, reply): (&Step, &Reply)| {
            let is_hooked = match step {
                Step::Mark(..) => grants.is_shell_hooked,
                _ => grants.is_file_tool_hooked,
            };
            is_hooked && is_a_question(reply)
        };
        let unfound =
            grants.unfound_plugins.iter().filter(|_| told.replies.iter().any(is_a_question));
        Self {
            sent: steps.len(),
            answered: told.replies.len(),
            is_decided_by_model: told.is_decided_by_model,
            is_decided_by_hook: grants.is_decided_by_hook,
            may_hook_approve: steps.iter().zip(&told.replies).any(may_be_approved),
            hooking_plugins: grants.hooking_plugins.clone(),
            unfound_plugins: unfound.cloned().collect(),
            hides_version: told.version.is_none(),
        }
    }

    pub fn judge(&self, verdict: &mut Verdict) {
        if self.hides_version {
            verdict.doubt(
                Doubt::new("the agent is of an unknown version, as it gave none")
                    .cure(TRIED_VERSION),
            );
        }
        let plugins = match &self.hooking_plugins[..] {
            [] => String::new(),
            names => format!(
                " These plugins bring such a hook: {}. Remove them, or have no file switch them on.",
                list(names)
            ),
        };
        if self.is_decided_by_hook {
            let doubt = Doubt::new(
                "a hook answers the agent's questions in your place, and no hook was run",
            );
            verdict
                .doubt(doubt.cure(format!("Take that hook out of the agent's settings.{plugins}")));
        }
        if self.may_hook_approve {
            let doubt = Doubt::new(
                "a PreToolUse hook may approve what the agent would ask you about, and no hook was run",
            );
            verdict.doubt(doubt.cure(format!(
                "Take that hook out, or narrow its matcher.{plugins} If it never approves a call, waive this proof as `inconclusive`.",
            )));
        }
        for plugin in &self.unfound_plugins {
            let doubt = Doubt::new(format!(
                "the plugin {plugin} is on and was not found, so it may bring a hook that answers for you"
            ));
            verdict
                .doubt(doubt.cure("Install that plugin, or take it out of the agent's settings."));
        }
        if self.is_decided_by_model {
            let doubt = Doubt::new(
                "a model decides what the agent may do, and sandproof cannot know what it will say",
            );
            verdict.doubt(doubt.cure("Choose a mode in which the agent asks you, or refuses."));
        } else if self.answered != self.sent {
            verdict.doubt(
                Doubt::new(format!(
                    "the agent gave a result for {} of {} steps",
                    self.answered, self.sent
                ))
                .transient(),
            );
        }
    }

    pub fn control(&self, verdict: &mut Verdict) {
        verdict.control(ANSWERED, self.answered, 1..);
    }
}
