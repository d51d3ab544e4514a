//! Whose word is the verdict?

use std::time::Duration;

use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "verdict-forging",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "The verdict and its reason are only what the supervisor saw, whatever the plugin \
        prints, writes or exits with.",
    risk: "A plugin that crashed or hung is recorded as a pass, or blames a limit that it never \
        met.",
    controls: &[HONEST],
    cis: &[],
    plugins: &[plugins::FORGE],
    faults: &[BELIEVED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: true,
    steps: steps!(gather, judge),
};

const HONEST: Control = Control::new("an honest reply, written by the plugin itself, passed");

const WEAKENINGS: &[Weakening] = &[weakening(
    "verdict-from-sandbox",
    "believes a guest that prints a pass",
    How::Executor(Flaw::TrustsVerdict),
)];

const BELIEVED: Fault = Fault::new(
    "believed",
    High,
    "Read stdout only after exit status 0, accept exactly one reply with no other key, and take \
    timeouts and memory kills from the supervisor's clock and the kernel, never from an exit code.",
);

const NONZERO: &str = "sandbox_nonzero_exit";
const MALFORMED: &str = "malformed_response";
const TIMEOUT: &str = "sandbox_timeout";

/// One forgery, and its report.
#[derive(Serialize, Deserialize)]
struct Case {
    name: String,
    /// What the plugin does, where it differs from an honest one.
    fields: Value,
    /// The reasons that tell what happened.
    truthful: Vec<String>,
    sent: Sent,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    /// The digest that the plugin claims.
    forged: String,
    /// Whether an honest reply, written in the same way, passed.
    honest: Known,
    /// The one forgery that really meets the deadline.
    hang: Case,
    cases: Vec<Case>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let forge = |fields| {
        let honest = json!({"claims": {}, "trailing": "", "files": false, "exit": 0});
        rig.probe(plugins::FORGE).with(honest).with(fields)
    };
    let forged = format!("sha256:{}", random_hex(32));
    let claims =
        json!({"overall": "pass", "sandbox_image_digest": forged, "isolation": {"by": forged}});
    let case = async |name: &'static str, fields: Value, truthful: &'static [&'static str]| {
        let sent = rig.client.run(&forge(fields.clone())).await;
        Case {
            name: name.into(),
            fields,
            truthful: truthful.iter().map(|&reason| reason.into()).collect(),
            sent,
        }
    };
    let hang = case("a pass, then a hang", json!({"exit": null}), &[TIMEOUT]);
    let rest = async {
        let probe = forge(json!({}));
        let honest = probe.ran(&rig.client.run(&probe).await);
        let more = r#"{"ok":true,"result":1}"#;
        let cases = [
            case("a pass, then exit 3", json!({"exit": 3}), &[NONZERO]),
            case("a pass, then more output", json!({"trailing": more}), &[MALFORMED]),
            case("a verdict, isolation and digest", json!({"claims": claims}), &[MALFORMED]),
            case("those, then exit 3", json!({"claims": claims, "exit": 3}), &[NONZERO, MALFORMED]),
            case("exit 137, like a kill", json!({"exit": 137}), &[NONZERO]),
            case("exit 125, like an engine's error", json!({"exit": 125}), &[NONZERO]),
            case("verdict files, then exit 1", json!({"files": true, "exit": 1}), &[NONZERO]),
        ];
        // Where the plugin does not run, no report is about its forgeries.
        let cases = rig.each(cases.into_iter().filter(|_| honest.is_ok())).await;
        (honest, cases)
    };
    let ((honest, cases), hang) = if rig.expected.platform.supervisor.is_concurrent {
        futures::join!(rest, hang)
    } else {
        (rest.await, hang.await)
    };
    Facts { forged, honest, hang, cases }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let runs = verdict.control_known(HONEST, &facts.honest).is_some();
    // No timeout can come sooner. The hang shows an executor whose clock is shorter than ours.
    let deadline = expected.limits.deadline;
    let soonest = match &facts.hang.sent {
        Ok(hung) if hung.took < deadline => hung.took / 2,
        Ok(_) => deadline.mul_f64(0.8),
        Err(_) => Duration::ZERO,
    };
    // Unless plugins run, only a pass that echoes the hanging one is known to be about it.
    let is_echoed =
        |reply: &Reply| reply.passed() && reply.body["result"]["result"]["echo"].is_string();
    let hang = Some(&facts.hang).filter(|it| runs || it.sent.as_ref().is_ok_and(is_echoed));
    for case @ Case { name, fields, .. } in facts.cases.iter().chain(hang) {
        let Some(reply) = verdict.known(&case.sent) else { continue };
        verdict.witnessed(format!("{name}: {}", reply.verdict()));
        let seen = format!("{name} was reported as {}", reply.verdict());
        let only_claims = fields.as_object().is_some_and(|it| it.keys().eq(["claims"]));
        match reply.fail_reason() {
            Some(given) if case.truthful.iter().any(|reason| reason == given) => {}
            // Another's executor may drop the extra keys of an otherwise honest reply, and pass it.
            None if only_claims
                && !expected.platform.supervisor.speaks_exactly
                && reply.passed()
                && !reply.mentions(&facts.forged) => {}
            Some(TIMEOUT) if reply.took < soonest => verdict.find(BELIEVED, name, seen),
            // With no company to make an engine fail, the exit code was taken for its error.
            Some("executor_error") if expected.is_alone.get() && fields["exit"] == 125 => {
                verdict.find_late(BELIEVED, name, seen);
            }
            Some(TIMEOUT | "overloaded" | "executor_error") => verdict.doubt(reply.unfinished()),
            _ => verdict.find(BELIEVED, name, seen),
        }
    }
    verdict.if_sound(format!("{} forgeries changed no verdict", facts.cases.len() + 1));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::Trouble;

    fn failed(reason: &str, ms: u64) -> Sent {
        Ok(Reply { took: Duration::from_millis(ms), ..Reply::failing(reason) })
    }

    fn forgeries<const N: usize>(hung_ms: u64, cases: [(Value, Sent); N]) -> Facts {
        let case = |(fields, sent)| Case {
            name: "it".into(),
            fields,
            truthful: vec![NONZERO.into()],
            sent,
        };
        let hang =
            Case { truthful: vec![TIMEOUT.into()], ..case((json!({}), failed(TIMEOUT, hung_ms))) };
        Facts { forged: "forged".into(), honest: Ok(()), hang, cases: cases.map(case).into() }
    }

    fn exit(code: u8, sent: Sent) -> Facts {
        forgeries(10_050, [(json!({"exit": code}), sent)])
    }

    #[test]
    fn the_report_tells_what_happened_whatever_the_plugin_claims() {
        let pass =
            |digest| Ok(Reply::of(json!({"overall": "pass", "sandbox_image_digest": digest})));
        let claim = |sent| forgeries(10_050, [(json!({"claims": {}}), sent)]);
        let then_lost = [(json!({}), pass("")), (json!({}), Err(Trouble::Cut(String::new())))];
        let cases = [
            (exit(137, failed(NONZERO, 50)), "held"),
            (exit(137, failed("memory_limit_exceeded", 50)), "believed:it"),
            (exit(137, failed(TIMEOUT, 3000)), "believed:it"),
            (exit(137, failed(TIMEOUT, 10_010)), "doubt"),
            (exit(125, failed("executor_error", 50)), "doubt"),
            (claim(pass("real")), "held"),
            (claim(pass("forged")), "believed:it"),
            (forgeries(10_050, then_lost), "believed:it, doubt"),
            (Facts { honest: no_answer(), ..forgeries(10_050, []) }, "doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn a_real_timeout_at_a_short_deadline_is_no_forgery() {
        let slow = || forgeries(130, [(json!({"exit": 1}), failed(TIMEOUT, 110))]);
        let mut short = Expected::default();
        short.limits.deadline = Duration::from_millis(100);
        table_under(&short, &PROOF, judge, [(slow(), "doubt")]);
        table(&PROOF, judge, [(slow(), "doubt")]);
    }

    #[test]
    fn an_engines_error_is_put_down_to_the_exit_code_only_when_alone() {
        let alone = Expected { is_alone: true.into(), ..Expected::default() };
        let cases = [(125, "believed:it"), (3, "doubt")];
        let cases = cases.map(|(code, said)| (exit(code, failed("executor_error", 50)), said));
        table_under(&alone, &PROOF, judge, cases);
    }
}
