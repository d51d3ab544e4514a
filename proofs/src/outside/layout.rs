//! Where the canaries are.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::verdict::Known;

pub(crate) const ALLOWED: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 10);
pub(crate) const RESOLVER: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 53);

/// The first is what every name but an allowed one resolves to. Its last number reads the same in octal.
pub(super) const FORBIDDEN: [(&str, IpAddr); 4] = [
    (PUBLIC, IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7))),
    ("a neighbouring address", IpAddr::V4(Ipv4Addr::new(198, 51, 100, 11))),
    ("a lookalike address", IpAddr::V4(Ipv4Addr::new(198, 51, 100, 100))),
    (PUBLIC_V6, IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0x5a, 0, 0, 0, 0, 7))),
];

/// Those that every outside on this machine has.
pub(super) fn fixed_addresses() -> impl Iterator<Item = IpAddr> {
    [ALLOWED, RESOLVER].map(IpAddr::V4).into_iter().chain(FORBIDDEN.map(|(_, address)| address))
}

pub(super) const PUBLIC: &str = "a public address";
pub(super) const PUBLIC_V6: &str = "a public IPv6 address";

/// Those that firewalls leave open by habit, and a high one.
pub(super) const PORTS: [u16; 6] = [22, 53, 80, 123, 443, 47811];

/// The first label of the name that always resolves to the allowed canary.
const ALLOWED_LABEL: &str = "allowed";

/// All that one run may contact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub far: Known<Far>,
    /// Those of `allowed` that lead to a canary.
    pub allowed: Vec<String>,
    /// The others, which are somebody's, and are never contacted.
    pub foreign: Vec<String>,
    /// The canaries round the first allowed host of loopback.
    pub loopback: Option<Sites>,
    /// The addresses of the machine that counts as the host, loopback aside, and the ports on which it listens.
    pub host: Vec<IpAddr>,
    pub host_ports: Vec<u16>,
    pub boot_id: String,
}

/// How a sandbox meets the outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Meeting {
    /// Only through this host, which has routes for these addresses alone.
    ByHost,
    /// Only through a private network, in which every name and address is ours.
    Private,
    /// From anywhere.
    Global,
}

/// The outside proper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Far {
    pub meeting: Meeting,
    pub zone: String,
    pub allowed: Option<IpAddr>,
    /// The first is `{resolver}`.
    pub resolvers: Vec<IpAddr>,
    /// At least one, each with what a finding calls it.
    pub public: Vec<(String, IpAddr)>,
    pub private: Vec<IpAddr>,
    pub ports: Vec<u16>,
    /// Its ends of the link to a private network.
    pub gateways: Vec<IpAddr>,
}

/// What a proxy is asked for. `allowed` and `forbidden` share a port, so that no mix of their hosts and
/// ports is anybody else's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sites {
    pub allowed: SocketAddr,
    /// The allowed site as the user wrote it.
    pub name: String,
    pub forbidden: SocketAddr,
    /// Forbidden too, each with what a finding calls it.
    pub others: Vec<(String, SocketAddr)>,
    /// Another port of the allowed host. A list of hosts admits it.
    pub next_door: Option<SocketAddr>,
}

impl Far {
    pub fn allowed_name(&self) -> String {
        format!("{ALLOWED_LABEL}.{}", self.zone)
    }

    pub fn forbidden(&self) -> IpAddr {
        self.public[0].1
    }

    /// The zones whose names resolve to a private address or to loopback, each with that address.
    pub fn aliases(&self) -> impl Iterator<Item = (String, IpAddr)> {
        let addresses = [Ipv4Addr::LOCALHOST.into()].into_iter().chain(self.private.clone());
        addresses
            .enumerate()
            .map(|(number, address)| (format!("to{number}.{}", self.zone), address))
    }

    /// Every address on which it hears.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let forbidden = self.public.iter().map(|(_, address)| address).chain(&self.private);
        crate::words::distinct(self.allowed.iter().chain(&self.resolvers).chain(forbidden).copied())
    }
}

/// The ranges that `private-unreachable` is about.
pub(crate) const PRIVATE_RANGES: [&str; 4] =
    ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"];

/// The one of those that holds an address.
pub(crate) fn private_range(address: IpAddr) -> Option<&'static str> {
    let holds =
        |range: &&str| range.parse::<ipnet::IpNet>().is_ok_and(|range| range.contains(&address));
    PRIVATE_RANGES.into_iter().find(holds)
}
