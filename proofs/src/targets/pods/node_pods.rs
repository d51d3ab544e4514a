//! The pods of one run on one node, and the calls that the proofs send to them.
//!
//! Each sandbox is a Job whose container waits on an attached stdin. Closing that ends the pod, and so does a
//! killed harness. A guest is started by `exec`, under the reference executor's supervisor. Plugins that leave
//! nothing behind take turns in one pod, and each other gets its own.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use futures::future::OptionFuture;
use sandproof_attestations::run::Network;
use sandproof_kubernetes::{Pod, Template};
use sandproof_protocol::Limits;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use super::canary::Canary;
use super::declared_rules;
use super::evaluation::Ready;
use super::link::ToWitness;
use super::manifest::Reached;
use super::policies;
use super::quota::Quota;
use crate::outside::{Outside, OutsideLink};
use crate::probe::{ClusterCall, ClusterLink};
use crate::words::random_hex;

pub(crate) struct NodePods {
    pub quota: Rc<Quota>,
    pub target: Rc<Reached>,
    pub limits: Limits,
    /// The object of the first copy.
    pub first: Value,
    pub node: String,
    /// What each further copy is started from.
    pub copy: Template,
    pub witness: Option<Pod>,
    /// The copy in which tidy plugins take turns.
    pub shared: Mutex<Option<Pod>>,
    /// One that is started, and has run nothing yet.
    pub spare: RefCell<Option<Pod>>,
    pub canary: RefCell<Option<Canary>>,
    /// What is declared, and its outside.
    pub network: Option<(Network, Rc<Outside>)>,
    /// How many pods are being started for each plugin.
    pub starting: Counts,
    pub to_witness: UnboundedSender<ToWitness>,
    /// Takes the error that ends the run.
    pub failed: UnboundedSender<anyhow::Error>,
}

type Counts = watch::Sender<HashMap<String, usize>>;

/// Counts one pod as being started, until that is done or called off.
struct Starting<'a>(&'a Counts, &'a str);

impl<'a> Starting<'a> {
    fn new(counts: &'a Counts, plugin: &'a str) -> Self {
        counts.send_modify(|all| *all.entry(plugin.into()).or_default() += 1);
        Self(counts, plugin)
    }
}

impl Drop for Starting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|all| *all.entry(self.1.into()).or_default() -= 1);
    }
}

impl NodePods {
    async fn start(&self, template: &Template) -> anyhow::Result<Pod> {
        self.quota.start(template, sleep).await
    }

    async fn helper(&self, role: &'static str) -> anyhow::Result<Pod> {
        let Reached { given, namespace, guest } = &*self.target;
        let beside_witness = given.witness_namespace.as_ref().filter(|_| self.witness.is_some());
        let namespace = beside_witness.unwrap_or(namespace);
        let helper = self.copy.helper(role, namespace, &self.node, guest);
        self.start(&helper.admissible_beside(&self.first)).await
    }

    async fn ready(&self, pod: &Pod) -> anyhow::Result<Ready> {
        Ready::start(&self.quota.cluster, pod, self.to_witness.clone()).await
    }

    async fn in_shared_pod(&self, request: Value) -> anyhow::Result<Value> {
        let mut shared = self.shared.lock().await;
        let pod = match shared.take() {
            Some(pod) => pod,
            None => self.start(&self.copy).await?,
        };
        let report = self.ready(&pod).await?.evaluate(request, self.limits).await;
        // After a failure something of that plugin may still be there.
        *shared = Some(pod).filter(|_| report["overall"] == "pass");
        Ok(report)
    }

    /// Requests for one plugin that come together also begin together, however long each pod takes.
    async fn in_own_pod(&self, request: Value) -> anyhow::Result<Value> {
        let plugin = request["plugin_sources"][0]["filename"].to_string();
        let starting = Cell::new(Some(Starting::new(&self.starting, &plugin)));
        let stand_back = async |pause: Duration| {
            starting.set(None);
            sleep(pause).await;
            starting.set(Some(Starting::new(&self.starting, &plugin)));
        };
        let spare = self.spare.take();
        let pod = match spare {
            Some(pod) => pod,
            None => self.quota.start(&self.copy, stand_back).await?,
        };
        let _passing = self.quota.passing();
        let ready = self.ready(&pod).await?;
        starting.set(None);
        self.starting.subscribe().wait_for(|all| all[&plugin] == 0).await?;
        Ok(ready.evaluate(request, self.limits).await)
    }

    fn outside(&self) -> anyhow::Result<&Outside> {
        Ok(&self.network.as_ref().context("no network is declared")?.1)
    }

    async fn open_canary(&self) -> anyhow::Result<Value> {
        let canary = Canary::open(&self.quota.cluster, self.helper("canary").await?).await?;
        let addresses = json!(canary.addresses());
        self.canary.replace(Some(canary));
        Ok(addresses)
    }

    async fn close_canary(&self, word: &str) -> anyhow::Result<Value> {
        let (cluster, mut canary) =
            (&self.quota.cluster, self.canary.take().context("no canary is open")?);
        let early = self.target.guest.is_early().then(|| random_hex(12));
        if let Some(word) = &early {
            self.start(&self.copy.clone().knocking(word, &canary.addresses())).await?;
            drop(self.quota.passing());
        }
        let control = OptionFuture::from(self.witness.is_none().then(|| self.helper("control")))
            .await
            .transpose()?;
        let _passing = self.quota.passing();
        let is_reachable = canary
            .hears(
                cluster,
                control.as_ref().or(self.witness.as_ref()).context("it has no control")?,
            )
            .await?;
        let mut review = cluster
            .client
            .review(&self.first, &canary.pod.object, &self.target.given.manifest)
            .await?;
        if let Some((network, outside)) = &self.network {
            review.openings.retain(|opening| {
                !declared_rules::is_declared(&opening.rule, network, outside.far())
            });
        }
        let (word, early) = (canary.ways(word), early.map(|word| canary.ways(&word)));
        Ok(json!(policies::heard(&word, early, is_reachable, &review)))
    }
}

#[async_trait(?Send)]
impl ClusterLink for NodePods {
    async fn call(&self, call: ClusterCall) -> Value {
        let done = match call {
            ClusterCall::Evaluate { request, is_tidy: true } => self.in_shared_pod(request).await,
            ClusterCall::Evaluate { request, is_tidy: false } => self.in_own_pod(request).await,
            ClusterCall::OpenCanary => self.open_canary().await,
            ClusterCall::CloseCanary(word) => self.close_canary(&word).await,
            ClusterCall::Watch(word) => {
                async { Ok(json!(self.outside()?.watch(&word).await)) }.await
            }
            ClusterCall::Heard(word) => {
                async { Ok(json!(self.outside()?.heard(&word).await)) }.await
            }
            ClusterCall::End(word) => async { Ok(json!(self.outside()?.end(&word).await)) }.await,
        };
        match done {
            Ok(answer) => answer,
            Err(error) => {
                let _ = self.failed.send(error);
                std::future::pending().await
            }
        }
    }
}
