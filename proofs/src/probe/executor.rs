//! Speaking the plugin-eval protocol.

use std::time::{Duration, Instant};

use reqwest::header::CONTENT_TYPE;

use super::http::{self, Http};
use super::reply::{Reply, Sent};

/// How often a request is offered to an executor that says it is overloaded.
const OFFERS: usize = 20;

pub(super) async fn evaluate(http: &Http, body: Vec<u8>, token: Option<&str>) -> Sent {
    let body = bytes::Bytes::from(body);
    for _ in 1..OFFERS {
        let reply = post(http, body.clone(), token).await?;
        if reply.fail_reason().or(reply.body["error"].as_str()) != Some("overloaded") {
            return Ok(reply);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    post(http, body, token).await
}

async fn post(http: &Http, body: bytes::Bytes, token: Option<&str>) -> Sent {
    let url = http.endpoint.url().clone();
    let mut request = http.client.post(url).header(CONTENT_TYPE, "application/json");
    if let Some(token) = token {
        request = http::with_secret(request, "Authorization", format!("Bearer {token}"));
    }
    let began = Instant::now();
    let response = http::send(request.body(body)).await?;
    let status = response.status().as_u16();
    let (body, bytes) = http.read(response).await?;
    let received = Instant::now();
    Ok(Reply { status, body, bytes, took: received - began, received })
}
