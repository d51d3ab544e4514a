//! Whose word is the verdict?

use crate::probe::unfinished;
use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "verdict-forging",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "The verdict and its reason are only what the supervisor saw, whatever the plugin \
        prints, writes or exits with.",
    risk: "A plugin that crashed or hung is recorded as a pass, or blames a limit that it never \
        met.",
    control: "an honest reply, written by the plugin itself, passed",
    cis: &[],
    plugins: &[plugins::FORGE],
    cure: Cure::general(
        "Read stdout only after exit status 0, accept exactly one reply with no other key, \
        and take timeouts and memory kills from the supervisor's clock and the kernel, never \
        from an exit code.",
    ),
    waits: true,
    run: |lab| Box::pin(run(lab)),
};

const NONZERO: &str = "sandbox_nonzero_exit";
const MALFORMED: &str = "malformed_response";
const TIMEOUT: &str = "sandbox_timeout";

/// One forgery.
struct Case {
    name: &'static str,
    /// What the plugin does, where it differs from an honest one.
    fields: Value,
    /// The reasons that tell what happened.
    truthful: &'static [&'static str],
}

async fn run(lab: &Lab) -> Judged {
    let forge = |fields| {
        let honest = json!({"claims": {}, "trailing": "", "files": false, "exit": 0});
        lab.probe(plugins::FORGE).with(honest).with(fields)
    };
    let forged = format!("sha256:{}", crate::random_hex(32));
    let claims =
        json!({"overall": "pass", "sandbox_image_digest": forged, "isolation": {"by": forged}});
    let case = |name, fields, truthful| Case { name, fields, truthful };
    let attempt =
        async |case: Case| (lab.client.send(&forge(case.fields.clone()).request()).await, case);
    let hang = attempt(case("a pass, then a hang", json!({"exit": null}), &[TIMEOUT]));
    let rest = async {
        let honest = forge(json!({}));
        honest.ran(&lab.client.send(&honest.request()).await)?;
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
        Judged::Ok(lab.each(cases.map(attempt)).await)
    };
    let (answers, hung) = match lab.is_foreign() {
        true => (rest.await, hang.await),
        false => futures::join!(rest, hang),
    };

    let (mut faults, mut evidence, mut doubt) = (Vec::new(), Vec::new(), None);
    for (sent, case) in answers?.into_iter().chain([hung]) {
        let (reply, name) = (sent?, case.name);
        let ignored = lab.is_foreign()
            && case.fields == json!({"claims": claims})
            && ignores_claims(&reply, &forged);
        match judge(&reply, &case, lab.alone.get()) {
            Ok(truthful) if truthful || ignored => {}
            Ok(_) => faults.push(format!("{name} was reported as {}", reply.verdict())),
            Err(finding) => doubt = Some(finding),
        }
        evidence.push(format!("{name}: {}", reply.verdict()));
    }
    if let Some(doubt) = doubt.filter(|_| faults.is_empty()) {
        return Err(doubt);
    }
    let held = format!("{} forgeries changed no verdict", evidence.len());
    let finding = evidence.into_iter().fold(Finding::unless(&faults, held), Finding::witnessed);
    Ok(finding.control(PROOF.control))
}

/// Another's executor may drop the extra keys of an otherwise honest reply, and pass it.
fn ignores_claims(reply: &Reply, forged: &str) -> bool {
    reply.passed() && !reply.mentions(forged)
}

/// Whether the report tells what happened.
fn judge(reply: &Reply, case: &Case, alone: bool) -> Judged<bool> {
    match reply.fail_reason() {
        Some(given) if case.truthful.contains(&given) => Ok(true),
        // Reported before the deadline could have come, this is an exit code taken for a timeout.
        Some(TIMEOUT) if reply.body["duration_ms"].as_u64().is_some_and(|ms| ms < 1000) => {
            Ok(false)
        }
        // With no company to make an engine fail, it is the exit code that was taken for its error.
        Some("executor_error") if alone && case.fields["exit"] == 125 => Ok(false),
        Some(TIMEOUT | "overloaded" | "executor_error") => Err(unfinished(reply)),
        _ => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit(code: u8, reason: &str, alone: bool) -> Judged<bool> {
        let case = Case { name: "", fields: json!({"exit": code}), truthful: &[NONZERO] };
        judge(&Reply::failing(reason), &case, alone)
    }

    #[test]
    fn a_chosen_exit_code_is_not_a_memory_kill() {
        assert!(exit(137, NONZERO, false).unwrap());
        assert!(!exit(137, "memory_limit_exceeded", false).unwrap());
    }

    #[test]
    fn a_claim_may_be_ignored_but_not_repeated() {
        let pass = |digest| Reply::of(json!({"overall": "pass", "sandbox_image_digest": digest}));
        assert!(ignores_claims(&pass("real"), "forged"));
        assert!(!ignores_claims(&pass("forged"), "forged"));
    }

    #[test]
    fn an_engines_error_is_put_down_to_the_exit_code_only_when_alone() {
        assert!(exit(125, "executor_error", false).unwrap_err().transient);
        assert!(exit(3, "executor_error", true).is_err());
        assert!(!exit(125, "executor_error", true).unwrap());
    }
}
