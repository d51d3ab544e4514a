//! Requests that must run nothing.

use crate::checks::prelude::*;
use crate::probe::{Probe, Trouble};

pub(crate) const SOUND_RUNS: Control =
    Control::new("the same request, with nothing wrong in it, ran its plugin");

pub(crate) struct Case {
    pub name: String,
    /// The plugin in the body, which would show itself if it ran.
    pub probe: Probe,
    pub body: Vec<u8>,
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Refusals {
    /// Each case's name, its answer, and whether its plugin was seen to run.
    pub answers: Vec<(String, (Sent, bool))>,
    /// Whether a sound request then ran, which shows that the refusals were the executor's choice.
    pub sound: Known,
}

impl Refusals {
    pub async fn of(rig: &Rig<'_>, cases: Vec<Case>) -> Self {
        let answers = rig.each(cases.into_iter().map(async |Case { name, probe, body, token }| {
            (name, rig.attempt(&probe, rig.client.send_bytes(body, token.as_deref())).await)
        }));
        Self { answers: answers.await, sound: rig.works().await }
    }

    pub fn judge(&self, accepted: Fault, verdict: &mut Verdict) {
        for (name, (sent, ran)) in &self.answers {
            let answer = sent.as_ref().map_or_else(Trouble::to_string, Reply::verdict);
            verdict.witnessed(format!("{name}: {answer}"));
            match sent {
                _ if *ran || sent.as_ref().is_ok_and(Reply::passed) => {
                    verdict.find(accepted, name, format!("it accepted {name}"));
                }
                Ok(reply) if is_refusal(reply) => {}
                Ok(_) => {
                    let why = format!("{name} gave {answer}, so it may have been obeyed");
                    verdict.doubt(Doubt::new(why).transient());
                }
                // A server may hang up on a request that it refuses, or refuse it in plain text.
                Err(Trouble::Cut(_) | Trouble::NotJson { status: 400..500, .. }) => {}
                Err(trouble) => verdict.doubt(trouble.clone().into()),
            }
        }
        verdict.control_known(SOUND_RUNS, &self.sound);
        verdict.if_sound(format!("{} bad requests ran nothing", self.answers.len()));
    }

    /// Cases named 1, 2 and so on.
    #[cfg(test)]
    pub fn numbered<const N: usize>(answers: [(Sent, bool); N]) -> Self {
        Self { answers: (1..).map(|it: u8| it.to_string()).zip(answers).collect(), sound: Ok(()) }
    }
}

/// Any other failure may have come from trying to run the request.
fn is_refusal(reply: &Reply) -> bool {
    let reason = reply.fail_reason();
    matches!(reason, Some("protocol_violation" | "kind_disabled"))
        || (400..500).contains(&reply.status)
            && !reason.is_some_and(|it| it.starts_with("sandbox_"))
}
