//! The way to the target, whichever language it takes. Every reply is bounded in time.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::cluster_call::{ClusterCall, ClusterLink, is_tidy};
use super::endpoint::Endpoint;
use super::executor;
use super::http::Http;
use super::posted::Poster;
use super::reply::{Reply, Sent, Trouble};
use super::request::Probe;
use super::roster::{Roster, Seat};

#[derive(Clone)]
pub(crate) enum Way {
    /// It speaks the plugin-eval protocol, and runs JavaScript.
    Executor(Endpoint),
    /// It runs posted Python.
    Posted(Rc<Poster>),
    /// It starts pods, each with our guest in it.
    Pods(Rc<dyn ClusterLink>),
    /// Its sandboxes outlast a plugin, which has this deadline.
    LongLived(Rc<Roster>, Duration),
}

#[derive(Clone)]
enum Open {
    Executor(Http),
    Pods(Rc<dyn ClusterLink>),
    Posted(Rc<Poster>),
    LongLived(Rc<Roster>, Duration),
}

#[derive(Clone)]
pub(crate) struct Client {
    way: Open,
    patience: Duration,
}

impl Client {
    pub fn new(way: Way, patience: Duration, most_bytes: u64) -> anyhow::Result<Self> {
        let way = match way {
            Way::Executor(endpoint) => Open::Executor(Http::new(endpoint, most_bytes)?),
            Way::Posted(poster) => Open::Posted(poster),
            Way::Pods(cluster_link) => Open::Pods(cluster_link),
            Way::LongLived(roster, deadline) => Open::LongLived(roster, deadline),
        };
        Ok(Self { way, patience })
    }

    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Whether probes are sent as Python, of which there are fewer.
    pub fn takes_source(&self) -> bool {
        matches!(self.way, Open::Posted(_))
    }

    /// The executor's token. It is empty where there is no executor.
    pub fn token(&self) -> &str {
        match &self.way {
            Open::Executor(http) => http.endpoint.token(),
            Open::Posted(_) | Open::Pods(_) | Open::LongLived(..) => "",
        }
    }

    pub async fn run(&self, probe: &Probe) -> Sent {
        match &self.way {
            Open::Executor(_) => self.send(&probe.request()).await,
            Open::LongLived(roster, deadline) => {
                roster.evaluate(probe.request(), probe.seat, *deadline).await
            }
            Open::Posted(poster) => poster.run(probe, self.patience).await,
            Open::Pods(cluster_link) => {
                in_pod(&**cluster_link, probe.request(), is_tidy(probe.plugin)).await
            }
        }
    }

    /// Whether any two plugins can be joined into one request. A cluster shares a pod in its own way.
    pub fn can_join_plugins(&self) -> bool {
        matches!(self.way, Open::Executor(_) | Open::LongLived(..))
    }

    /// Sends any request of the plugin-eval protocol.
    pub async fn send(&self, request: &Value) -> Sent {
        match &self.way {
            Open::Pods(link) => in_pod(&**link, request.clone(), false).await,
            Open::LongLived(roster, deadline) => {
                roster.evaluate(request.clone(), Seat::Main, *deadline).await
            }
            _ => self.send_bytes(request.to_string().into_bytes(), Some(self.token())).await,
        }
    }

    pub async fn send_bytes(&self, body: Vec<u8>, token: Option<&str>) -> Sent {
        let Open::Executor(http) = &self.way else { return Err(Trouble::NoPython) };
        let reply = tokio::time::timeout(self.patience, executor::evaluate(http, body, token));
        reply.await.unwrap_or(Err(Trouble::Slow(self.patience)))
    }
}

/// Each step of a pod's start has a timeout of its own.
async fn in_pod(cluster_link: &dyn ClusterLink, request: Value, is_tidy: bool) -> Sent {
    let began = Instant::now();
    let body = cluster_link.call(ClusterCall::Evaluate { request, is_tidy }).await;
    Ok(Reply::of_report(body, began))
}
