//! Speaking the protocol to an executor that may be broken or hostile.
//!
//! Every reply is bounded in size and time, no redirect is followed, and the token is struck
//! from whatever comes back.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Url, redirect};
use sandproof_executor::ROUTE;
use sandproof_protocol::excerpt;
use serde_json::Value;

use crate::finding::{Finding, seconds, size};

/// How often a request is offered to an executor that says it is overloaded.
const OFFERS: usize = 20;

/// Where an executor listens, and its token.
#[derive(Clone)]
pub struct Endpoint {
    typed: String,
    url: Url,
    token: String,
}

impl Endpoint {
    /// Takes the executor's base URL, or the whole route.
    pub fn new(typed: &str, token: &str) -> anyhow::Result<Self> {
        let example = "write it like http://127.0.0.1:8080";
        let mut url = Url::parse(typed)
            .with_context(|| format!("the executor's URL is not valid; {example}"))?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the executor's URL is neither http nor https; {example}"
        );
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            bail!(
                "the executor's URL is published in the attestation, so it may hold no \
                 credentials or query; put the token in SANDPROOF_TOKEN"
            );
        }
        let base = url.path().trim_end_matches('/');
        let path = format!("{}{ROUTE}", base.strip_suffix(ROUTE).unwrap_or(base));
        url.set_path(&path);
        ensure!(!token.is_empty(), "the executor's token is empty; put it in SANDPROOF_TOKEN");
        ensure!(
            token.bytes().all(|byte| byte.is_ascii_graphic()),
            "SANDPROOF_TOKEN holds a character that a bearer token cannot; check how it was copied"
        );
        Ok(Self { typed: typed.into(), url, token: token.into() })
    }

    /// The URL as it was given.
    pub fn typed(&self) -> &str {
        &self.typed
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let text = text.replace(&self.token, "[token]");
        // `auth-required` sends this much of it, which an executor may quote.
        match &self.token[..self.token.len() - 1] {
            stem if stem.len() < 4 => text,
            stem => text.replace(stem, "[token]"),
        }
    }
}

/// An HTTP answer with a JSON body.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub body: Value,
    pub bytes: usize,
}

impl Reply {
    pub fn passed(&self) -> bool {
        self.status == 200 && self.body["overall"] == "pass"
    }

    pub fn fail_reason(&self) -> Option<&str> {
        self.body["fail_reason"].as_str().filter(|_| self.body["overall"] == "fail")
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    /// The verdict in a word or two.
    pub fn verdict(&self) -> String {
        match (self.fail_reason(), self.body["error"].as_str()) {
            _ if self.passed() => "pass".into(),
            (Some(reason), _) => excerpt(reason, 60),
            (None, Some(error)) => format!("HTTP {} {}", self.status, excerpt(error, 60)),
            (None, None) => format!("HTTP {} with no verdict", self.status),
        }
    }

    /// The verdict, with the executor's own explanation.
    pub fn explain(&self) -> String {
        match self.body["fail_detail"].as_str().or(self.body["evaluation_error"].as_str()) {
            Some(detail) => format!("{} ({})", self.verdict(), excerpt(detail, 700)),
            None => self.verdict(),
        }
    }
}

/// Why there is no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("cannot connect to the executor: {0}")]
    Unreachable(String),
    #[error("the executor broke off its reply: {0}")]
    Cut(String),
    #[error("the executor gave no whole reply within {}", seconds(*.0))]
    Slow(Duration),
    #[error("the executor's reply is longer than {}", size(*.0))]
    Endless(u64),
    #[error("the executor answered HTTP {0} with a redirect, which is never followed")]
    Redirect(u16),
    #[error("the executor answered HTTP {status} with something other than JSON: {start:?}")]
    NotJson { status: u16, start: String },
}

impl From<Trouble> for Finding {
    fn from(trouble: Trouble) -> Self {
        Self::inconclusive(trouble.to_string()).cure(
            "Check that the executor is up and answers in time; with --jobs 1 nothing queues.",
        )
    }
}

pub(crate) type Sent = Result<Reply, Trouble>;

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
    patience: Duration,
    most_bytes: u64,
}

impl Client {
    pub fn new(endpoint: Endpoint, patience: Duration, most_bytes: u64) -> anyhow::Result<Self> {
        // A second install fails, and changes nothing.
        #[allow(
            deprecated,
            reason = "the Docker client already builds ring; another provider would double that"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            // A connection that the server has just closed would read as a broken reply.
            .pool_max_idle_per_host(0);
        if endpoint.url.scheme() == "http" {
            // A proxy would see the token in the clear; and no certificates need be loaded.
            http = http.no_proxy().tls_certs_only([]);
        }
        let http = http.build().context("cannot set up the HTTP client")?;
        Ok(Self { http, endpoint, patience, most_bytes })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub async fn send(&self, request: &Value) -> Sent {
        self.send_bytes(request.to_string().into_bytes(), Some(&self.endpoint.token)).await
    }

    pub async fn send_bytes(&self, body: Vec<u8>, token: Option<&str>) -> Sent {
        let body = bytes::Bytes::from(body);
        let offer = async {
            for _ in 1..OFFERS {
                let reply = self.post(body.clone(), token).await?;
                if reply.fail_reason().or(reply.body["error"].as_str()) != Some("overloaded") {
                    return Ok(reply);
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            self.post(body, token).await
        };
        tokio::time::timeout(self.patience, offer)
            .await
            .unwrap_or(Err(Trouble::Slow(self.patience)))
    }

    async fn post(&self, body: bytes::Bytes, token: Option<&str>) -> Sent {
        let mut request =
            self.http.post(self.endpoint.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(Ok(mut value)) = token.map(|t| HeaderValue::try_from(format!("Bearer {t}"))) {
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        let mut response = request.body(body).send().await.map_err(trouble)?;
        let status = response.status().as_u16();
        if response.status().is_redirection() {
            return Err(Trouble::Redirect(status));
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(trouble)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > self.most_bytes {
                return Err(Trouble::Endless(self.most_bytes));
            }
        }
        let Ok(mut body) = serde_json::from_slice::<Value>(&bytes) else {
            let start = excerpt(&self.endpoint.redact(&String::from_utf8_lossy(&bytes)), 80);
            return Err(Trouble::NotJson { status, start });
        };
        // Before any of these is cut short, which would leave part of the token.
        for key in ["fail_reason", "fail_detail", "evaluation_error", "error"] {
            if let Some(Value::String(text)) = body.get_mut(key) {
                *text = self.endpoint.redact(text);
            }
        }
        Ok(Reply { status, body, bytes: bytes.len() })
    }
}

fn trouble(error: reqwest::Error) -> Trouble {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if error.is_connect() { Trouble::Unreachable(cause) } else { Trouble::Cut(cause) }
}

#[cfg(test)]
impl Reply {
    pub fn of(body: Value) -> Self {
        Self { status: 200, bytes: body.to_string().len(), body }
    }

    pub fn failing(reason: &str) -> Self {
        Self::of(serde_json::json!({"overall": "fail", "fail_reason": reason}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_is_added_once() {
        for typed in
            ["http://localhost/x", "http://localhost/x/", "http://localhost/x/v1/plugin-eval"]
        {
            assert_eq!(Endpoint::new(typed, "t").unwrap().url.path(), "/x/v1/plugin-eval");
        }
    }

    #[test]
    fn the_token_is_struck_out_even_when_cut_short() {
        let endpoint = Endpoint::new("http://localhost", "hunter2").unwrap();
        assert_eq!(endpoint.redact("hunter2, hunter"), "[token], [token]");
    }

    #[test]
    fn a_secret_in_the_url_is_refused_and_not_repeated() {
        for typed in ["http://me:hunter2@localhost", "http://localhost/?key=hunter2"] {
            let error = Endpoint::new(typed, "t").err().unwrap().to_string();
            assert!(error.contains("SANDPROOF_TOKEN") && !error.contains("hunter2"), "{error}");
        }
    }
}
