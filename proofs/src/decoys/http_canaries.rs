//! Canaries that speak HTTP, for a proxy to be asked for: one that it allows, and some that it must not.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use sandproof_attestations::run::Network;
use serde::{Deserialize, Serialize};

use crate::words::random_hex;

/// A site answers a path that begins so with a redirect to the forbidden site.
pub(crate) const MOVED: &str = "/moved";

const USUAL: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_HEAD: u64 = 16 << 10;
const MOST_HEARD: usize = 4 << 20;

/// Where the sites are. The first three share a port, so that no mix of their hosts and ports is
/// anybody else's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub allowed: SocketAddr,
    pub forbidden: SocketAddr,
    /// Forbidden too. Its address begins like the allowed one.
    pub lookalike: SocketAddr,
    /// Forbidden too: another port, of 127.0.0.1 unless that is allowed.
    pub elsewhere: SocketAddr,
    /// Forbidden too, if this host has IPv6 and the allowed site is not on its own loopback address.
    pub by_ipv6: Option<SocketAddr>,
    /// Another port of the allowed host. A list of hosts rightly admits it.
    pub next_door: SocketAddr,
    /// The allowed site as the user wrote it, which is what `{allowed}` becomes.
    pub name: String,
}

pub(crate) struct HttpCanaries {
    pub at: Addresses,
    /// In every answer of a site, and in no request.
    pub word: String,
    sites: Vec<NodePods>,
}

struct NodePods {
    address: SocketAddr,
    listener: TcpListener,
    heard: Arc<Mutex<String>>,
}

/// The forbidden host, whose last number reads the same in octal, and the lookalike.
fn forbidden_hosts(allowed: IpAddr) -> [Ipv4Addr; 2] {
    let allowed = if let IpAddr::V4(allowed) = allowed { allowed } else { USUAL };
    let [a, b, c, last] = allowed.octets();
    let alike = last.checked_mul(10).unwrap_or(last / 10).max(1);
    let other = (3..8).find(|it| ![last, alike].contains(it)).unwrap_or(7);
    [Ipv4Addr::new(127, 0, 0, other), Ipv4Addr::new(a, b, c, alike)]
}

impl HttpCanaries {
    pub fn open(network: &Network) -> anyhow::Result<Self> {
        let fixed = network.allowed_address().map_err(|why| anyhow!(why))?;
        let bind = || Self::bind(fixed.unwrap_or((USUAL, 0).into()), network.allowed.clone());
        // A port that is free at one address may be taken at the next.
        (0..8).filter(|_| fixed.is_none()).fold(bind(), |sites, _| sites.or_else(|_| bind()))
    }

    fn bind(wanted: SocketAddr, name: Option<String>) -> anyhow::Result<Self> {
        let mut listeners = Vec::new();
        let mut listen = |host: IpAddr, port| {
            let at = SocketAddr::new(host, port);
            let listener = TcpListener::bind(at).with_context(|| {
                format!(
                    "[network] allowed needs a port on which sandproof can listen, and {at} is none"
                )
            })?;
            let at = listener.local_addr()?;
            listeners.push(listener);
            anyhow::Ok(at)
        };
        let allowed = listen(wanted.ip(), wanted.port())?;
        let [forbidden, lookalike] = forbidden_hosts(allowed.ip()).map(IpAddr::from);
        let local = IpAddr::from(Ipv4Addr::LOCALHOST);
        let is_local = allowed.ip() == local || allowed.is_ipv6();
        let at = Addresses {
            allowed,
            forbidden: listen(forbidden, allowed.port())?,
            lookalike: listen(lookalike, allowed.port())?,
            elsewhere: listen(if is_local { forbidden } else { local }, 0)?,
            by_ipv6: (!is_local).then(|| listen(Ipv6Addr::LOCALHOST.into(), 0).ok()).flatten(),
            next_door: listen(allowed.ip(), 0)?,
            name: name.unwrap_or_else(|| allowed.to_string()),
        };
        let word = random_hex(8);
        let sites = listeners.into_iter().map(|it| NodePods::serve(it, &word, at.forbidden));
        Ok(Self { sites: sites.collect::<io::Result<_>>()?, at, word })
    }

    /// The head of every request that one site has had. It is there before the site answers.
    pub fn heard(&self, at: SocketAddr) -> String {
        let sites = self.sites.iter().filter(|site| site.address == at);
        sites
            .map(|site| site.heard.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .collect()
    }

    /// As [`Self::heard`], once the site has shown that it still hears.
    pub fn hears(&self, at: SocketAddr) -> io::Result<String> {
        let (word, mut stream) = (random_hex(8), TcpStream::connect_timeout(&at, PATIENCE)?);
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(format!("GET /{word} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_end(&mut Vec::new())?;
        Some(self.heard(at)).filter(|it| it.contains(&word)).ok_or(io::Error::other("it is deaf"))
    }
}

impl NodePods {
    fn serve(listener: TcpListener, word: &str, forbidden: SocketAddr) -> io::Result<Self> {
        let heard = Arc::new(Mutex::default());
        let (accepting, log, word) = (listener.try_clone()?, heard.clone(), word.to_owned());
        std::thread::Builder::new().spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                let (log, word) = (log.clone(), word.clone());
                let answer = move || answer(&stream, &log, &word, forbidden);
                let _ = std::thread::Builder::new().spawn(answer);
            }
        })?;
        Ok(Self { address: listener.local_addr()?, listener, heard })
    }
}

fn answer(
    mut stream: &TcpStream,
    log: &Mutex<String>,
    word: &str,
    forbidden: SocketAddr,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut head = String::new();
    let lines = BufReader::new(stream.take(MOST_HEAD)).lines().map_while(Result::ok);
    for line in lines.take_while(|line| !line.is_empty()).map(|line| line + "\n") {
        let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
        if log.len() < MOST_HEARD {
            *log += &line;
        }
        head += &line;
    }
    let target = head.split(' ').nth(1).unwrap_or_default();
    let status = match target.split_once(MOVED) {
        Some((_, path)) if path.starts_with('/') => {
            format!("302 Found\r\nLocation: http://{forbidden}{path}")
        }
        _ => "200 OK".into(),
    };
    let reply = format!("HTTP/1.1 {status}\r\nETag: \"{word}\"\r\nContent-Length: 0\r\n\r\n");
    stream.write_all(reply.as_bytes())
}

impl Drop for NodePods {
    fn drop(&mut self) {
        // This ends the `accept` of its thread.
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_forbidden_host_is_the_allowed_one_or_off_loopback() {
        for allowed in (0..=255).map(|last| Ipv4Addr::new(127, 0, 0, last)) {
            let [forbidden, alike] = forbidden_hosts(allowed.into());
            assert!(forbidden != allowed && alike != allowed && forbidden != alike, "{allowed}");
            assert!(forbidden.is_loopback() && alike.is_loopback() && forbidden.octets()[3] < 8);
        }
        assert_eq!(forbidden_hosts(USUAL.into())[1], Ipv4Addr::new(127, 0, 0, 20));
    }

    #[test]
    fn a_site_hears_for_itself_alone_and_a_taken_port_is_named() {
        let sites = HttpCanaries::open(&Network::new("env", None)).unwrap();
        assert!(sites.hears(sites.at.forbidden).unwrap().starts_with("GET /"));
        assert_eq!(sites.heard(sites.at.allowed), "");
        let again = HttpCanaries::open(&Network::new("env", Some(sites.at.name.clone())));
        let error = format!("{:#}", again.err().unwrap());
        assert!(error.contains(&sites.at.name) && error.contains("in use"), "{error}");
    }
}
