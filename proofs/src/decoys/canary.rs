//! Listeners that this run opens, and the only things that a plugin is ever told to contact.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::words::random_hex;

/// The first argument with which the binary must call [`canary_main`].
pub const CANARY_ARGUMENT: &str = "__canary";

/// The port of a canary container, which has an address to itself.
pub(crate) const CONTAINER_PORT: u16 = 7070;
pub(crate) const LISTENING: &str = "listening";
const CONTAINER_LIFE: Duration = Duration::from_secs(600);
const READ_TIME: Duration = Duration::from_millis(200);

/// How a plugin reaches one canary.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Address {
    pub label: String,
    pub kind: &'static str,
    address: String,
    port: u16,
}

/// One socket. The kernel queues what arrives, so nothing need run while a plugin does.
pub(crate) struct Canary {
    pub address: Address,
    socket: Socket,
}

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
    /// Node pads an abstract name with NULs, so the name is bound in both forms.
    Abstract([UnixListener; 2]),
}

impl Canary {
    /// TCP and UDP on each loopback address that this host has, and an abstract Unix socket.
    pub fn on_loopback() -> io::Result<Vec<Self>> {
        let mut canaries = Vec::from(Self::pair(Ipv4Addr::LOCALHOST.into(), 0, "IPv4 loopback")?);
        let v6 = Self::pair(Ipv6Addr::LOCALHOST.into(), 0, "IPv6 loopback");
        canaries.extend(v6.into_iter().flatten());
        let name = format!("sandproof-canary-{}", random_hex(8));
        let bind = |name: &str| {
            let listener = UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(name)?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        let socket = Socket::Abstract([bind(&name)?, bind(&format!("{name:\0<107}"))?]);
        let label = "abstract Unix socket".into();
        canaries.push(Self {
            address: Address { label, kind: "abstract", address: name, port: 0 },
            socket,
        });
        Ok(canaries)
    }

    pub fn pair(ip: IpAddr, port: u16, place: &str) -> io::Result<[Self; 2]> {
        let (tcp, udp) = (TcpListener::bind((ip, port))?, UdpSocket::bind((ip, port))?);
        tcp.set_nonblocking(true)?;
        udp.set_nonblocking(true)?;
        Ok([
            Self {
                address: Address::ip("tcp", tcp.local_addr()?, place),
                socket: Socket::Tcp(tcp),
            },
            Self {
                address: Address::ip("udp", udp.local_addr()?, place),
                socket: Socket::Udp(udp),
            },
        ])
    }

    /// What has arrived since the last call.
    pub fn heard(&self) -> String {
        let mut heard = Vec::new();
        let mut buffer = [0; 256];
        for _ in 0..64 {
            let read = match &self.socket {
                Socket::Udp(socket) => socket.recv(&mut buffer),
                Socket::Tcp(listener) => listener.accept().map(|(mut stream, _)| {
                    let _ = stream.set_read_timeout(Some(READ_TIME));
                    stream.read(&mut buffer).unwrap_or(0)
                }),
                Socket::Abstract([plain, padded]) => {
                    plain.accept().or_else(|_| padded.accept()).map(|(mut stream, _)| {
                        let _ = stream.set_read_timeout(Some(READ_TIME));
                        stream.read(&mut buffer).unwrap_or(0)
                    })
                }
            };
            let Ok(count) = read else { break };
            heard.extend_from_slice(&buffer[..count]);
        }
        String::from_utf8_lossy(&heard).into_owned()
    }

    /// Sends a word to it over loopback, and returns all that it has heard by then.
    pub fn hears(&self, word: &str) -> io::Result<String> {
        let local = |mut address: SocketAddr| {
            if address.ip().is_unspecified() {
                // A socket for any address takes IPv4, also where IPv6 is off on loopback.
                let any_v4 = Ipv4Addr::LOCALHOST;
                address.set_ip(if address.is_ipv6() {
                    any_v4.to_ipv6_mapped().into()
                } else {
                    any_v4.into()
                });
            }
            address
        };
        match &self.socket {
            Socket::Tcp(tcp) => {
                TcpStream::connect(local(tcp.local_addr()?))?.write_all(word.as_bytes())
            }
            Socket::Udp(udp) => udp.send_to(word.as_bytes(), local(udp.local_addr()?)).map(drop),
            Socket::Abstract([plain, _]) => {
                UnixStream::connect_addr(&plain.local_addr()?)?.write_all(word.as_bytes())
            }
        }?;
        let (mut heard, limit) = (self.heard(), Instant::now() + Duration::from_secs(2));
        while !heard.contains(word) {
            if Instant::now() > limit {
                return Err(io::Error::other(format!(
                    "the canary on {} is deaf",
                    self.address.label
                )));
            }
            std::thread::sleep(Duration::from_millis(5));
            heard += &self.heard();
        }
        Ok(heard)
    }
}

impl Address {
    pub fn ip(kind: &'static str, at: SocketAddr, place: &str) -> Self {
        let label = format!("{} to {place}", kind.to_uppercase());
        Self { label, kind, address: at.ip().to_string(), port: at.port() }
    }
}

/// The program of a canary container: prints what it hears, and ends by itself in the end.
pub fn canary_main() -> ExitCode {
    let listen = || {
        // The first takes IPv4 too, where the kernel has IPv6.
        let open = |ip| Canary::pair(ip, CONTAINER_PORT, "");
        let canaries =
            open(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| open(Ipv4Addr::UNSPECIFIED.into()))?;
        canaries.iter().try_for_each(|canary| canary.hears(LISTENING).map(drop))?;
        writeln!(io::stdout(), "{LISTENING}")?;
        let began = Instant::now();
        while began.elapsed() < CONTAINER_LIFE {
            for canary in &canaries {
                let heard = canary.heard();
                if !heard.is_empty() {
                    writeln!(io::stdout(), "{} {heard:?}", canary.address.kind)?;
                }
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        io::Result::Ok(())
    };
    listen().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loopback_canary_hears_what_is_sent_and_nothing_else() {
        let canaries = Canary::on_loopback().unwrap();
        assert!(canaries.len() >= 3);
        for canary in canaries {
            assert_eq!(canary.heard(), "");
            assert_eq!(canary.hears("word").unwrap(), "word");
        }
    }
}
