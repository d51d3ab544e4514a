//! A run in a cluster from start to end: choose the nodes, prove each, and clear up.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use futures::{StreamExt, stream};
use sandproof_attestations::run::{Fleet, Host, Run};
use sandproof_kubernetes::{Client, Node};
use sandproof_secrets::quote;

use super::node;
use crate::rig::enforced;
use crate::run::prover::{Proved, Prover, ending};
use crate::run::scheduler::{Notice, Progress};
use crate::targets::pods::Reached;
use crate::targets::pods::quota::Quota;
use crate::words::{distinct, random_hex};

/// How long the proofs of one node may take, beside their deadlines.
const LIFE: Duration = Duration::from_secs(300);
const DEADLINES: u32 = 30;

/// `all` or a label selector, and what may refuse the nodes that it chooses.
type Choice<'a> = (&'a str, &'a dyn Fn(&Fleet) -> anyhow::Result<()>);

/// One run for each node that is chosen. With no choice, a single run, wherever the pod is scheduled.
pub(crate) async fn prove(
    prover: &Prover,
    target: &Rc<Reached>,
    nodes: Option<Choice<'_>>,
    progress: Progress<'_>,
) -> anyhow::Result<Vec<Proved>> {
    let outside = prover.outside(prover.terms.network.clone(), progress).await?;
    let open = async {
        let cluster = Client::connect(target.given.context.as_deref()).await?;
        let namespaces =
            distinct([&target.namespace].into_iter().chain(&target.given.witness_namespace));
        let life = LIFE
            + enforced(&prover.terms.limits).deadline
                * (DEADLINES + 3 * prover.custom.len() as u32);
        anyhow::Ok(Rc::new(Quota::new(
            cluster.begin(&namespaces, target.guest.clone(), random_hex(4), life).await?,
        )))
    };
    let quota = ending(prover.cancel.run_until_cancelled(open).await, &[])?;
    let runs = prover.cancel.run_until_cancelled(async {
        match nodes {
            Some(choice) => on_each(prover, target, (&quota, &outside), choice, progress).await,
            None => {
                Ok(vec![node::prove(prover, target, (&quota, &outside), None, progress).await?])
            }
        }
    });
    let runs = runs.await;
    let left = quota.cluster.clear().await;
    left.iter().for_each(|what| progress(Notice::NotRemoved(what)));
    let proved = |run: Run| Proved { images: run.target.image.iter().cloned().collect(), run };
    Ok(ending(runs, &left)?.into_iter().map(proved).collect())
}

async fn on_each(
    prover: &Prover,
    target: &Rc<Reached>,
    (quota, outside): node::Shared<'_>,
    (selector, admit): Choice<'_>,
    progress: Progress<'_>,
) -> anyhow::Result<Vec<Run>> {
    let nodes = quota.cluster.client.nodes(if selector == "all" { "" } else { selector }).await?;
    ensure!(!nodes.is_empty(), "--nodes {selector} chooses no node");
    let fleet =
        Fleet::new(random_hex(8), selector, nodes.iter().map(|it| it.name.clone()).collect());
    admit(&fleet)?;
    progress(Notice::Planned("proving nodes", nodes.len()));
    let warnings = |notice: Notice<'_>| {
        if matches!(notice, Notice::NotRemoved(_) | Notice::NoWitness(_)) {
            progress(notice);
        }
    };
    let one = async |Node { name, trouble }: &Node| {
        progress(Notice::Started(name));
        let run = match trouble {
            Some(why) => Err(anyhow!("{why}")),
            None => node::prove(prover, target, (quota, outside), Some(name), &warnings).await,
        };
        progress(Notice::Finished(name));
        (name.clone(), run)
    };
    let mut runs: Vec<_> =
        stream::iter(&nodes).map(one).buffer_unordered(prover.jobs).collect().await;
    runs.sort_by(|(one, _), (other, _)| one.cmp(other));
    if let [(name, Err(error)), ..] = &runs[..]
        && runs.iter().all(|(_, run)| run.is_err())
    {
        bail!("no node could be tested. On {name}, {error:#}");
    }
    let enrol = |(name, run): (String, anyhow::Result<Run>)| {
        let mut run = run.unwrap_or_else(|error| untested(prover, target, name, &error));
        run.fleet = Some(fleet.clone());
        run
    };
    Ok(runs.into_iter().map(enrol).collect())
}

fn untested(prover: &Prover, target: &Reached, node: String, error: &anyhow::Error) -> Run {
    let mut record = target.record();
    record.pod.iter_mut().for_each(|pod| pod.node = Some(node.clone()));
    let why = quote(&format!("the node was not tested: {error:#}"), 1000);
    let proofs = prover.schedule().untested(&prover.terms, &record, &why);
    let host = Host::new("unknown", "unknown");
    let mut run =
        Run::new(jiff::Timestamp::now(), random_hex(8), record, prover.terms.clone(), host);
    run.proofs = proofs;
    run.proofs.iter_mut().for_each(|proof| proof.plugins.clear());
    run
}
