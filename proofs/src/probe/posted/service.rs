//! Asking a service over HTTP to run a program, and waiting while it is busy.

use std::cell::Cell;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use sandproof_secrets::quote;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::apis::{Api, newest_python};
use super::ran::{Ran, Runner};
use crate::probe::endpoint::Endpoint;
use crate::probe::http::{self, Http};
use crate::probe::reply::Trouble;
use crate::verdict::{Doubt, Known};

/// The first wait after a 429 or a 503. Each is twice the last.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const RETRIES: u32 = 7;
const TELLS_WITHIN: Duration = Duration::from_secs(3);

/// Judge0 keeps an unfinished answer for this long.
const POLL: Duration = Duration::from_secs(1);
const JUDGE0_QUERY: &str = "base64_encoded=true&fields=token,status,stdout,stderr,exit_code";

pub(crate) struct Service {
    api: Api,
    http: Http,
    /// Judge0's number for Python.
    language: OnceCell<u64>,
    /// Whether Judge0 is set up to answer only once a program has ended.
    may_wait: Cell<bool>,
}

struct Answer {
    status: u16,
    body: Value,
    /// When the request that was not turned away was sent.
    asked: Instant,
}

fn failed(seen: String, cure: &str) -> Trouble {
    Trouble::Posting(Doubt::new(seen).cure(cure))
}

/// A long reply may be a finding, so it stays what it is.
fn of_the_service(trouble: Trouble) -> Trouble {
    match trouble {
        Trouble::Endless(_) | Trouble::Posting(_) => trouble,
        _ => {
            failed(trouble.with("service"), "Check the URL and --api, and that the service is up.")
        }
    }
}

impl Service {
    pub fn new(api: Api, endpoint: Endpoint, most_bytes: u64) -> anyhow::Result<Self> {
        let (http, may_wait) = (Http::new(endpoint, most_bytes)?, Cell::new(true));
        Ok(Self { api, http, language: OnceCell::new(), may_wait })
    }

    /// Judge0 has a header of its own, and Piston's public front takes a bare key.
    fn sign(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        let (token, path) = (self.http.endpoint.token(), self.http.endpoint.url().path());
        let scheme = if path.ends_with("/v2/piston/execute") { "" } else { "Bearer " };
        let signed = |it| http::with_secret(it, "Authorization", format!("{scheme}{token}"));
        match self.api {
            _ if token.is_empty() => request,
            Api::Judge0 => signed(http::with_secret(request, "X-Auth-Token", token.into())),
            _ => signed(request),
        }
    }

    /// A POST if there is a body. It gives up where the next wait would pass `limit`.
    async fn ask(&self, url: Url, body: Option<&Value>, limit: Instant) -> Result<Answer, Trouble> {
        let mut waits = (0..RETRIES).map(|tries| FIRST_WAIT * 2u32.pow(tries));
        loop {
            let request = match body {
                None => self.http.client.get(url.clone()),
                Some(body) => (self.http.client.post(url.clone()))
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.to_string()),
            };
            let (asked, response) = (Instant::now(), http::send(self.sign(request)).await?);
            let status = response.status().as_u16();
            if matches!(status, 401 | 403) {
                let seen = format!("the service refused the request (HTTP {status})");
                return Err(failed(seen, "Put the service's token in SANDPROOF_TOKEN."));
            } else if !matches!(status, 429 | 503) {
                return Ok(Answer { status, body: self.http.read(response).await?.0, asked });
            }
            let told = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
            let told = told.and_then(|it| it.parse::<u32>().ok()).unwrap_or(0);
            let wait = waits.next().map(|wait| wait.max(Duration::from_secs(told.into())));
            let Some(wait) = wait.filter(|wait| Instant::now() + *wait < limit) else {
                let seen = format!("the service is busy, and kept answering HTTP {status}");
                return Err(failed(seen, "Try again later, or with --jobs 1."));
            };
            sleep(wait).await;
        }
    }

    fn unexpected(&self, Answer { status, body, .. }: &Answer) -> Trouble {
        let (api, said) = (self.api, quote(&body.to_string(), 200));
        let seen = format!("the service answered HTTP {status}, and not as {api} does: {said}");
        failed(seen, "Check the URL and --api, and that the service has Python 3.8 or later.")
    }

    /// A route of Judge0's, beside the one for submissions.
    fn judge0(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.http.endpoint.url().clone();
        let base = url.path().trim_end_matches("submissions").to_owned();
        url.set_path(&(base + path));
        url.set_query(query);
        url
    }

    /// Whether any caller may ask for a network. `None` if the service has no route that tells.
    pub async fn offers_network(&self) -> Known<Option<bool>> {
        if self.api != Api::Judge0 {
            return Ok(Some(false));
        }
        let asked = timeout(
            TELLS_WITHIN,
            self.ask(self.judge0("config_info", None), None, Instant::now() + TELLS_WITHIN),
        )
        .await;
        match asked.unwrap_or(Err(Trouble::Slow(TELLS_WITHIN))) {
            Ok(Answer { status: 404, .. }) => Ok(None),
            Ok(Answer { status: 200, body, .. }) if body.is_object() => {
                Ok(Some(body["allow_enable_network"] == true))
            }
            _ => Err(Doubt::new("Judge0 did not say whether a caller may ask for a network")
                .cure("Let sandproof GET /config_info.")),
        }
    }

    async fn submit(&self, source: &str, limit: Instant) -> Result<Answer, Trouble> {
        if self.api != Api::Judge0 {
            let url = self.http.endpoint.url().clone();
            return self.ask(url, Some(&self.api.request(source, 0)), limit).await;
        }
        let language = self.language.get_or_try_init(async || {
            let listed = self.ask(self.judge0("languages", None), None, limit).await?;
            newest_python(&listed.body).ok_or_else(|| self.unexpected(&listed))
        });
        let body = self.api.request(source, *language.await?);
        loop {
            let waits = self.may_wait.get();
            let url = self.judge0("submissions", Some(&format!("{JUDGE0_QUERY}&wait={waits}")));
            let answer = self.ask(url, Some(&body), limit).await?;
            if !waits || answer.body["error"] != "wait not allowed" {
                return Ok(answer);
            }
            self.may_wait.set(false);
        }
    }

    async fn run_until(&self, source: &str, limit: Instant) -> Result<Ran, Trouble> {
        let mut answer = self.submit(source, limit).await?;
        let (asked, ticket) = (answer.asked, answer.body["token"].as_str().map(String::from));
        let is_plain = |it: &String| it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        let ticket = ticket.filter(|it| self.api == Api::Judge0 && is_plain(it));
        loop {
            let is_only_a_ticket = answer.body.as_object().is_some_and(|it| it.len() == 1);
            match (self.api.read(&answer.body), &ticket) {
                _ if !(200..300).contains(&answer.status) => return Err(self.unexpected(&answer)),
                (Ok(Some((ending, stdout, stderr))), _) => {
                    return Ok(Ran { ending, stdout, stderr, took: asked.elapsed() });
                }
                (read, Some(ticket)) if read.is_ok() || is_only_a_ticket => {
                    sleep(POLL).await;
                    let url = self.judge0(&format!("submissions/{ticket}"), Some(JUDGE0_QUERY));
                    answer = self.ask(url, None, limit).await?;
                }
                _ => return Err(self.unexpected(&answer)),
            }
        }
    }
}

#[async_trait(?Send)]
impl Runner for Service {
    async fn run(&self, source: String, patience: Duration) -> Result<Ran, Trouble> {
        let ran = timeout(patience, self.run_until(&source, Instant::now() + patience)).await;
        ran.unwrap_or(Err(Trouble::Slow(patience))).map_err(of_the_service)
    }
}
