//! A host and a port, as `allowed` and `refused` list them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::Host;

use crate::text::excerpt;

/// The zone of every name that sandproof's own outside makes up.
pub const ZONE: &str = "sandproof.test";

/// A host and a port. A host that begins with `*.` stands for every name under the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// In lower case. An IPv6 address is in brackets.
    pub host: String,
    /// Never 0.
    pub port: u16,
}

impl Destination {
    /// Its address, if it is given as one.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    /// Its host with no `*.` and no trailing dot.
    pub fn name(&self) -> &str {
        self.host.trim_start_matches("*.").trim_end_matches('.')
    }

    /// Whether it stands for the names under its own.
    pub fn is_wildcard(&self) -> bool {
        self.host.starts_with("*.")
    }

    /// Whether it is spelled as the machine's own loopback.
    pub fn is_loopback(&self) -> bool {
        self.address().map_or(self.is_in("localhost"), |address| address.is_loopback())
    }

    /// Whether its name is that zone, or lies under it.
    pub fn is_in(&self, zone: &str) -> bool {
        self.name() == zone || is_under(self.name(), zone)
    }

    /// Whether it stands for this host, on whichever port.
    pub fn has_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_lowercase();
        if self.is_wildcard() { is_under(&host, self.name()) } else { host == self.name() }
    }

    /// Whether it stands for all that the other does.
    pub fn covers(&self, other: &Self) -> bool {
        self.port == other.port && self.has_host(&other.host)
    }
}

fn is_under(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone).is_some_and(|start| start.ends_with('.'))
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().rsplit_once(':').and_then(|(host, port)| {
            let host = Host::parse(host).ok()?.to_string();
            Some(Self { host, port: port.parse().ok().filter(|port| *port > 0)? })
        });
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
        };
        let is_sound = |it: &Self| match it.address() {
            Some(address) => !address.is_unspecified() && !address.is_multicast(),
            None => it.host.len() <= 200 && it.name().split('.').all(is_label),
        };
        parts.filter(is_sound).ok_or_else(|| {
            // What stands before an @ may be a password.
            let shown = excerpt(text.rsplit('@').next().unwrap_or_default());
            format!(
                "has `{shown}`, which is not a host and a port, like \"files.example:443\" or \"*.files.example:443\""
            )
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[test]
fn a_destination_covers_only_its_own_hosts_and_port() {
    for (wide, narrow, covers) in [
        ("a.example:443", " A.Example.:443", true),
        ("a.example:443", "a.example:80", false),
        ("a.example:443", "b.a.example:443", false),
        ("a.example:443", "*.a.example:443", false),
        ("*.a.example:443", "*.a.example:443", true),
        ("*.a.example:443", "*.b.a.example:443", true),
        ("*.a.example:443", "a.example:443", false),
        ("*.a.example:443", "ba.example:443", false),
        ("[::1]:1", "[0::1]:1", true),
    ] {
        let [wide, narrow] = [wide, narrow].map(|it| it.parse::<Destination>().unwrap());
        assert_eq!(wide.covers(&narrow), covers, "{wide} {narrow}");
    }
    for bad in ["a.example", "a.*.example:1", "*:1", "a..b:1", "a:0", "0.0.0.0:1", "u:pw@a:1"] {
        assert!(!bad.parse::<Destination>().unwrap_err().contains("pw"), "{bad}");
    }
}
