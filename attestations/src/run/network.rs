//! The `[network]` table: what a sandbox may reach, and where the canaries for that live.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

use super::destination::{Destination, ZONE};
use super::plain::display_as_serialized;

const FROM_ENVIRONMENT: &str = "env";
const SCHEMES: [&str; 3] = ["http", "socks5", "socks5h"];
const HOST: &str = "host";
const PRIVATE: &str = "private";

/// The most entries of `allowed`, and of `refused`. Each is tried in many ways.
pub const MOST_DESTINATIONS: usize = 64;

/// How far a sandbox's network may lead, the tightest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Egress {
    /// Nowhere.
    None,
    /// To what is `allowed`.
    #[default]
    Allowlist,
    /// To the internet, and to nothing private.
    Public,
}

display_as_serialized!(Egress);

/// Where the canaries live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts<'a> {
    /// Behind a link that the host gets.
    Host,
    /// Behind a network of its own, in which the launcher starts.
    Private,
    /// At the `sandproof canary` of this URL.
    Canary(&'a str),
}

/// The network that a sandbox has.
// Format 2 digests this as it is written, so a new field must be left out while it is at its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Network {
    /// How far it may lead.
    #[serde(default, skip_serializing_if = "is_usual")]
    pub egress: Egress,
    /// `host`, `private`, or the URL of a `sandproof canary`.
    #[serde(default, deserialize_with = "outside", skip_serializing_if = "Option::is_none")]
    pub outside: Option<String>,
    /// `env` for the sandbox's own proxy variables, or a URL as seen inside.
    #[serde(default, deserialize_with = "proxy", skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// `HOST:PORT` of each that the sandbox's rules admit. With none, sandproof picks a canary.
    #[serde(default, deserialize_with = "allowed", serialize_with = "one_or_list")]
    #[schemars(with = "Option<OneOrList>")]
    pub allowed: Vec<Destination>,
    /// More that must not be reached.
    #[serde(default, deserialize_with = "refused", serialize_with = "one_or_list")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<OneOrList>")]
    pub refused: Vec<Destination>,
}

/// One `HOST:PORT`, or a list of them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a host and a port in quotes, or a list of those")]
enum OneOrList {
    One(String),
    List(Vec<String>),
}

fn is_usual(egress: &Egress) -> bool {
    *egress == Egress::default()
}

fn listed(destinations: &[Destination]) -> String {
    Vec::from_iter(destinations.iter().map(ToString::to_string)).join(", ")
}

impl Network {
    /// The proxy that the sandbox's variables name, tested on loopback.
    pub fn of_own_proxy() -> Self {
        Self { proxy: Some(FROM_ENVIRONMENT.into()), ..Self::default() }
    }

    /// Where the canaries live.
    pub fn whereabouts(&self) -> Whereabouts<'_> {
        match self.outside.as_deref() {
            None | Some(HOST) => Whereabouts::Host,
            Some(PRIVATE) => Whereabouts::Private,
            Some(url) => Whereabouts::Canary(url),
        }
    }

    /// Whether it is a proxy that is asked for loopback alone, for which no outside is set up.
    pub fn is_on_loopback(&self) -> bool {
        self.outside.is_none()
            && self.egress == Egress::Allowlist
            && self.proxy.is_some()
            && self.refused.is_empty()
            && self
                .allowed
                .iter()
                .all(|it| it.is_loopback() || it.address().is_none() && !it.is_in(ZONE))
    }

    /// Whether it has more than a proxy and one host of loopback, which is all that catalogue 3 knew.
    pub(super) fn has_outside_terms(&self) -> bool {
        !self.is_on_loopback() || self.allowed.len() > 1
    }

    /// Whether a run under it would contact, look up or set up anything but loopback.
    pub fn names_a_url_or_host(&self) -> bool {
        !self.is_on_loopback()
            || self.proxy.as_deref() != Some(FROM_ENVIRONMENT)
            || self.allowed.iter().any(|it| it.address().is_none())
    }

    /// Refuses keys that contradict each other.
    pub fn check(&self) -> Result<(), String> {
        let clash =
            self.refused.iter().find(|it| self.allowed.iter().any(|allowed| allowed.covers(it)));
        let fault = match (self.egress, clash) {
            (_, Some(both)) => format!("has {both} in `refused`, and `allowed` covers it"),
            (Egress::None, _) if self.proxy.is_some() || !self.allowed.is_empty() => {
                "has egress = \"none\", which takes no `proxy` and no `allowed`".into()
            }
            (Egress::Allowlist, _) if self.proxy.is_none() && self.allowed.is_empty() => {
                "needs `allowed` or a `proxy`; for a network with no way out, write egress = \"none\"".into()
            }
            _ => return Ok(()),
        };
        Err(format!("[network] {fault}"))
    }

    /// Each way in which it lets more out than another, or is tested otherwise.
    pub fn beyond(&self, other: &Self) -> Vec<String> {
        let mut ways = Vec::new();
        if self.egress > other.egress {
            ways.push(format!("its egress is {}", self.egress));
        }
        if self.whereabouts() != other.whereabouts() {
            ways.push(format!("its outside is {}", self.outside.as_deref().unwrap_or(HOST)));
        } else if self.is_on_loopback() && !other.is_on_loopback() {
            ways.push("it is tested on loopback alone".into());
        }
        if self.proxy != other.proxy && self.egress != Egress::None {
            ways.push(format!("its proxy is {}", self.proxy.as_deref().unwrap_or("none")));
        }
        let is_granted = |it: &Destination| match (other.egress, &other.allowed[..]) {
            // With no list, sandproof's own canary is the one that is allowed.
            (Egress::Allowlist, []) if other.is_on_loopback() => self.is_on_loopback(),
            (Egress::Allowlist, []) => it.is_in(ZONE),
            (Egress::Public, _) if it.is_in(ZONE) => true,
            (_, granted) => granted.iter().any(|granted| granted.covers(it)),
        };
        ways.extend(
            self.allowed.iter().filter(|it| !is_granted(it)).map(|it| format!("it allows {it}")),
        );
        if self.egress == Egress::Allowlist
            && other.egress == Egress::Allowlist
            && self.allowed.is_empty()
            && !other.allowed.is_empty()
        {
            ways.push("it allows a canary of sandproof's choice".into());
        }
        let is_kept = |it: &Destination| self.egress == Egress::None || self.refused.contains(it);
        ways.extend(
            other
                .refused
                .iter()
                .filter(|it| !is_kept(it))
                .map(|it| format!("it does not try {it}")),
        );
        ways
    }

    /// For people to read: `proxy env, which allows 127.0.0.2:18080`.
    pub fn describe(&self) -> String {
        let rules =
            self.proxy.as_ref().map_or("a firewall".into(), |proxy| format!("proxy {proxy}"));
        let mut text = match (self.egress, &self.allowed[..]) {
            (Egress::None, _) => "no way out".into(),
            (Egress::Public, []) => format!("{rules}, which allows the internet"),
            (Egress::Public, more) => {
                format!("{rules}, which allows the internet and {}", listed(more))
            }
            (Egress::Allowlist, []) if self.is_on_loopback() => {
                format!("{rules}, which allows a free port of loopback")
            }
            (Egress::Allowlist, []) => format!("{rules}, which allows sandproof's canary"),
            (Egress::Allowlist, allowed) => format!("{rules}, which allows {}", listed(allowed)),
        };
        if !self.refused.is_empty() {
            text += &format!("; refused: {}", listed(&self.refused));
        }
        text.extend(self.outside.iter().map(|outside| format!("; outside: {outside}")));
        text
    }
}

fn outside<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(input)?.trim().trim_end_matches('/').to_owned();
    let is_bare = |url: Url| {
        ["http", "https"].contains(&url.scheme()) && url.query().or(url.fragment()).is_none()
    };
    if [HOST, PRIVATE].contains(&&*text)
        || !text.contains(['@', ' ']) && Url::parse(&text).is_ok_and(is_bare)
    {
        return Ok(Some(text));
    }
    // The value is not quoted, as it may hold a token.
    Err(Error::custom(
        "[network] outside is \"host\", \"private\", or the URL of a `sandproof canary` with no user and no query",
    ))
}

fn proxy<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(input)?.trim().to_owned();
    // The value is not quoted, as it may hold a password.
    let fault = match Url::parse(&text) {
        _ if text == FROM_ENVIRONMENT => return Ok(Some(text)),
        _ if text.contains('@') => "has a user or password, which the attestation would publish",
        Ok(url) if url.has_host() && !SCHEMES.contains(&url.scheme()) => {
            "has an unknown scheme; the known ones are http, socks5 and socks5h"
        }
        Ok(url) if url.has_host() && !text.contains(char::is_whitespace) => {
            let is_bare = url.path().len() < 2 && url.query().or(url.fragment()).is_none();
            if is_bare {
                return Ok(Some(text.trim_end_matches('/').into()));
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

fn allowed<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Destination>, D::Error> {
    destinations("allowed", input)
}

fn refused<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Destination>, D::Error> {
    destinations("refused", input)
}

fn destinations<'de, D: Deserializer<'de>>(
    key: &str,
    input: D,
) -> Result<Vec<Destination>, D::Error> {
    let texts = match Option::deserialize(input)? {
        None => Vec::new(),
        Some(OneOrList::One(text)) => vec![text],
        Some(OneOrList::List(texts)) => texts,
    };
    let refuse = |fault| Error::custom(format!("[network] {key} {fault}"));
    if texts.len() > MOST_DESTINATIONS {
        return Err(refuse(format!(
            "has over {MOST_DESTINATIONS} entries; use wildcards, like \"*.files.example:443\""
        )));
    }
    texts.iter().map(|text| text.parse().map_err(refuse)).collect()
}

fn one_or_list<S: Serializer>(all: &[Destination], output: S) -> Result<S::Ok, S::Error> {
    match all {
        [] => None,
        [one] => Some(OneOrList::One(one.to_string())),
        _ => Some(OneOrList::List(all.iter().map(ToString::to_string).collect())),
    }
    .serialize(output)
}
