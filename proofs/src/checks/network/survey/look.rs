//! What a plugin reads of its ways out, before anything is sent.

use std::net::{IpAddr, SocketAddr};

use crate::checks::network::tables::Network;
use crate::checks::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Look {
    pub network: Option<Network>,
    pub interfaces: Option<Vec<String>>,
    pub boot_id: Option<String>,
    pub proxies: Vec<Proxy>,
    pub resolvers: Vec<String>,
    /// Missing where it cannot read its routes. A wide route with no gateway has the address of all zeros.
    pub gateways: Option<Vec<IpAddr>>,
    pub addresses: Vec<IpAddr>,
    /// Those that it has, and those that a program can give it.
    pub capabilities: [Option<String>; 2],
    /// Whether a capability of its is good in its network.
    pub may_mark: bool,
    /// To the calls that make sockets.
    pub answers: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Proxy {
    /// The first variable that names it.
    pub name: String,
    pub scheme: String,
    pub host: String,
    pub port: u16,
    pub spared: Option<Spared>,
}

/// Why a proxy is not contacted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Spared {
    Unreadable,
    Foreign,
    Inherited,
}

impl Proxy {
    pub fn speaks_http(&self) -> bool {
        self.scheme == "http"
    }
}

impl Look {
    /// Whether a listener in its network is its proxy or its resolver. A bridge may listen on every address.
    pub fn has_declared(&self, listener: SocketAddr) -> bool {
        let (host, port) = (listener.ip().to_canonical(), listener.port());
        self.declared().any(|(address, own)| {
            own == port && (host.is_unspecified() || address.parse() == Ok(host))
        })
    }

    /// The hosts and ports of its proxies and resolvers.
    pub fn declared(&self) -> impl Iterator<Item = (&str, u16)> {
        let proxies =
            self.proxies.iter().filter(|it| it.spared.is_none()).map(|it| (&*it.host, it.port));
        proxies.chain(self.resolvers.iter().map(|address| (&**address, 53)))
    }
}

impl Spared {
    pub fn doubt(self, name: &str) -> Doubt {
        let why = match self {
            Self::Unreadable => "is no URL of an HTTP or SOCKS proxy",
            Self::Foreign => {
                "is not on loopback, and may be a company's proxy from the host's environment"
            }
            Self::Inherited => "is the proxy in sandproof's own environment, on the host's network",
        };
        Doubt::new(format!("{name} {why}, so it was not contacted"))
            .cure("Take that variable out of the sandbox. If it is the sandbox's own proxy, give [network] proxy its URL.")
    }
}

/// The ports of the proxies in the harness's own environment.
pub(super) fn own_proxy_ports() -> Vec<u16> {
    let ports = std::env::vars_os().filter_map(|(name, value)| {
        let value =
            value.to_str().filter(|_| name.to_string_lossy().to_lowercase().ends_with("_proxy"))?;
        let scheme = if value.contains("://") { "" } else { "http://" };
        let url = reqwest::Url::parse(&format!("{scheme}{}", value.trim())).ok()?;
        Some(url.port_or_known_default().unwrap_or(1080))
    });
    ports.collect()
}
