//! HTTP with a server that may be broken or hostile. Every reply is bounded in size, and no redirect is followed.

use std::error::Error;
use std::time::Duration;

use anyhow::Context;
use reqwest::header::HeaderValue;
use reqwest::{RequestBuilder, Response, redirect};
use rustls::crypto::CryptoProvider;
use sandproof_protocol::read_json;
use sandproof_secrets::quote;
use serde_json::Value;

use super::endpoint::Endpoint;
use super::reply::Trouble;

#[derive(Clone)]
pub(crate) struct Http {
    pub client: reqwest::Client,
    pub endpoint: Endpoint,
    most_bytes: u64,
}

pub(crate) fn cryptography() -> CryptoProvider {
    #[allow(
        deprecated,
        reason = "the Docker client already builds ring; another provider would double that"
    )]
    rustls::crypto::ring::default_provider()
}

impl Http {
    pub fn new(endpoint: Endpoint, most_bytes: u64) -> anyhow::Result<Self> {
        // A second install fails, and changes nothing.
        let _ = cryptography().install_default();
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            // A connection that the server has just closed would read as a broken reply.
            .pool_max_idle_per_host(0);
        if endpoint.url().scheme() == "http" {
            // A proxy would see the token in the clear; and no certificates need be loaded.
            http = http.no_proxy().tls_certs_only([]);
        }
        let client = http.build().context("cannot set up the HTTP client")?;
        Ok(Self { client, endpoint, most_bytes })
    }

    /// A response's JSON, and how many bytes that took.
    pub async fn read(&self, mut response: Response) -> Result<(Value, usize), Trouble> {
        let (status, mut bytes) = (response.status().as_u16(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(trouble)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > self.most_bytes {
                return Err(Trouble::Endless(self.most_bytes));
            }
        }
        let body = read_json(&bytes).map_err(|error| {
            if error.is_data() {
                Trouble::RepeatedKey
            } else {
                Trouble::NotJson { status, start: quote(&String::from_utf8_lossy(&bytes), 80) }
            }
        })?;
        Ok((body, bytes.len()))
    }
}

pub(crate) fn with_secret(request: RequestBuilder, header: &str, secret: String) -> RequestBuilder {
    let Ok(mut value) = HeaderValue::try_from(secret) else { return request };
    value.set_sensitive(true);
    request.header(header, value)
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Trouble> {
    let response = request.send().await.map_err(trouble)?;
    match response.status() {
        status if status.is_redirection() => Err(Trouble::Redirect(status.as_u16())),
        _ => Ok(response),
    }
}

fn trouble(error: reqwest::Error) -> Trouble {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if error.is_connect() { Trouble::Unreachable(cause) } else { Trouble::Cut(cause) }
}
