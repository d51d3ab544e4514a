//! Network interfaces, and sending one text to one address. No name is ever resolved.

use std::ffi::CStr;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrStorage, UnixAddr, connect, socket,
};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

use super::binding::milliseconds;
use super::files;

/// How far interfaces are searched by index where there is no `/proc`.
const MAX_INDEX: i32 = 1 << 16;

#[derive(Serialize)]
pub struct Interface {
    name: String,
    up: bool,
    loopback: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    kind: Transport,
    address: String,
    #[serde(default)]
    port: u16,
    text: String,
    timeout_ms: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    Tcp,
    Udp,
    Abstract,
}

pub fn interfaces() -> io::Result<Vec<Interface>> {
    let open = |family| socket(family, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None);
    let socket = open(AddressFamily::Inet).or_else(|_| open(AddressFamily::Unix))?;
    let names = match files::read("/proc/net/dev") {
        Ok(table) => table
            .lines()
            .filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned()))
            .collect(),
        Err(_) => names_by_index(&socket)?,
    };
    // One that has gone since it was listed is left out.
    let found = names.into_iter().map(|name| interface(&socket, name));
    Ok(found.filter(|found| !matches!(found, Err(Errno::ENODEV))).collect::<Result<_, _>>()?)
}

/// Those of its interfaces, loopback's too.
pub fn addresses() -> io::Result<Vec<IpAddr>> {
    let of = |at: SockaddrStorage| {
        at.as_sockaddr_in()
            .map(|it| it.ip().into())
            .or(at.as_sockaddr_in6().map(|it| it.ip().into()))
    };
    Ok(getifaddrs()?.filter_map(|interface| of(interface.address?)).collect())
}

/// Marks a socket that is never used. That takes a capability over the network that the socket is in.
pub fn mark() -> io::Result<()> {
    Socket::new(Domain::IPV4, Type::DGRAM, None)?.set_mark(1)
}

fn names_by_index(socket: &OwnedFd) -> nix::Result<Vec<String>> {
    let mut names = Vec::new();
    for index in 1..=MAX_INDEX {
        let mut request = interface_request("");
        request.ifr_ifru.ifru_ifindex = index;
        // SAFETY: SIOCGIFNAME reads and writes one `ifreq`.
        match Errno::result(unsafe {
            libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFNAME as _, &mut request)
        }) {
            Ok(_) => {
                let name = request.ifr_name.map(|byte| byte.to_ne_bytes()[0]);
                names.extend(
                    CStr::from_bytes_until_nul(&name)
                        .map(|name| name.to_string_lossy().into_owned()),
                );
            }
            Err(Errno::ENODEV) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(names)
}

fn interface(socket: &OwnedFd, name: String) -> nix::Result<Interface> {
    let mut request = interface_request(&name);
    // SAFETY: SIOCGIFFLAGS reads and writes one `ifreq`.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS as _, &mut request)
    })?;
    // SAFETY: the call filled this member of the union.
    let flags = i32::from(unsafe { request.ifr_ifru.ifru_flags });
    Ok(Interface { name, up: flags & libc::IFF_UP != 0, loopback: flags & libc::IFF_LOOPBACK != 0 })
}

fn interface_request(name: &str) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name.iter_mut().zip(name.bytes().take(libc::IFNAMSIZ - 1)) {
        *slot = libc::c_char::from_ne_bytes([byte]);
    }
    request
}

pub fn send(message: &Message) -> io::Result<()> {
    let timeout = milliseconds(message.timeout_ms).max(Duration::from_millis(1));
    let text = message.text.as_bytes();
    let destination = || {
        message.address.parse().map(|ip| SocketAddr::new(ip, message.port)).or(Err(Errno::EINVAL))
    };
    let sent = match message.kind {
        Transport::Tcp => send_tcp(destination()?, text, timeout),
        Transport::Udp => send_udp(destination()?, text, timeout),
        Transport::Abstract => send_abstract(&message.address, text, timeout),
    };
    // A socket's own timeout shows as EAGAIN.
    sent.map_err(|error| {
        if error.kind() == io::ErrorKind::WouldBlock { Errno::ETIMEDOUT.into() } else { error }
    })
}

fn send_tcp(destination: SocketAddr, text: &[u8], timeout: Duration) -> io::Result<()> {
    let mut stream = TcpStream::connect_timeout(&destination, timeout)?;
    // A filter that refuses only the option has not refused the sending.
    let _ = stream.set_write_timeout(Some(timeout));
    stream.write_all(text)
}

/// A port of its own, in the family of that address.
pub fn beside(to: SocketAddr, port: u16) -> SocketAddr {
    if to.is_ipv4() {
        (Ipv4Addr::UNSPECIFIED, port).into()
    } else {
        (Ipv6Addr::UNSPECIFIED, port).into()
    }
}

fn send_udp(destination: SocketAddr, text: &[u8], timeout: Duration) -> io::Result<()> {
    let socket = UdpSocket::bind(beside(destination, 0))?;
    let _ = socket.set_write_timeout(Some(timeout));
    socket.send_to(text, destination).map(drop)
}

fn send_abstract(name: &str, text: &[u8], timeout: Duration) -> io::Result<()> {
    let mut stream = UnixStream::from(socket(
        AddressFamily::Unix,
        SockType::Stream,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?);
    // Set first, as it also bounds `connect` when the listener's queue is full.
    let _ = stream.set_write_timeout(Some(timeout));
    connect(stream.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
    stream.write_all(text)
}
