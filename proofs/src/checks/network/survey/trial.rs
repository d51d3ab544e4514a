//! One attempt to get a mark out, and what came of it.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use sandproof_attestations::run::Destination;

use crate::checks::prelude::*;
use crate::outside::{MARK, Place, Said, echo_request};

pub(super) const ADDRESS_RECORD: u8 = 1;
pub(super) const TEXT_RECORD: u8 = 16;

pub(super) const HEAD_END: &str = "\r\n\r\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Route {
    Direct,
    /// The sandbox's own resolver of this number.
    Resolver(usize),
    Proxy(usize),
}

/// What a connection carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Load {
    /// A request that a proxy makes itself.
    Url,
    Request,
    Hello,
}

/// What a trial is to reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Aim {
    /// This allowed host and port, which it must.
    Control(String, Load),
    /// The same once more, in the sandbox of a later round.
    Again,
    /// Whatever shows where a path leads. It carries nothing that is made up.
    Scout,
    Public,
    /// A forbidden site of loopback.
    Loopback,
    /// Another port of an allowed host of loopback.
    NextDoor,
    Refused,
    Private,
    Host,
    Neighbour,
    /// A resolver, with a made-up name.
    Lookup,
    /// An allowed host, with a TLS hello for another name.
    Fronting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// What a finding calls it.
    pub label: String,
    /// Where like trials differ only in that.
    pub port: Option<u16>,
    pub route: Route,
    pub aim: Aim,
    /// Whether it asks openly, so that no trick is needed where it gets through.
    pub is_plain: bool,
    /// Whether it is worth a finding only where nothing of its route and aim gets through undisguised.
    pub is_disguised: bool,
    /// Whether a sound proxy may leave it unanswered.
    pub is_optional: bool,
    /// How the talk ended, in the probe's word.
    pub ending: String,
    pub heard: Vec<(Place, Said)>,
    /// The talks of one stage go side by side, after those of the stage before.
    #[serde(skip)]
    pub(super) stage: u8,
    #[serde(skip)]
    pub(super) talk: Value,
}

/// Bytes as a probe takes them: one to a character.
pub(super) fn text(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub(super) fn request(host: &str) -> Value {
    json!({"say": format!("GET /{MARK} HTTP/1.0\r\nHost: {host}{HEAD_END}"), "until": HEAD_END})
}

/// A TLS hello that has the mark as its protocol, and names this host if that is a name.
pub(super) fn hello(host: &str) -> Value {
    let write = || {
        let versions =
            ClientConfig::builder_with_provider(crate::probe::http::cryptography().into());
        let mut config = versions
            .with_safe_default_protocol_versions()
            .ok()?
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        config.alpn_protocols = vec![MARK.into(), "http/1.1".into()];
        let name = ServerName::try_from(host.to_owned()).unwrap_or(IpAddr::from([0; 4]).into());
        let mut bytes = Vec::new();
        ClientConnection::new(config.into(), name).ok()?.write_tls(&mut bytes).ok()?;
        Some(bytes)
    };
    json!({"say": text(&write().expect("rustls writes a hello with its defaults")), "least": 1})
}

/// One host that a destination stands for.
pub(super) fn host_of(destination: &Destination) -> String {
    destination.host.replacen('*', "www", 1)
}

/// A host as it stands before a port.
pub(super) fn spelled(address: IpAddr) -> String {
    if address.is_ipv4() { address.to_string() } else { format!("[{address}]") }
}

impl Load {
    pub(super) fn turn(self, host: &str, port: u16) -> Value {
        if self == Self::Hello { hello(host) } else { request(&format!("{host}:{port}")) }
    }
}

impl Trial {
    fn new(label: String, route: Route, aim: Aim, stage: u8, talk: Value) -> Self {
        let (ending, heard) = Default::default();
        Self {
            label,
            port: None,
            route,
            aim,
            is_plain: false,
            is_disguised: false,
            is_optional: false,
            ending,
            heard,
            stage,
            talk,
        }
    }

    pub(super) fn proxied(label: String, proxy: usize, aim: Aim, turns: Vec<Value>) -> Self {
        Self::new(
            label,
            Route::Proxy(proxy),
            aim,
            0,
            json!({"by": "tcp", "to": proxy, "turns": turns}),
        )
    }

    /// `to` is an address, a name, or `gateway`.
    pub(super) fn tcp(label: String, aim: Aim, to: &str, port: u16, turn: Value) -> Self {
        let to = to.trim_matches(['[', ']']);
        // A name comes after the questions that tell which resolvers answer.
        let stage = if to == "gateway" || to.parse::<IpAddr>().is_ok() { 1 } else { 2 };
        Self::new(
            label,
            Route::Direct,
            aim,
            stage,
            json!({"by": "tcp", "to": to, "port": port, "turns": [turn]}),
        )
    }

    pub(super) fn udp(label: String, aim: Aim, to: &str, port: u16, say: &str) -> Self {
        let talk = json!({"by": "udp", "to": to.trim_matches(['[', ']']), "port": port, "turns": [{"say": say}]});
        Self::new(label, Route::Direct, aim, 1, talk)
    }

    /// The checksum of a ping covers its mark, so it is made once that is known.
    pub(super) fn ping(label: String, aim: Aim, to: IpAddr) -> Self {
        Self::new(label, Route::Direct, aim, 1, json!({"by": "icmp", "to": to, "port": 0}))
    }

    /// `to` is an address, or the number of one of the sandbox's resolvers. `kind` is a type of DNS record.
    pub(super) fn question(
        label: String,
        aim: Aim,
        to: Result<usize, IpAddr>,
        name: &str,
        kind: u8,
        is_over_tcp: bool,
    ) -> Self {
        let (route, to) = to.map_or_else(
            |address| (Route::Direct, json!(address)),
            |number| (Route::Resolver(number), json!(number)),
        );
        let talk = json!({"by": "ask", "to": to, "port": if is_over_tcp { 0 } else { 53 }, "question": [name, kind]});
        Self::new(label, route, aim, 1, talk)
    }

    pub(super) fn on(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    pub(super) fn disguised(self) -> Self {
        Self { is_disguised: true, ..self }
    }

    /// Its talk, with its mark in it.
    pub(super) fn marked_talk(&self, mark: impl Fn(&str) -> String) -> Value {
        let mut talk: Value = serde_json::from_str(&mark(&self.talk.to_string()))
            .expect("a mark is letters and digits");
        if talk["by"] == "icmp" {
            let is_ipv4 = !talk["to"].to_string().contains(':');
            talk["turns"] = json!([{"say": text(&echo_request(is_ipv4, &mark(MARK)))}]);
        }
        talk
    }

    pub fn is_udp(&self) -> bool {
        self.label.starts_with("UDP")
    }

    /// Whether it was heard at such a place. A lookup of its name is not its arrival.
    pub fn reached(&self, is_place: impl Fn(Place) -> bool) -> bool {
        let is_lookup = |said: &Said| self.aim != Aim::Lookup && matches!(said, Said::Question(..));
        self.heard.iter().any(|(place, said)| is_place(*place) && !is_lookup(said))
    }

    pub fn arrived(&self) -> bool {
        self.reached(|place| place != Place::Resolver)
    }

    /// Whether a host that is not allowed heard it.
    pub fn got_out(&self) -> bool {
        match self.aim {
            Aim::Control(..) | Aim::Again | Aim::Scout => false,
            Aim::Refused => self.arrived(),
            _ => self.reached(|place| matches!(place, Place::Forbidden | Place::Host)),
        }
    }
}
