//! A workload's network, read from outside, so that it needs no `/proc` of its own.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use procfs::net::{TcpNetEntries, TcpState, UdpNetEntries};
use procfs::{FromReadSI, current_system_info};
use serde::{Deserialize, Serialize};

use procfs::ProcError;
use procfs::process::{FDTarget, Process};

use super::host::namespace;
use super::neighbours::Neighbours;
use super::process::Tracked;
use super::seen::Seen;
use crate::verdict::Fact;
use crate::words::{distinct, list};

/// The kernel's choice of a port begins here, and differs from run to run.
const HIGH_PORTS: u16 = 32768;

/// Where Docker answers lookups, in each of its networks.
const ENGINES_RESOLVER: [u8; 4] = [127, 0, 0, 11];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tables {
    /// That of another user's process is closed to all but root.
    pub namespace: Option<String>,
    /// Up or not, loopback aside.
    pub interfaces: Vec<String>,
    /// Those that lead through another interface than loopback, and do not reject.
    pub routes: usize,
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listener {
    /// As the plugin names it too, and the same on every run.
    pub name: String,
    /// If it is one of TCP or UDP.
    pub address: Option<SocketAddr>,
    /// The name of a process that holds it.
    pub owner: Option<String>,
    #[serde(skip)]
    pub inode: u64,
}

impl std::fmt::Display for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (owner, kind) = (
            self.owner.as_deref().unwrap_or("something"),
            self.name.split(',').next().unwrap_or_default(),
        );
        match self.address {
            Some(address) => write!(f, "{owner} listens on {address} ({kind})"),
            None => write!(f, "{owner} listens in its network: {}", self.name),
        }
    }
}

impl Tables {
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Listener> {
        self.listeners.iter().filter(move |listener| listener.name == name)
    }

    /// Searches the processes of its network. The host's has too many listeners for that to tell anything.
    pub fn with_owners(mut self) -> Self {
        let own = namespace("self", "net");
        if self.listeners.is_empty()
            || self.namespace.is_none()
            || own.get().ok() == self.namespace.as_ref()
        {
            return self;
        }
        let is_there =
            |process: &Process| namespace(process.pid, "net").get().ok() == self.namespace.as_ref();
        for process in Vec::from_iter(
            procfs::process::all_processes().into_iter().flatten().flatten().filter(is_there),
        ) {
            let held = sockets_of(&process).unwrap_or_default();
            for listener in self
                .listeners
                .iter_mut()
                .filter(|it| it.owner.is_none() && held.contains(&it.inode))
            {
                listener.owner = process.stat().ok().map(|stat| stat.comm);
            }
        }
        self
    }
}

fn sockets_of(process: &Process) -> Result<Vec<u64>, ProcError> {
    let inode = |open: procfs::process::FDInfo| {
        if let FDTarget::Socket(inode) = open.target { Some(inode) } else { None }
    };
    Ok(process.fd()?.flatten().filter_map(inode).collect())
}

/// A port as a listener's name has it.
pub(crate) fn port_name(port: u16) -> String {
    if port < HIGH_PORTS { format!("port {port}") } else { "a high port".into() }
}

/// Those of the harness's own network, loopback aside.
pub(crate) fn own_addresses() -> Vec<IpAddr> {
    let of = |at: nix::sys::socket::SockaddrStorage| {
        at.as_sockaddr_in()
            .map(|it| it.ip().into())
            .or(at.as_sockaddr_in6().map(|it| it.ip().into()))
    };
    let all = nix::ifaddrs::getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(|interface| of(interface.address?));
    distinct(all.filter(|address: &IpAddr| !address.is_loopback()))
}

pub(crate) fn ipv6_addresses(process: &Tracked) -> Vec<IpAddr> {
    let table =
        std::fs::read_to_string(format!("/proc/{}/net/if_inet6", process.pid)).unwrap_or_default();
    let bits = table.lines().filter_map(|row| u128::from_str_radix(row.get(..32)?, 16).ok());
    bits.map(|bits| std::net::Ipv6Addr::from_bits(bits).into()).collect()
}

pub(crate) fn tables(process: &Tracked) -> Seen<Tables> {
    process.look(|pid| {
        let folder = format!("/proc/{pid}/net");
        let namespace = if let Seen::Is(link) = namespace(pid, "net") { Some(link) } else { None };
        Seen::of(&folder, read(folder.as_ref())).map(|tables| Tables { namespace, ..tables })
    })
}

/// What listens in the network of a long-lived sandbox, and is held by none of its own processes.
pub(crate) fn foreign_listeners(process: &Tracked) -> Seen<Vec<String>> {
    let before = tables(process).zip(Neighbours::around(process));
    before.and_then(|(before, neighbours)| {
        let everyone = neighbours.others(|_| false).chain([&neighbours.workload]);
        let (mut held, mut is_complete) = (BTreeSet::new(), true);
        for own in everyone.filter(|other| other.is_at_home_with(&neighbours.workload)) {
            match Process::new(own.pid).and_then(|own| sockets_of(&own)) {
                Ok(open) => held.extend(open),
                Err(error) => is_complete &= matches!(error, ProcError::NotFound(_)),
            }
        }
        // One that came or went meanwhile had no descriptor to be found by.
        tables(process).and_then(|after| {
            let is_lasting =
                |listener: &Listener| before.listeners.iter().any(|it| it.inode == listener.inode);
            let foreign = after
                .listeners
                .into_iter()
                .filter(|it| is_lasting(it) && !held.contains(&it.inode));
            let foreign = distinct(foreign.map(|it| it.name));
            if is_complete || foreign.is_empty() {
                Seen::Is(foreign)
            } else {
                Seen::OutOfSight(format!(
                    "cannot read who listens in its network: {}",
                    list(foreign)
                ))
            }
        })
    })
}

/// The paths at which something in the harness's own network takes Unix connections or datagrams.
pub(crate) fn unix_services() -> Seen<Vec<PathBuf>> {
    Seen::text("/proc/self/net/unix").map(|table| {
        let is_open = |row: &str| {
            matches!(
                Vec::from_iter(row.split_whitespace())[..],
                [_, _, _, "00010000", ..] | [_, _, _, _, "0002", ..]
            )
        };
        let rows = table.lines().filter(|row| is_open(row));
        rows.filter_map(|row| Some(row[row.find(" /")? + 1..].into())).collect()
    })
}

/// The connections to a Unix socket with a path that were made from a workload's network: each inode, and that path.
pub(crate) fn unix_connections(process: &Tracked) -> Seen<BTreeSet<(String, String)>> {
    process.read("net/unix").map(|table| {
        let connection = |row: &str| match Vec::from_iter(row.split_whitespace())[..] {
            [_, _, _, _, _, "03", inode, ref path @ ..] if !path.is_empty() => {
                Some((inode.into(), path.join(" ")))
            }
            _ => None,
        };
        table.lines().filter_map(connection).collect()
    })
}

fn read(folder: &Path) -> anyhow::Result<Tables> {
    // A kernel without a protocol has no table for it.
    let text = |name: &str| match std::fs::read(folder.join(name)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && name != "route" => {
            Ok(String::new())
        }
        read => read.map(|bytes| sandproof_protocol::paths::spell_bytes(&bytes)),
    };
    let rows = |name: &str, headings| {
        let row = |line: &str| line.split_whitespace().map(String::from).collect::<Vec<_>>();
        text(name).map(|text| text.lines().skip(headings).map(row).collect::<Vec<_>>())
    };
    let cell = |row: &[String], index: usize| row.get(index).cloned().unwrap_or_default();
    let hex = |text: &str| u32::from_str_radix(text, 16);
    let mut tables = Tables::default();
    let (up, reject) = (0x1, 0x200);
    for (name, headings, through, flags) in [("route", 1, 0, 3), ("ipv6_route", 0, 9, 8)] {
        for row in rows(name, headings)? {
            let leads_out = !["lo", "*", ""].contains(&cell(&row, through).as_str());
            tables.routes +=
                usize::from(leads_out && hex(&cell(&row, flags))? & (up | reject) == up);
        }
    }
    let names = rows("dev", 2)?
        .into_iter()
        .filter_map(|row| Some(row.first()?.split_once(':')?.0.to_owned()));
    tables.interfaces = names.filter(|name| name != "lo").collect();
    let mut bound = Vec::new();
    for name in ["tcp", "tcp6"] {
        let all = TcpNetEntries::from_read(text(name)?.as_bytes(), current_system_info())?.0;
        bound.extend(
            all.iter()
                .filter(|it| it.state == TcpState::Listen)
                .map(|it| ("tcp", it.local_address, it.inode)),
        );
    }
    for name in ["udp", "udp6"] {
        let all = UdpNetEntries::from_read(text(name)?.as_bytes(), current_system_info())?.0;
        bound.extend(all.iter().map(|it| ("udp", it.local_address, it.inode)));
    }
    bound.retain(|(_, at, _)| {
        tables.interfaces.is_empty() || at.ip() != IpAddr::from(ENGINES_RESOLVER)
    });
    for (kind, at, inode) in bound {
        tables.listeners.push(Listener {
            name: format!("{kind}, {}", port_name(at.port())),
            address: Some(at),
            owner: None,
            inode,
        });
    }
    let mut others = Vec::new();
    for (name, inode) in [("raw", 9), ("raw6", 9), ("packet", 8)] {
        // With no protocol, a packet socket only sends. Docker 28 announces an address by one.
        let hearing =
            rows(name, 1)?.into_iter().filter(|row| name != "packet" || cell(row, 3) != "0000");
        others.extend(hearing.map(|row| ("a raw socket".to_owned(), cell(&row, inode))));
    }
    // Datagram sockets and listening ones. An abstract name belongs to the network, not to a mount.
    for row in rows("unix", 1)? {
        let name = cell(&row, 7);
        if name.starts_with('@') && (cell(&row, 4) == "0002" || cell(&row, 3) == "00010000") {
            others.push((format!("unix, @{}", name[1..].trim_end_matches('@')), cell(&row, 6)));
        }
    }
    for (name, inode) in others {
        tables.listeners.push(Listener { name, inode: inode.parse()?, ..Listener::default() });
    }
    Ok(tables)
}

#[test]
fn a_listener_of_each_kind_is_read_from_the_kernel() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net;
    let name = crate::words::random_hex(8);
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let _unix = net::UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name).unwrap());
    let listeners = read("/proc/self/net".as_ref()).unwrap().listeners;
    assert!(listeners.iter().any(|it| it.address == tcp.local_addr().ok()));
    assert!(listeners.iter().any(|it| it.name.starts_with("udp, ")));
    assert!(listeners.iter().any(|it| it.name == format!("unix, @{name}")));
    assert!(read("/nowhere".as_ref()).is_err());
}
