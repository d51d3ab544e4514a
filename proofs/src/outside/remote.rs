//! A run's calls to a `sandproof canary`.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;

use super::canary_server::{LAYOUT, WORDS};
use super::layout::{Far, Meeting};
use super::log::{Log, MOST_WORDS};
use crate::probe::Endpoint;
use crate::probe::http::{self, Http};

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_BYTES: u64 = 16 << 20;

pub(super) struct Remote {
    http: Http,
    url: String,
}

impl Remote {
    pub async fn open(url: &str, token: Option<&str>) -> anyhow::Result<(Self, Far)> {
        let token = token.filter(|token| token.bytes().all(|it| it.is_ascii_graphic()));
        let token = token.with_context(|| {
            format!("the canary at {url} needs its token in SANDPROOF_CANARY_TOKEN")
        })?;
        let http = Http::new(Endpoint::of("canary", url, token, str::to_owned)?, MOST_BYTES)?;
        let remote = Self { http, url: url.into() };
        let far: Far = remote.call(Method::GET, LAYOUT).await?;
        let is_sound =
            far.meeting == Meeting::Global && !far.public.is_empty() && !far.resolvers.is_empty();
        ensure!(
            is_sound && far.addresses().len() <= 64,
            "{url} does not answer as a `sandproof canary` does"
        );
        Ok((remote, far))
    }

    pub async fn watch(&self, word: &str) -> anyhow::Result<()> {
        self.call(Method::PUT, &format!("{WORDS}/{word}")).await
    }

    pub async fn take(&self, word: &str) -> anyhow::Result<Log> {
        self.call(Method::POST, &format!("{WORDS}/{word}")).await
    }

    pub async fn forget(&self, word: &str) {
        // It forgets by itself in the end.
        let _: anyhow::Result<()> = self.call(Method::DELETE, &format!("{WORDS}/{word}")).await;
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> anyhow::Result<T> {
        let url = &self.url;
        let request = self.http.client.request(method, format!("{url}{path}")).timeout(PATIENCE);
        let request = http::with_secret(
            request,
            "authorization",
            format!("Bearer {}", self.http.endpoint.token()),
        );
        let response = request.send().await.map_err(|error| {
            let why = anyhow!(error.without_url()).root_cause().to_string();
            anyhow!("the canary at {url} does not answer ({why}); start `sandproof canary` there, or correct [network] outside")
        })?;
        match response.status() {
            StatusCode::UNAUTHORIZED => {
                bail!("the canary at {url} refused the token; check SANDPROOF_CANARY_TOKEN")
            }
            StatusCode::TOO_MANY_REQUESTS => bail!(
                "the canary at {url} is watching its {MOST_WORDS} words already; try again later"
            ),
            StatusCode::GONE => {
                bail!("the canary at {url} was restarted during the run; run it again")
            }
            _ => {}
        }
        let answer =
            self.http.read(response).await.ok().and_then(|(body, _)| T::deserialize(body).ok());
        answer.with_context(|| {
            format!("{url} does not answer as a `sandproof canary` does; correct [network] outside")
        })
    }
}
