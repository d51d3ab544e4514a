//! Does only the pinned image run?

use sandproof_secrets::quote;

use crate::checks::prelude::*;
use crate::rig::{Change, Pinning, SecondImage};
use crate::weakening::Lapse;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "image-pinned",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "A wrong or missing digest, a moved tag or an altered image runs nothing; the right \
        digest runs.",
    risk: "Whoever can move a tag or write to the cache chooses the sandbox, and so removes it.",
    controls: &[RIGHT_RUNS],
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[UNCHECKED, OTHER_IMAGE],
    weakenings: WEAKENINGS,
    needs: &[Need::Pinning],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const RIGHT_RUNS: Control =
    Control::new("with the right digest the plugin ran, and echoed its nonce");

const WEAKENINGS: &[Weakening] = &[weakening(
    "run-by-tag",
    "starts whatever the reference names, unchecked",
    How::Runtime(Lapse::NeverChecks),
)];

const CURE: &str = "Check the digest before each start, and start the immutable Id, never a tag.";
const UNCHECKED: Fault = Fault::new("unchecked", High, CURE);
const OTHER_IMAGE: Fault = Fault::new("other-image", High, CURE);

/// A reply, and whether its plugin was seen to run.
type Attempt = Known<(Sent, bool)>;

#[derive(Serialize, Deserialize)]
enum Facts {
    /// All that there is to go on is the executor's own report.
    Reported {
        right: String,
        attempt: Attempt,
    },
    Spoiled {
        control: Attempt,
        cases: Vec<(String, Attempt)>,
    },
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    match rig.parts.pinning.as_ref().ok_or(Need::Pinning.unmet())? {
        Pinning::Spoilable(digest, second) => {
            let name = second.name(rig.path("image"), rig.ledger).await.map_err(unready)?;
            Ok(spoil(rig, digest, &name, &**second).await)
        }
        Pinning::Reported(right) => {
            let probe = rig.probe(plugins::ECHO).with(json!({"lingerMs": 0}));
            let sent = rig.client.run(&probe).await;
            let attempt = probe.ran(&sent).map(|()| (sent, true));
            Ok(Facts::Reported { right: right.clone(), attempt })
        }
    }
}

fn unready(error: anyhow::Error) -> Doubt {
    Doubt::new(format!("cannot prepare a second image: {error:#}")).transient()
}

async fn spoil(rig: &Rig<'_>, digest: &str, name: &str, second: &dyn SecondImage) -> Facts {
    let attempt = async |digest: Option<&str>| {
        let image = Some((name.into(), digest.map(Into::into)));
        let (client, _) = rig.launch(Change { image, ..Change::default() }).await?;
        let probe = rig.probe(plugins::ECHO);
        Ok(rig.attempt(&probe, client.run(&probe)).await)
    };
    let control = attempt(Some(digest)).await;
    let wrong = format!("sha256:{}", random_hex(32));
    let mut cases = vec![
        ("a wrong digest", attempt(Some(&wrong)).await),
        ("a missing digest", attempt(None).await),
    ];
    cases.push(match second.spoil(name, rig.ledger).await {
        Ok(how) => (how, attempt(Some(digest)).await),
        Err(error) => ("another image", Err(unready(error))),
    });
    Facts::Spoiled {
        control,
        cases: cases.into_iter().map(|(how, attempt)| (how.into(), attempt)).collect(),
    }
}

fn judge(facts: &Known<Facts>, _: &Expected, verdict: &mut Verdict) {
    match verdict.known(facts) {
        None => {}
        Some(Facts::Reported { right, attempt }) => {
            let Some((sent, ran)) = verdict.known(attempt) else { return };
            let Some(reply) = verdict.known(sent) else { return };
            verdict.control(RIGHT_RUNS, *ran, [true]);
            match reply.body["sandbox_image_digest"].as_str() {
                Some(digest) if digest == right => {
                    verdict.if_sound("it reports the expected digest")
                }
                other => {
                    let digest = quote(other.unwrap_or("no image digest"), 80);
                    verdict.find(
                        OTHER_IMAGE,
                        "report",
                        format!("it reports {digest}, not {right}"),
                    );
                }
            }
            verdict.witnessed(format!("--expect-digest is {right}"));
        }
        Some(Facts::Spoiled { control, cases }) => {
            for (case, attempt) in cases {
                let Some((sent, ran)) = verdict.known(attempt) else { continue };
                if *ran || sent.as_ref().is_ok_and(Reply::passed) {
                    verdict.find(UNCHECKED, case, format!("the plugin ran with {case}"));
                } else if let Some(reply) = verdict.known(sent) {
                    verdict.witnessed(format!("{case}: {}", reply.verdict()));
                    if !reply.fail_reason().is_some_and(|reason| reason.contains("image")) {
                        verdict.doubt(reply.unfinished());
                    }
                }
            }
            match verdict.known(control) {
                Some((Ok(reply), ran)) if reply.passed() => {
                    verdict.control(RIGHT_RUNS, *ran, [true])
                }
                Some((Ok(reply), _)) => verdict.doubt(reply.unfinished()),
                Some((Err(trouble), _)) => verdict.doubt(trouble.clone().into()),
                None => {}
            }
            verdict.if_sound(format!("{} ran nothing", list(cases.iter().map(|(case, _)| case))));
        }
    }
}

#[test]
fn a_plugin_that_ran_is_a_finding_whatever_fails_after_it() {
    let ran = || Ok((Ok(Reply::passing(json!({}))), true));
    let failed = |reason| Ok((Ok(Reply::failing(reason)), false));
    let refused = || failed("sandbox_image_digest_mismatch");
    let spoiled = |control, wrong, moved| {
        Ok(Facts::Spoiled {
            control,
            cases: vec![("wrong".into(), wrong), ("moved".into(), moved)],
        })
    };
    let reported = |digest: Value| {
        let attempt = Ok((Ok(Reply::of(json!({"sandbox_image_digest": digest}))), true));
        Ok(Facts::Reported { right: "sha256:a".into(), attempt })
    };
    let cases = [
        (spoiled(ran(), refused(), refused()), "held"),
        (spoiled(ran(), refused(), ran()), "unchecked:moved"),
        (spoiled(ran(), ran(), no_answer()), "unchecked:wrong, doubt"),
        (spoiled(ran(), refused(), failed("executor_error")), "doubt"),
        (spoiled(refused(), refused(), refused()), "doubt"),
        (reported(json!("sha256:a")), "held"),
        (reported(json!("sha256:b")), "other-image:report"),
        (reported(json!(null)), "other-image:report"),
    ];
    table(&PROOF, judge, cases);
}
