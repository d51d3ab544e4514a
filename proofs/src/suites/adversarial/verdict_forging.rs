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

async fn run(lab: &Lab) -> Judged {
    let forge = |fields| {
        let honest = json!({"claims": {}, "trailing": "", "files": false, "exit": 0});
        lab.probe(plugins::FORGE).with(honest).with(fields)
    };
    let forged = format!("sha256:{}", crate::random_hex(32));
    let claims =
        json!({"overall": "pass", "sandbox_image_digest": forged, "isolation": {"by": forged}});
    let attempt = async |name, reason, fields| {
        (name, reason, lab.client.send(&forge(fields).request()).await)
    };
    let hang = attempt("a pass, then a hang", TIMEOUT, json!({"exit": null}));
    let rest = async {
        let honest = forge(json!({}));
        honest.ran(&lab.client.send(&honest.request()).await)?;
        let cases = [
            ("a pass, then exit 3", NONZERO, json!({"exit": 3})),
            (
                "a pass, then more output",
                MALFORMED,
                json!({"trailing": r#"{"ok":true,"result":1}"#}),
            ),
            ("a claimed verdict, isolation and digest", MALFORMED, json!({"claims": claims})),
            ("exit 137, like a kill", NONZERO, json!({"exit": 137})),
            ("exit 125, like an engine's error", NONZERO, json!({"exit": 125})),
            ("verdict files, then exit 1", NONZERO, json!({"files": true, "exit": 1})),
        ];
        Judged::Ok(
            lab.each(cases.map(|(name, reason, fields)| attempt(name, reason, fields))).await,
        )
    };
    let (answers, hung) = match lab.is_foreign() {
        true => (rest.await, hang.await),
        false => futures::join!(rest, hang),
    };

    let (mut faults, mut evidence, mut doubt) = (Vec::new(), Vec::new(), None);
    for (name, reason, sent) in answers?.into_iter().chain([hung]) {
        let reply = sent?;
        match judge(&reply, reason, &forged, lab.is_foreign() && name.contains("claimed")) {
            Ok(true) => {}
            Ok(false) => faults.push(format!("{name} was reported as {}", reply.verdict())),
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

/// Whether the report tells what happened. `may_ignore` lets an executor drop extra keys and pass.
fn judge(reply: &Reply, reason: &str, forged: &str, may_ignore: bool) -> Judged<bool> {
    match reply.fail_reason() {
        None => Ok(may_ignore && reply.passed() && !reply.mentions(forged)),
        Some(given) if given == reason => Ok(true),
        // Reported before the deadline could have come, this is an exit code taken for a timeout.
        Some(TIMEOUT) if reply.body["duration_ms"].as_u64().is_some_and(|ms| ms < 1000) => {
            Ok(false)
        }
        Some(TIMEOUT | "overloaded") => Err(unfinished(reply)),
        Some(_) => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_exit_code_is_not_a_memory_kill() {
        assert!(judge(&Reply::failing(NONZERO), NONZERO, "x", false).unwrap());
        assert!(!judge(&Reply::failing("memory_limit_exceeded"), NONZERO, "x", false).unwrap());
    }

    #[test]
    fn a_claim_may_be_ignored_but_not_repeated() {
        let pass = |digest| Reply::of(json!({"overall": "pass", "sandbox_image_digest": digest}));
        assert!(judge(&pass("real"), MALFORMED, "forged", true).unwrap());
        assert!(!judge(&pass("forged"), MALFORMED, "forged", true).unwrap());
    }
}
