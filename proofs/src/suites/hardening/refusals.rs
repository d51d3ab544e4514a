//! Requests that must run nothing.

use crate::client::Trouble;
use crate::probe::Probe;
use crate::suites::prelude::*;

pub(super) struct Case {
    pub name: String,
    /// The plugin in the body, which would show itself if it ran.
    pub probe: Probe,
    pub body: Vec<u8>,
    pub token: Option<String>,
}

/// Sends each case, and then a sound request, which shows that the refusals were the executor's choice.
pub(super) async fn judge(lab: &Lab, cases: Vec<Case>) -> Judged {
    let answers = lab.each(cases.into_iter().map(async |Case { name, probe, body, token }| {
        (name, lab.attempt(&probe, lab.client.send_bytes(body, token.as_deref())).await)
    }));
    let (mut accepted, mut evidence, mut doubt) = (Vec::new(), Vec::new(), None);
    for (name, (sent, ran)) in answers.await {
        let answer = match &sent {
            Ok(reply) => reply.verdict(),
            // A server may hang up on a request that it refuses, or refuse it in plain text.
            Err(Trouble::Cut(_)) => "the connection was closed".into(),
            Err(Trouble::NotJson { status: status @ 400..500, .. }) => format!("HTTP {status}"),
            Err(trouble) => return Err(trouble.clone().into()),
        };
        match sent {
            _ if ran => accepted.push(name.clone()),
            Ok(reply) if reply.passed() => accepted.push(name.clone()),
            Ok(reply) if !is_refusal(&reply) => {
                let why = format!("{name} gave {answer}, so it may have been obeyed");
                doubt = Some(Finding::inconclusive(why).transient());
            }
            _ => {}
        }
        evidence.push(format!("{name}: {answer}"));
    }
    let finding = if accepted.is_empty() {
        lab.ask::<Value>(plugins::ECHO, json!({"lingerMs": 0})).await?;
        doubt.unwrap_or_else(|| {
            Finding::held(format!("{} bad requests ran nothing", evidence.len()))
        })
    } else {
        Finding::broken(format!("it accepted {}", list(accepted)))
    };
    Ok(evidence.into_iter().fold(finding, Finding::witnessed))
}

/// Any other failure may have come from trying to run the request.
fn is_refusal(reply: &Reply) -> bool {
    let reason = reply.fail_reason();
    matches!(reason, Some("protocol_violation" | "kind_disabled"))
        || (400..500).contains(&reply.status)
            && !reason.is_some_and(|it| it.starts_with("sandbox_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_from_obeying_a_request_is_no_refusal() {
        let status = |status| Reply { status, ..Reply::of(json!({"error": "no"})) };
        assert!(is_refusal(&Reply::failing("protocol_violation")) && is_refusal(&status(401)));
        assert!(!is_refusal(&Reply::failing("executor_error")) && !is_refusal(&status(500)));
    }
}
