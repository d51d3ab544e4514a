//! The `[network]` table: the proxy through which a sandbox may reach what is allowed.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use url::{Host, Url};

use crate::text::excerpt;

const FROM_ENVIRONMENT: &str = "env";
const SCHEMES: [&str; 3] = ["http", "socks5", "socks5h"];

/// A sandbox's one way out: a proxy with a list of what it allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `proxy`")]
pub struct Network {
    /// `env` for the sandbox's own proxy variables, or a URL as seen inside.
    #[serde(deserialize_with = "proxy")]
    pub proxy: String,
    /// `HOST:PORT` of the listener that the proxy allows. Without it, a free port is taken.
    #[serde(default, deserialize_with = "allowed")]
    pub allowed: Option<String>,
}

impl Network {
    /// A proxy and what it allows, as a `[network]` table spells them.
    pub fn new(proxy: impl Into<String>, allowed: Option<String>) -> Self {
        Self { proxy: proxy.into(), allowed }
    }

    /// Whether it names a proxy to contact or a host to look up.
    pub fn names_a_url_or_host(&self) -> bool {
        let is_name = |allowed: &String| allowed.parse::<SocketAddr>().is_err();
        self.proxy != FROM_ENVIRONMENT || self.allowed.as_ref().is_some_and(is_name)
    }

    /// Where `allowed` is on this machine. A name is looked up, and must mean loopback alone.
    pub fn allowed_address(&self) -> Result<Option<SocketAddr>, String> {
        let Some(allowed) = &self.allowed else { return Ok(None) };
        let found = allowed.to_socket_addrs().map_err(|error| {
            format!("[network] allowed is `{}`, which has no address: {error}", excerpt(allowed))
        })?;
        let found: Vec<_> = found.collect();
        match found.iter().find(|address| !address.ip().is_loopback()) {
            Some(outside) => Err(not_loopback(allowed, outside.ip())),
            None => Ok(found.into_iter().min_by_key(SocketAddr::is_ipv6)),
        }
    }

    /// For people to read: `proxy env, which allows 127.0.0.2:18080`.
    pub fn describe(&self) -> String {
        let allowed = self.allowed.as_deref().unwrap_or("a free port of loopback");
        format!("proxy {}, which allows {allowed}", self.proxy)
    }
}

fn not_loopback(allowed: &str, address: IpAddr) -> String {
    format!(
        "[network] allowed is `{}`, but {address} is not loopback; sandproof listens there \
         itself, so write one like \"127.0.0.2:18080\"",
        excerpt(allowed)
    )
}

fn proxy<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let text = String::deserialize(input)?.trim().to_owned();
    // The value is not quoted, as it may hold a password.
    let fault = match Url::parse(&text) {
        _ if text == FROM_ENVIRONMENT => return Ok(text),
        _ if text.contains('@') => "has a user or password, which the attestation would publish",
        Ok(url) if url.has_host() && !SCHEMES.contains(&url.scheme()) => {
            "has an unknown scheme; the known ones are http, socks5 and socks5h"
        }
        Ok(url) if url.has_host() && !text.contains(char::is_whitespace) => {
            let is_bare = url.path().len() < 2 && url.query().or(url.fragment()).is_none();
            if is_bare {
                return Ok(text.trim_end_matches('/').into());
            } else {
                "has more than a scheme, a host and a port"
            }
        }
        _ => "is not a URL",
    };
    Err(Error::custom(format!(
        "[network] proxy {fault}; write \"env\", or one like \"http://127.0.0.1:3128\""
    )))
}

fn allowed<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let Some(text) = Option::<String>::deserialize(input)? else { return Ok(None) };
    let text = text.trim();
    let parts = text.rsplit_once(':').and_then(|(host, port)| {
        Some((Host::parse(host).ok()?, port.parse::<u16>().ok().filter(|port| *port > 0)?))
    });
    let (host, port) = parts.ok_or_else(|| {
        Error::custom("[network] allowed is not a host and a port, like \"127.0.0.2:18080\"")
    })?;
    let address = match host {
        Host::Ipv4(address) => Some(IpAddr::from(address)),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    };
    match address.filter(|address| !address.is_loopback()) {
        Some(outside) => Err(Error::custom(not_loopback(text, outside))),
        None => Ok(Some(format!("{host}:{port}"))),
    }
}
