//! One request to a guest in a pod, under the reference executor's supervisor.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt, Shared};
use sandproof_executor::{Evaluate, Executor, Settings};
use sandproof_kubernetes::{Cluster, Pod, Stream};
use sandproof_protocol::{FailReason, Failure, Isolation, Kind, Limits};
use sandproof_sandbox::{Exit, Pin, Process, Runtime, Sandbox, Signal, Spec, Verified};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::timeout;

use super::link::ToWitness;
use crate::targets::stage::listen;

const READY_WITHIN: Duration = Duration::from_secs(60);

/// A guest that waits for its request.
pub(crate) struct Ready(Mutex<Option<Sandbox>>);

/// It is stopped by the end of its pod, which whoever started that sees to.
struct Exec(Shared<BoxFuture<'static, Result<Exit, Failure>>>);

impl Ready {
    /// `said` is told of each tag that the plugin says aloud.
    pub async fn start(
        cluster: &Cluster,
        pod: &Pod,
        said: UnboundedSender<ToWitness>,
    ) -> anyhow::Result<Self> {
        let Stream { stdin, mut stdout, stderr, ending } = cluster.exec(pod, "__guest").await?;
        if !matches!(timeout(READY_WITHIN, stdout.read_u8()).await, Ok(Ok(b'\n'))) {
            let mut why = String::new();
            let _ =
                timeout(Duration::from_secs(2), stderr.take(4096).read_to_string(&mut why)).await;
            let ended = timeout(Duration::from_secs(2), ending)
                .await
                .context("the guest does not start")?;
            bail!(
                "the guest does not start: {} {why}",
                ended.map_or_else(|it| it, |code| format!("status {code}"))
            );
        }
        let ran_out = cluster.ran_out_of_memory(pod);
        let exit = async move {
            let code = ending.await.map_err(|why| Failure::new(FailReason::ExecutorError, why))?;
            Ok(Exit { code, out_of_memory: code == 137 && ran_out.await })
        };
        let name = format!("{} {}", pod.uid(), pod.container_id());
        let speaker = name.clone();
        let stdout = Box::new(listen(stdout, move |tag| {
            drop(said.send(ToWitness::Said(tag, speaker.clone())))
        }));
        let process = Box::new(Exec(exit.boxed().shared()));
        Ok(Self(
            Some(Sandbox { name, isolation: Isolation::UNCLAIMED, stdin, stdout, stderr, process })
                .into(),
        ))
    }

    /// The report, at the deadline at the latest.
    pub async fn evaluate(self, request: Value, limits: Limits) -> Value {
        let pin = Pin { reference: String::new(), digest: String::new() };
        let settings = Settings { kinds: Kind::ALL.into(), ..Settings::strict(limits, pin) };
        Executor::new(Arc::new(self), settings).evaluate(request).await
    }
}

#[async_trait]
impl Runtime for Ready {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        Ok(Verified { pin: pin.clone(), id: String::new() })
    }

    async fn start(&self, _: &Verified, _: &Spec) -> Result<Sandbox, Failure> {
        let sandbox = self.0.lock().ok().and_then(|mut it| it.take());
        sandbox.ok_or(Failure::new(FailReason::ExecutorError, "a guest serves one request"))
    }

    async fn sweep(&self) {}
}

#[async_trait]
impl Process for Exec {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        self.0.clone().await
    }

    async fn signal(&mut self, _: Signal) -> Result<(), Failure> {
        Ok(())
    }

    async fn destroy(self: Box<Self>) -> Result<(), Failure> {
        Ok(())
    }
}
