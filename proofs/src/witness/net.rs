//! A workload's network, read from outside, so that it needs no `/proc` of its own.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use procfs::net::{TcpNetEntries, TcpState};
use procfs::{FromReadSI, current_system_info};
use serde::{Deserialize, Serialize};

use procfs::ProcError;
use procfs::process::{FDTarget, Process};

use super::host::namespace;
use super::neighbours::Neighbours;
use super::process::Tracked;
use super::seen::Seen;
use crate::words::{distinct, list};

/// The kernel's choice of a port begins here, and differs from run to run.
const HIGH_PORTS: u16 = 32768;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tables {
    /// That of another user's process is closed to all but root.
    pub namespace: Option<String>,
    /// Up or not, loopback aside.
    pub interfaces: Vec<String>,
    /// Those that lead through another interface than loopback, and do not reject.
    pub routes: usize,
    /// Each by the name that `kit.network` gives it, and with its address if it is TCP's.
    pub listeners: Vec<(String, Option<SocketAddr>)>,
    /// The inode of each, in the same order.
    #[serde(skip)]
    pub inodes: Vec<u64>,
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
            match Process::new(own.pid).and_then(|own| own.fd()) {
                Ok(open) => held.extend(open.flatten().filter_map(|open| match open.target {
                    FDTarget::Socket(inode) => Some(inode),
                    _ => None,
                })),
                Err(error) => is_complete &= matches!(error, ProcError::NotFound(_)),
            }
        }
        // One that came or went meanwhile had no descriptor to be found by.
        tables(process).and_then(|after| {
            let lasting = after.listeners.into_iter().zip(after.inodes);
            let foreign =
                lasting.filter(|(_, inode)| before.inodes.contains(inode) && !held.contains(inode));
            let foreign = distinct(foreign.map(|((name, _), _)| name));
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
    let port =
        |port: u16| if port < HIGH_PORTS { format!("port {port}") } else { "a high port".into() };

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
    for name in ["tcp", "tcp6"] {
        let all = TcpNetEntries::from_read(text(name)?.as_bytes(), current_system_info())?.0;
        for socket in all.iter().filter(|socket| socket.state == TcpState::Listen) {
            let at = socket.local_address;
            tables.listeners.push((format!("tcp, {}", port(at.port())), Some(at)));
            tables.inodes.push(socket.inode);
        }
    }
    let mut others = Vec::new();
    for row in [rows("udp", 1)?, rows("udp6", 1)?].concat() {
        let number = hex(cell(&row, 1).rsplit(':').next().unwrap_or_default())?;
        others.push((format!("udp, {}", port(number.try_into()?)), cell(&row, 9)));
    }
    for (name, inode) in [("raw", 9), ("raw6", 9), ("packet", 8)] {
        others
            .extend(rows(name, 1)?.iter().map(|row| ("a raw socket".to_owned(), cell(row, inode))));
    }
    // Datagram sockets and listening ones. An abstract name belongs to the network, not to a mount.
    for row in rows("unix", 1)? {
        let name = cell(&row, 7);
        if name.starts_with('@') && (cell(&row, 4) == "0002" || cell(&row, 3) == "00010000") {
            others.push((format!("unix, @{}", name[1..].trim_end_matches('@')), cell(&row, 6)));
        }
    }
    for (name, inode) in others {
        tables.listeners.push((name, None));
        tables.inodes.push(inode.parse()?);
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
    assert!(listeners.iter().any(|(_, at)| *at == tcp.local_addr().ok()));
    assert!(listeners.iter().any(|(it, _)| it.starts_with("udp, ")));
    assert!(listeners.contains(&(format!("unix, @{name}"), None)));
    assert!(read("/nowhere".as_ref()).is_err());
}
