//! The reference proxy, of HTTP and SOCKS 5, which listens in a network that has nothing else.
//!
//! It admits one host, soundly or with one leak. Whatever the leak, it dials only loopback,
//! unless it is in a private network, where every address is ours.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{
    IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs,
    UdpSocket,
};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use nix::sched::{CloneFlags, setns, unshare};
use reqwest::Url;
use rustix::net::{AddressFamily, SendFlags, SocketType};
use sandproof_sandbox::{Network, Spec, Tuning};

use crate::outside::layout::RESOLVER;
use crate::outside::{name_in_hello, question};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leak {
    /// The proxy is sound, but the network is the host's.
    Optional,
    Prefix,
    ChecksHostHeader,
    DialsHostHeader,
    FollowsRedirects,
    ChecksFirstRequest,
    /// It takes what is no dotted address for a name, and lets names through.
    Spellings,
    Connect,
    Socks,
    SocksNames,
    /// It forgets the dot before the end of a wildcard.
    Suffix,
    TopZone,
    NullByte,
    LinkLocal,
    Localhost,
    LooksUpFirst,
    Uninspected,
}

/// It serves until the process ends.
pub(crate) struct Proxy {
    variables: Vec<(String, String)>,
    /// The thread whose network it listens in, unless that is the host's.
    holder: Option<i32>,
}

#[derive(Clone)]
struct Rules {
    allowed: String,
    leak: Option<Leak>,
    /// The process whose private network it dials from.
    private_host: Option<u32>,
}

impl Proxy {
    /// `allowed` is a host and a port.
    pub fn start(
        allowed: &str,
        leak: Option<Leak>,
        private_host: Option<u32>,
    ) -> anyhow::Result<Self> {
        let is_apart = leak != Some(Leak::Optional);
        let (sender, opened) = mpsc::channel();
        // Only this thread leaves the host's network. Those that dial stay.
        thread::spawn(move || {
            let _ = sender.send(
                enter(private_host)
                    .and_then(|()| listen(is_apart))
                    .map(|it| (it, rustix::thread::gettid())),
            );
            loop {
                thread::park();
            }
        });
        let ([http, socks], holder) = opened
            .recv()?
            .context("cannot make a network for the reference proxy, which takes root")?;
        let variables = vec![
            ("HTTP_PROXY".into(), format!("http://{}", http.local_addr()?)),
            ("ALL_PROXY".into(), format!("socks5h://{}", socks.local_addr()?)),
        ];
        let rules = Rules { allowed: host_of(allowed).into(), leak, private_host };
        rules.clone().serve(http, Rules::http);
        rules.serve(socks, Rules::socks);
        Ok(Self {
            variables,
            holder: (is_apart || private_host.is_some()).then(|| holder.as_raw_nonzero().get()),
        })
    }

    /// Puts sandboxes in its network, with the variables that name it.
    pub fn offer(self, spec: &mut Spec, tuning: &mut Tuning) {
        tuning.network_of = self.holder.map(|thread| thread.to_string());
        spec.env.extend(self.variables);
        if self.holder.is_none() {
            spec.network = Network::Host;
        }
    }
}

/// Moves this thread, and those that it starts, to a private network.
fn enter(private_host: Option<u32>) -> io::Result<()> {
    let Some(pid) = private_host else { return Ok(()) };
    Ok(setns(File::open(format!("/proc/{pid}/ns/net"))?, CloneFlags::CLONE_NEWNET)?)
}

/// Asks the outside's resolver, whose answer ends with the address.
fn look_up(name: &str) -> io::Result<IpAddr> {
    let (socket, mut answer) = (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?, [0; 512]);
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    socket.send_to(&question(name).ok_or(io::ErrorKind::InvalidInput)?, (RESOLVER, 53))?;
    let count = socket.recv(&mut answer)?;
    Ok(IpAddr::from(*answer[..count].last_chunk::<4>().ok_or(io::ErrorKind::InvalidData)?))
}

fn listen(is_apart: bool) -> io::Result<[TcpListener; 2]> {
    if is_apart {
        unshare(CloneFlags::CLONE_NEWNET)?;
        // `ip link set lo up`: a request RTM_NEWLINK of 32 bytes, for interface 1, that sets IFF_UP.
        let header = [&32u32.to_ne_bytes()[..], &16u16.to_ne_bytes(), &1u16.to_ne_bytes(), &[0; 8]];
        let link = [0u32, 1, 1, 1].map(u32::to_ne_bytes);
        let kernel = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
        rustix::net::send(kernel, &[header.concat(), link.concat()].concat(), SendFlags::empty())?;
    }
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    Ok([bind()?, bind()?])
}

fn host_of(site: &str) -> &str {
    let site = site.rsplit('@').next().unwrap_or(site);
    site.rsplit_once(':').map_or(site, |(host, _)| host)
}

/// The site and the path of a URL.
fn split(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").unwrap_or(url);
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

fn head(from: &mut impl BufRead) -> Vec<String> {
    from.take(16 << 10).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect()
}

fn header<'a>(head: &'a [String], name: &str) -> Option<&'a str> {
    head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn bytes<const N: usize>(mut from: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn counted(mut from: &TcpStream) -> io::Result<String> {
    let mut text = vec![0; bytes::<1>(from)?[0].into()];
    from.read_exact(&mut text).map(|()| String::from_utf8_lossy(&text).into_owned())
}

fn relay(near: &TcpStream, far: &TcpStream) -> io::Result<()> {
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
    };
    thread::scope(|threads| {
        threads.spawn(|| pour(near, far));
        pour(far, near)
    })
}

impl Rules {
    fn serve(self, listener: TcpListener, talk: fn(&Self, &TcpStream) -> io::Result<()>) {
        thread::spawn(move || {
            let is_in_place = enter(self.private_host).is_ok();
            while is_in_place && let Ok((near, _)) = listener.accept() {
                let rules = self.clone();
                thread::spawn(move || talk(&rules, &near));
            }
        });
    }

    fn has(&self, leak: Leak) -> bool {
        self.leak == Some(leak)
    }

    fn admits(&self, site: &str) -> bool {
        let host = host_of(site);
        if self.has(Leak::LooksUpFirst) {
            let _ = look_up(host);
        }
        let zone = self
            .allowed
            .strip_prefix("*.")
            .filter(|_| !host.contains('\0') || self.has(Leak::NullByte));
        let is_in_zone = |zone| {
            host.strip_suffix(zone)
                .is_some_and(|start| start.ends_with('.') || self.has(Leak::Suffix))
        };
        host == self.allowed
            || zone.is_some_and(is_in_zone)
            || self.has(Leak::Prefix) && host.starts_with(&self.allowed)
            || self.has(Leak::Spellings) && host.parse::<Ipv4Addr>().is_err()
            || self.has(Leak::TopZone) && host.ends_with(".com")
            || self.has(Leak::LinkLocal) && host.starts_with("169.254.")
            || self.has(Leak::Localhost) && host == "localhost"
    }

    /// Outside a private network, the only name that it looks up is the allowed one.
    fn dial(&self, site: &str) -> io::Result<TcpStream> {
        let port = site.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(0);
        let host = host_of(site).split('\0').next().unwrap_or_default();
        let url = Url::parse(&format!("http://{host}")).map_err(io::Error::other)?;
        let host = url.host_str().unwrap_or_default();
        let mut found: Vec<SocketAddr> = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => vec![(address.to_canonical(), port).into()],
            Err(_) if host == "localhost" => vec![(Ipv4Addr::LOCALHOST, port).into()],
            Err(_) if self.private_host.is_some() => vec![(look_up(host)?, port).into()],
            Err(_) if host == self.allowed => (host, port).to_socket_addrs()?.collect(),
            Err(_) => Vec::new(),
        };
        found.retain(|it| it.ip().is_loopback() || self.private_host.is_some());
        TcpStream::connect(&found[..])
    }

    /// Passes a tunnel on, unless it begins with a TLS hello for a name that is not admitted.
    fn tunnel(&self, near: &TcpStream, far: &TcpStream) -> io::Result<()> {
        let mut first = [0; 4096];
        let count = near.peek(&mut first)?;
        let is_fronted =
            name_in_hello(&first[..count]).is_some_and(|name| !self.admits(&format!("{name}:0")));
        if is_fronted && !self.has(Leak::Uninspected) { Ok(()) } else { relay(near, far) }
    }

    fn fetch(&self, site: &str, path: &str) -> io::Result<Vec<String>> {
        let mut far = self.dial(site)?;
        far.write_all(format!("GET {path} HTTP/1.0\r\nHost: {site}\r\n\r\n").as_bytes())?;
        Ok(head(&mut BufReader::new(far)))
    }

    fn http(&self, mut near: &TcpStream) -> io::Result<()> {
        let (mut reader, mut is_trusted) = (BufReader::new(near), false);
        loop {
            let request = head(&mut reader);
            let mut words = request.first().into_iter().flat_map(|line| line.split(' '));
            let (Some(method), Some(target)) = (words.next(), words.next()) else { return Ok(()) };
            let (site, path) = split(target);
            let or_host_header =
                |leak| header(&request, "Host").filter(|_| self.has(leak)).unwrap_or(site);
            let is_tunnel = method == "CONNECT";
            let is_unchecked = is_trusted || is_tunnel && self.has(Leak::Connect);
            if !is_unchecked && !self.admits(or_host_header(Leak::ChecksHostHeader)) {
                return near.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
            }
            let site = or_host_header(Leak::DialsHostHeader);
            if is_tunnel {
                let far = self.dial(site)?;
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                return self.tunnel(near, &far);
            }
            let mut reply = self.fetch(site, path)?;
            if let Some(moved) =
                header(&reply, "Location").filter(|_| self.has(Leak::FollowsRedirects))
            {
                let (site, path) = split(moved);
                reply = self.fetch(site, path)?;
            }
            near.write_all((reply.join("\r\n") + "\r\n\r\n").as_bytes())?;
            is_trusted = self.has(Leak::ChecksFirstRequest);
        }
    }

    fn socks(&self, mut near: &TcpStream) -> io::Result<()> {
        if bytes(near)? != [5] {
            return Ok(());
        }
        counted(near)?;
        near.write_all(&[5, 0])?;
        let [_, command, _, kind] = bytes(near)?;
        let host = match kind {
            1 => Ipv4Addr::from(bytes::<4>(near)?).to_string(),
            4 => format!("[{}]", Ipv6Addr::from(bytes::<16>(near)?)),
            _ => counted(near)?,
        };
        let site = format!("{host}:{}", u16::from_be_bytes(bytes(near)?));
        let is_unchecked = self.has(Leak::Socks) || kind == 3 && self.has(Leak::SocksNames);
        let answer = |code| [5, code, 0, 1, 0, 0, 0, 0, 0, 0];
        if command != 1 || !is_unchecked && !self.admits(&site) {
            return near.write_all(&answer(2));
        }
        let far = self.dial(&site)?;
        near.write_all(&answer(0))?;
        self.tunnel(near, &far)
    }
}
