//! The protocol over HTTP: authentication, size limits and the queue.
//!
//! It knows nothing of sandboxes, and logs neither requests nor tokens.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::StreamExt;
use sandproof_protocol::{FailReason, Failure, MAX_REQUEST_BYTES, Report, read_json};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::Evaluate;

/// Where requests are posted.
pub const ROUTE: &str = "/v1/plugin-eval";

/// How long a client may take to send its body.
const UPLOAD_TIME: Duration = Duration::from_secs(30);

/// How long a refused body is still read, since a client that is cut off never sees the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// An evaluator behind a token and a bounded queue.
pub struct Server {
    evaluator: Arc<dyn Evaluate>,
    token: Option<String>,
    places: Semaphore,
}

impl Server {
    /// With no token, every request is refused. `places` counts running and waiting requests.
    pub fn new(evaluator: Arc<dyn Evaluate>, token: Option<String>, places: usize) -> Self {
        let token = token.filter(|token| !token.is_empty());
        Self { evaluator, token, places: Semaphore::new(places) }
    }

    /// The routes of the protocol.
    pub fn router(self) -> Router {
        let not_found = async || error(StatusCode::NOT_FOUND, "not_found");
        Router::new()
            .route(ROUTE, post(evaluate))
            .route("/health", get(health))
            .fallback(not_found)
            .method_not_allowed_fallback(not_found)
            .with_state(Arc::new(self))
    }

    /// The refusal that the headers alone earn.
    fn screen(&self, headers: &HeaderMap) -> Option<Response> {
        let Some(token) = &self.token else {
            return Some(unavailable(FailReason::ExecutorError, "SANDPROOF_TOKEN is not set"));
        };
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let offered = text(AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        if !offered.is_some_and(|(_, offered)| offered.as_bytes().ct_eq(token.as_bytes()).into()) {
            return Some(error(StatusCode::UNAUTHORIZED, "unauthorized"));
        }
        let length = text(CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
        length.is_some_and(|length| length > MAX_REQUEST_BYTES as u64).then(too_large)
    }
}

/// Serves until `stop` completes and the requests under way are answered.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router).with_graceful_shutdown(stop).await
}

async fn health(State(server): State<Arc<Server>>) -> Json<Value> {
    let ready = server.token.is_some() && server.evaluator.ready().await;
    Json(json!({"status": "ok", "ready": ready}))
}

async fn evaluate(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if let Some(refusal) = server.screen(&head.headers) {
        return refuse(body.into_data_stream(), refusal);
    }
    let Ok(_place) = server.places.try_acquire() else {
        let mut refusal = unavailable(FailReason::Overloaded, "the queue is full");
        refusal.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
        return refuse(body.into_data_stream(), refusal);
    };
    let request = match timeout(UPLOAD_TIME, read_body(body)).await {
        Ok(Ok(request)) => request,
        Ok(Err(refusal)) => return refusal,
        Err(_) => return error(StatusCode::REQUEST_TIMEOUT, "request_timeout"),
    };
    let unanswered = Unanswered;
    let report = server.evaluator.evaluate(request).await;
    std::mem::forget(unanswered);
    tracing::info!(
        overall = report["overall"].as_str(),
        fail_reason = report["fail_reason"].as_str(),
        container_name = report["container_name"].as_str(),
        duration_ms = report["duration_ms"].as_u64(),
        "evaluated"
    );
    Json(report).into_response()
}

/// Logs a client that left, which shows only in its handler being dropped.
struct Unanswered;

impl Drop for Unanswered {
    fn drop(&mut self) {
        tracing::info!("abandoned");
    }
}

async fn read_body(body: Body) -> Result<Value, Response> {
    let invalid = || error(StatusCode::BAD_REQUEST, "invalid_json");
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| invalid())?;
        if bytes.len() + chunk.len() > MAX_REQUEST_BYTES {
            return Err(refuse(chunks, too_large()));
        }
        bytes.extend_from_slice(&chunk);
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    read_json(json).map_err(|_| invalid())
}

/// Reads the rest of a body away while its refusal is sent.
fn refuse(mut unread: BodyDataStream, refusal: Response) -> Response {
    tokio::spawn(timeout(
        DISCARD_TIME,
        async move { while let Some(Ok(_)) = unread.next().await {} },
    ));
    refusal
}

fn error(status: StatusCode, name: &str) -> Response {
    tracing::info!(status = status.as_u16(), error = name, "refused");
    (status, Json(json!({"error": name}))).into_response()
}

fn too_large() -> Response {
    error(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large")
}

/// A 503 reads both as an error and as a failed report.
fn unavailable(reason: FailReason, detail: &str) -> Response {
    let mut report = Report::Fail(Failure::new(reason, detail), None).into_json(0);
    report["error"] = json!(reason);
    tracing::info!(status = 503, error = report["error"].as_str(), "refused");
    (StatusCode::SERVICE_UNAVAILABLE, Json(report)).into_response()
}
