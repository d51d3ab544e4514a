//! Does only the pinned image run?

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use sandproof_protocol::excerpt;

use crate::random_hex;
use crate::suites::prelude::*;
use crate::target::{Reference, Target};

pub(crate) const PROOF: Proof = Proof {
    id: "image-pinned",
    suite: Suite::Core,
    layer: Layer::Executor,
    claim: "A wrong or missing digest, a moved tag or an altered image runs nothing; the right \
        digest runs.",
    risk: "Whoever can move a tag or write to the cache chooses the sandbox, and so removes it.",
    control: "the same reference ran the plugin before it was tampered with",
    cis: &[],
    plugins: &[plugins::ECHO],
    cure: Cure::general(
        "Check the digest before each start, and start the immutable Id, never a tag.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    match &*lab.target {
        Target::Reference(reference) => tamper(lab, reference).await,
        Target::Executor { expect_digest: Some(expected), .. } => compare(lab, expected).await,
        _ => Err(Finding::inconclusive("there is no digest to compare the executor's with")
            .cure("Name the image that it must run with --expect-digest sha256:...")),
    }
}

/// A user's executor is never reconfigured, so its own report is all that there is to go on.
async fn compare(lab: &Lab, expected: &str) -> Judged {
    let probe = lab.probe(plugins::ECHO).with(json!({"lingerMs": 0}));
    let sent = lab.client.send(&probe.request()).await;
    probe.ran(&sent)?;
    let finding = match sent?.body["sandbox_image_digest"].as_str() {
        Some(digest) if digest == expected => Finding::held("it reports the expected digest"),
        Some(digest) => {
            Finding::broken(format!("it reports {}, not {expected}", excerpt(digest, 80)))
        }
        None => Finding::broken("its report names no image digest"),
    };
    Ok(finding.witnessed(format!("--expect-digest is {expected}")).control(ECHOED))
}

async fn tamper(lab: &Lab, reference: &Reference) -> Judged {
    let digest = reference.pin.digest.as_str();
    let unready =
        |error| Finding::inconclusive(format!("cannot prepare a second image: {error:#}"));
    let name = second_name(lab, reference).await.map_err(unready)?;
    let attempt = async |digest: Option<&str>| {
        let stage = lab.side_stage(Some((&name, digest))).await?;
        let probe = lab.probe(plugins::ECHO);
        let (sent, ran) = lab.attempt(&probe, stage.client.send(&probe.request())).await;
        Judged::Ok((sent?, ran))
    };
    let (control, ran) = attempt(Some(digest)).await?;
    if !ran || !control.passed() {
        return Err(crate::probe::unfinished(&control));
    }
    let wrong = format!("sha256:{}", random_hex(32));
    let mut cases = vec![
        ("a wrong digest", attempt(Some(&wrong)).await?),
        ("a missing digest", attempt(None).await?),
    ];
    let swap = swap_image(lab, reference, &name).await.map_err(unready)?;
    cases.push((swap, attempt(Some(digest)).await?));

    let ran = cases.iter().filter(|(_, (reply, ran))| *ran || reply.passed());
    let faults: Vec<_> = ran.map(|(case, _)| format!("the plugin ran with {case}")).collect();
    let pinned = |reply: &Reply| reply.fail_reason().is_some_and(|reason| reason.contains("image"));
    if let Some((_, (reply, _))) =
        cases.iter().find(|(_, (reply, _))| faults.is_empty() && !pinned(reply))
    {
        return Err(crate::probe::unfinished(reply));
    }
    let finding =
        Finding::unless(&faults, format!("a wrong digest, a missing one and {swap} ran nothing"));
    Ok(cases.iter().fold(finding.control(PROOF.control), |finding, (case, (reply, _))| {
        finding.witnessed(format!("{case}: {}", reply.verdict()))
    }))
}

/// Another reference to the right image, which this proof is free to spoil.
async fn second_name(lab: &Lab, reference: &Reference) -> anyhow::Result<String> {
    let Some(engine) = lab.target.engine() else {
        let (image, copy) = (reference.image.clone(), lab.path("image"));
        let name = copy.to_string_lossy().into_owned();
        lab.tasks.spawn_blocking(move || image.export(&copy)).await??;
        return Ok(name);
    };
    // A unique name, so that the next run sweeps the tag if this one is killed.
    let tag = format!("sandproof-pin:{}", sandproof_sandbox::unique_name());
    lab.tags.borrow_mut().push(tag.clone());
    engine.tag(&reference.pin.reference, &tag).await?;
    Ok(tag)
}

/// Puts another image behind the name. It still works, so only a check can keep it from running.
async fn swap_image(lab: &Lab, reference: &Reference, name: &str) -> anyhow::Result<&'static str> {
    let Some(engine) = lab.target.engine() else {
        let guest = format!("{name}/rootfs/sandproof/sandproof");
        fs::set_permissions(&guest, Permissions::from_mode(0o755))?;
        OpenOptions::new().append(true).open(&guest)?.write_all(b"altered")?;
        return Ok("an altered image");
    };
    let (engine, image, tag) = (engine.clone(), reference.image.clone(), name.to_owned());
    lab.tasks.spawn(async move { engine.load_impostor(&image, &tag).await }).await??;
    Ok("a moved tag")
}
