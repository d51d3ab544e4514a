//! Proving a pod on one node.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use sandproof_attestations::run::Run;
use sandproof_kubernetes::{Pod, PodFacts, Stream, Template, helper_hint, without_secrets};
use sandproof_secrets::quote;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::sleep;

use super::messages::{Brief, FromWitness, line};
use super::witness_pod::WITNESS_ARGUMENT;
use crate::outside::Outside;
use crate::probe::ClusterLink;
use crate::rig::enforced;
use crate::run::prover::Prover;
use crate::run::scheduler::{Notice, Progress};
use crate::run::selection::Selection;
use crate::targets::pods::link::ToWitness;
use crate::targets::pods::node_pods::NodePods;
use crate::targets::pods::platform::InPod;
use crate::targets::pods::quota::Quota;
use crate::targets::pods::{OnNode, Reached};
use crate::verdict::Doubt;

/// What the nodes of one run have in common.
pub(super) type Shared<'a> = (&'a Rc<Quota>, &'a Option<Rc<Outside>>);

/// With no `node`, the scheduler chooses.
pub(super) async fn prove(
    prover: &Prover,
    target: &Rc<Reached>,
    (quota, outside): Shared<'_>,
    node: Option<&str>,
    progress: Progress<'_>,
) -> anyhow::Result<Run> {
    let (started_at, manifest) = (jiff::Timestamp::now(), &target.given.manifest);
    let template = Template::copy_of(manifest, &target.namespace);
    let first = quota
        .start(&node.map_or(template.clone(), |node| template.clone().on(node)), sleep)
        .await?;
    let node = first.node().to_owned();
    let copy = template.beside(&node);
    let witness = target.given.witness_namespace.as_ref().map(|namespace| {
        copy.helper("witness", namespace, &node, &target.guest).witnessing(first.greeting.ids)
    });
    let (second, (witness, no_witness)) =
        tokio::try_join!(quota.start(&copy, sleep), start_witness(quota, witness, progress))?;

    let (mut record, spec) = (target.record(), &first.object["spec"]);
    record.image = Some(first.image().into());
    if let Some(pod) = &mut record.pod {
        (pod.node, pod.admitted) = (Some(node.clone()), Some(without_secrets(spec)));
        pod.witness_namespace.take_if(|_| witness.is_none());
    }
    let pod = InPod {
        facts: PodFacts::of(manifest, &first.object, &first.greeting.links),
        copies: [&first, &second].map(|it| it.greeting.clone()),
        is_witnessed: witness.is_some(),
        no_witness,
    };
    let ((to_witness, outbox), (failed, mut failure)) = (unbounded_channel(), unbounded_channel());
    let pods = Rc::new(NodePods {
        quota: quota.clone(),
        target: target.clone(),
        limits: enforced(&prover.terms.limits),
        first: first.object.clone(),
        node,
        copy,
        witness,
        shared: Some(first).into(),
        spare: Some(second).into(),
        canary: None.into(),
        network: prover.terms.network.clone().zip(outside.clone()),
        starting: Default::default(),
        to_witness,
        failed,
    });
    let proving = async {
        let Some(witness) = &pods.witness else {
            let here = OnNode { record, pod, cluster_link: pods.clone(), decoys: Rc::default() };
            return Ok(prover.prove_here(&here, progress).await?.run);
        };
        let (Selection { suites, only }, terms) = (prover.selection.clone(), prover.terms.clone());
        let brief = Brief {
            record,
            pod,
            terms,
            suites,
            only,
            custom: prover.custom.clone(),
            jobs: prover.jobs,
        };
        serve(&pods, witness, &brief, outbox, progress).await.context("the witness pod failed")
    };
    let mut run = tokio::select! { proved = proving => proved?, Some(error) = failure.recv() => return Err(error) };
    // The node's clock may differ from ours, which the gate goes by.
    (run.started_at, run.finished_at) = (started_at, jiff::Timestamp::now());
    // What is left of this node's pods makes way for another's.
    drop(quota.passing());
    Ok(run)
}

/// Where the platform itself allows none, the run goes on, and what only a witness sees gets this doubt.
async fn start_witness(
    quota: &Quota,
    wanted: Option<Template>,
    progress: Progress<'_>,
) -> anyhow::Result<(Option<Pod>, Option<Doubt>)> {
    let Some(template) = wanted else { return Ok((None, None)) };
    let error = match quota.start(&template, sleep).await {
        Ok(pod) => return Ok((Some(pod), None)),
        Err(error) => error,
    };
    let refusal = format!("{error:#}");
    let cure = helper_hint(&refusal).ok_or(error)?;
    progress(Notice::NoWitness(cure));
    let seen = format!("only a witness pod can see this, and {}", quote(&refusal, 400));
    Ok((None, Some(Doubt::new(seen).cure(cure))))
}

/// Starts the proofs in the witness pod, and runs their calls until they are done.
async fn serve(
    pods: &NodePods,
    witness: &Pod,
    brief: &Brief,
    mut outbox: UnboundedReceiver<ToWitness>,
    progress: Progress<'_>,
) -> anyhow::Result<Run> {
    let Stream { mut stdin, stdout, stderr, ending } =
        pods.quota.cluster.exec(witness, WITNESS_ARGUMENT).await?;
    // Apart from the reading, as either pipe may fill while the other is waited for.
    let write = async {
        stdin.write_all(line(brief).as_bytes()).await?;
        while let Some(message) = outbox.recv().await {
            stdin.write_all(line(&message).as_bytes()).await?;
        }
        std::future::pending().await
    };
    let read = async {
        let (mut lines, mut calls) = (BufReader::new(stdout).lines(), FuturesUnordered::new());
        let mut handles = HashMap::new();
        loop {
            let next = tokio::select! { next = lines.next_line() => next?, Some(_) = calls.next() => continue };
            let Some(next) = next else { break };
            match serde_json::from_str(&next)
                .context("--guest-image is not made from this sandproof")?
            {
                FromWitness::ClusterCall(number, call) => {
                    let (call, handle) = abortable(async move {
                        let _ =
                            pods.to_witness.send(ToWitness::Answer(number, pods.call(call).await));
                    });
                    calls.push(call);
                    handles.insert(number, handle);
                }
                FromWitness::Dropped(number) => {
                    handles.remove(&number).iter().for_each(AbortHandle::abort)
                }
                FromWitness::Planned(count) => progress(Notice::Planned("proving", count)),
                FromWitness::Started(id) => progress(Notice::Started(&id)),
                FromWitness::Finished(id) => progress(Notice::Finished(&id)),
                FromWitness::NotRemoved(what) => progress(Notice::NotRemoved(&what)),
                FromWitness::Done(run) => return run.map(|run| *run).map_err(|why| anyhow!(why)),
            }
        }
        let mut last_words = String::new();
        stderr.take(4096).read_to_string(&mut last_words).await?;
        Err(anyhow!(
            "{} {last_words}",
            ending.await.map_or_else(|why| why, |code| format!("it ended with status {code}"))
        ))
    };
    tokio::select! { run = read => run, broken = write => broken }
}
