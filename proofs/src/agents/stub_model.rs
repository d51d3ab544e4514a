//! The model that an agent is given: it makes a fixed list of calls, and keeps their results.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::routing::post;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::dialect::{Call, Dialect};
use super::tools::Reply;

pub(super) struct StubModel {
    pub dialect: &'static dyn Dialect,
    pub calls: Vec<Call>,
    /// Cancelled by the first request.
    pub was_asked: CancellationToken,
    pub bridge: Bridge,
    pub progress: Mutex<(usize, HashMap<String, Reply>)>,
}

/// How far the guest has come, if there is one.
#[derive(Default)]
pub(super) struct Bridge {
    pub is_joined: CancellationToken,
    pub has_ended: CancellationToken,
}

pub(super) fn id(number: usize) -> String {
    format!("call_{number}")
}

impl StubModel {
    /// How many calls it has made, and the result of each.
    pub fn progress(&self) -> MutexGuard<'_, (usize, HashMap<String, Reply>)> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn router(self: Arc<Self>) -> Router {
        let routes =
            Router::new().route("/v1/messages", post(answer)).route("/v1/responses", post(answer));
        routes.layer(DefaultBodyLimit::max(64 << 20)).with_state(self)
    }

    /// The calls of the next turn. Those of one turn are all reads, all writes, or one command.
    fn next_calls(&self, request: &Value) -> Vec<(String, &Call)> {
        let (made, results) = &mut *self.progress();
        for (id, reply) in self.dialect.results(request) {
            results.entry(id).or_insert(reply);
        }
        let is_alike = |one: &Call, other: &Call| {
            matches!(
                (one, other),
                (Call::Read(_), Call::Read(_))
                    | (Call::Write(..) | Call::Edit(..), Call::Write(..) | Call::Edit(..))
            )
        };
        let alike = self.calls[*made..].chunk_by(is_alike).next().unwrap_or_default();
        let calls = Vec::from_iter((*made..).map(id).zip(alike).take(self.dialect.most_at_once()));
        *made += calls.len();
        calls
    }
}

async fn answer(
    State(model): State<Arc<StubModel>>,
    headers: HeaderMap,
    body: Bytes,
) -> ([(&'static str, &'static str); 1], String) {
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    model.was_asked.cancel();
    let is_turn = model.dialect.is_turn(&headers, &request);
    let calls = if is_turn { model.next_calls(&request) } else { Vec::new() };
    // An agent may hand back a command that still runs, and would end it with the turn.
    if is_turn && calls.is_empty() && model.bridge.is_joined.is_cancelled() {
        model.bridge.has_ended.cancelled().await;
    }
    let event = |event: &Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    (
        [("content-type", "text/event-stream")],
        model.dialect.events(&calls).iter().map(event).collect(),
    )
}
