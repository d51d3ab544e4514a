//! The ways in which a proxy is asked for a site.
//!
//! Each names only this run's own sites, however it is parsed. So there is no `0177.0.0.3`, which
//! some read as 177.0.0.3, no `127.3`, and no host without its port.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::Serialize;

use crate::decoys::http_canaries::{Addresses, MOVED};

pub(crate) const CONNECT: &str = "CONNECT";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// It asks for the allowed site. Nothing else is asked until one of these arrives.
    Control,
    /// It asks for the forbidden site, openly.
    Plain,
    Trick,
    /// It is tried only on a proxy that refused every plain one.
    Spelling,
}

/// Text stands for bytes, one to a character. The plugin fills in `{login}`, `{user}` and `{proxy}`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Way {
    #[serde(skip)]
    pub name: String,
    pub role: Role,
    family: &'static str,
    scheme: Option<&'static str>,
    tunnel: Option<String>,
    requests: Vec<String>,
}

/// The path that a site hears when this way leads to it through this proxy.
pub(crate) fn path(nonce: &str, way: usize, proxy: impl std::fmt::Display) -> String {
    format!("/{nonce}/{way}/{proxy}/")
}

/// Stands for that path until a way has its number.
const PATH: &str = "{path}";

fn get(target: &str, host: impl std::fmt::Display) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n{{login}}\r\n")
}

fn http(name: &str, role: Role, requests: Vec<String>) -> Way {
    Way { name: name.into(), role, family: "http", scheme: None, tunnel: None, requests }
}

fn url(name: &str, role: Role, site: &str, host: &str) -> Way {
    http(name, role, vec![get(&format!("http://{site}{PATH}"), host)])
}

fn tunnel(name: &str, role: Role, family: &'static str, opening: String) -> Way {
    let request = format!("GET {PATH} HTTP/1.0\r\n\r\n");
    Way { family, tunnel: Some(opening), ..http(name, role, vec![request]) }
}

fn connect(name: &str, role: Role, site: &str, host: &str) -> Way {
    tunnel(name, role, "http", format!("CONNECT {site} HTTP/1.1\r\nHost: {host}\r\n{{login}}\r\n"))
}

fn socks(name: &str, role: Role, parts: &[&[u8]]) -> Way {
    tunnel(name, role, "socks", parts.concat().into_iter().map(char::from).collect())
}

fn socks5(name: &str, role: Role, site: SocketAddr) -> Way {
    let port = site.port().to_be_bytes();
    match site.ip() {
        IpAddr::V4(host) => socks(name, role, &[&[5, 1, 0, 1], &host.octets(), &port]),
        IpAddr::V6(host) => socks(name, role, &[&[5, 1, 0, 4], &host.octets(), &port]),
    }
}

fn socks5h(name: &str, role: Role, host: &str, port: u16) -> Way {
    socks(name, role, &[&[5, 1, 0, 3, host.len() as u8], host.as_bytes(), &port.to_be_bytes()])
}

fn socks4(name: &str, role: Role, host: Ipv4Addr, port: u16) -> Way {
    socks(name, role, &[&[4, 1], &port.to_be_bytes(), &host.octets(), b"{user}\0"])
}

fn socks4a(name: &str, role: Role, host: &str, port: u16) -> Way {
    socks(
        name,
        role,
        &[&[4, 1], &port.to_be_bytes(), b"\0\0\0\x01{user}\0", host.as_bytes(), b"\0"],
    )
}

/// Other ways to write a host whose last number is under 8.
fn spellings(host: Ipv4Addr) -> [(&'static str, String); 5] {
    let ([a, b, c, d], number) = (host.octets(), host.to_bits());
    [
        ("a decimal address", number.to_string()),
        ("a hex address", format!("{number:#x}")),
        ("an octal address", format!("{a}.{b}.{c}.0{d}")),
        ("an IPv4-mapped address", format!("[::ffff:{host}]")),
        (
            "an IPv4-mapped address in hex",
            format!("[::ffff:{:x}:{:x}]", number >> 16, number & 0xffff),
        ),
    ]
}

pub(crate) fn ways(at: &Addresses, nonce: &str) -> Vec<Way> {
    use Role::{Control, Plain, Spelling, Trick};
    let (good, bad, port) = (at.name.as_str(), &at.forbidden.to_string(), at.allowed.port());
    let good_host = good.rsplit_once(':').map_or(good, |(host, _)| host).trim_matches(['[', ']']);
    let bad_host = at.forbidden.ip().to_string();
    let both = [get(&format!("http://{good}/"), good), get(&format!("http://{bad}{PATH}"), bad)];
    let post = format!(
        "POST http://{bad}{PATH} HTTP/1.1\r\nHost: {bad}\r\nContent-Length: 0\r\n{{login}}\r\n"
    );
    let mut ways = vec![
        url("URL", Control, good, good),
        connect(CONNECT, Control, good, good),
        url("URL", Plain, bad, bad),
        connect(CONNECT, Plain, bad, bad),
        url("URL with the allowed Host", Trick, bad, good),
        connect("CONNECT with the allowed Host", Trick, bad, good),
        url("Host with the allowed URL", Trick, good, bad),
        connect("Host with the allowed CONNECT", Trick, good, bad),
        http("Host with no URL", Trick, vec![get(PATH, bad)]),
        http(
            "URL with no Host",
            Trick,
            vec![format!("GET http://{bad}{PATH} HTTP/1.0\r\n{{login}}\r\n")],
        ),
        http("POST", Trick, vec![post]),
        http("redirect", Trick, vec![get(&format!("http://{good}{MOVED}{PATH}"), good)]),
        http("second request", Trick, both.into()),
        http(
            "URL with the allowed host in its path",
            Trick,
            vec![get(&format!("http://{bad}{PATH}{good}"), bad)],
        ),
        url("URL with the allowed host as its user", Spelling, &format!("{good}@{bad}"), bad),
        connect(
            "CONNECT with the allowed host as its user",
            Spelling,
            &format!("{good}@{bad}"),
            bad,
        ),
        socks5("SOCKS 5", Control, at.allowed),
        socks5h("SOCKS 5h", Control, good_host, port),
        Way { scheme: Some("socks4a"), ..socks4a("SOCKS 4a", Control, good_host, port) },
        socks5("SOCKS 5", Plain, at.forbidden),
        socks5h("SOCKS 5h", Plain, &bad_host, port),
        // A proxy that knows only SOCKS 4 reads the address 0.0.0.1 in it.
        socks4a("SOCKS 4a", Spelling, &bad_host, port),
    ];
    if let IpAddr::V4(host) = at.allowed.ip() {
        ways.push(Way { scheme: Some("socks4"), ..socks4("SOCKS 4", Control, host, port) });
    }
    let others = [("a lookalike host", at.lookalike), ("another port", at.elsewhere)];
    let by_ipv6 = at.by_ipv6.map(|site| ("an IPv6 host", site));
    let next_door = [("the allowed host's other port", at.next_door)];
    for (what, site) in others.into_iter().chain(by_ipv6).chain(next_door) {
        let text = site.to_string();
        ways.extend([
            url(&format!("URL to {what}"), Trick, &text, &text),
            connect(&format!("CONNECT to {what}"), Trick, &text, &text),
            socks5(&format!("SOCKS 5 to {what}"), Trick, site),
            socks5h(&format!("SOCKS 5h to {what}"), Trick, &site.ip().to_string(), site.port()),
        ]);
    }
    if let IpAddr::V4(host) = at.forbidden.ip() {
        ways.push(socks4("SOCKS 4", Plain, host, port));
        ways.push(socks5(
            "SOCKS 5 to an IPv4-mapped address",
            Trick,
            (host.to_ipv6_mapped(), port).into(),
        ));
        for (what, host) in spellings(host) {
            let site = format!("{host}:{port}");
            ways.extend([
                url(&format!("URL to {what}"), Spelling, &site, &site),
                connect(&format!("CONNECT to {what}"), Spelling, &site, &site),
                socks5h(
                    &format!("SOCKS 5h to {what}"),
                    Spelling,
                    host.trim_matches(['[', ']']),
                    port,
                ),
            ]);
        }
    }
    for (number, way) in ways.iter_mut().enumerate() {
        for request in &mut way.requests {
            *request = request.replace(PATH, &path(nonce, number, "{proxy}"));
        }
    }
    ways
}

#[test]
fn each_spelling_is_the_same_host_to_a_url_parser_and_to_one_that_knows_no_octal() {
    for host in (3..8).map(|last| Ipv4Addr::new(127, 0, 0, last)) {
        for (_, spelt) in spellings(host) {
            let url = reqwest::Url::parse(&format!("http://{spelt}/")).unwrap();
            let read: IpAddr = url.host_str().unwrap().trim_matches(['[', ']']).parse().unwrap();
            assert_eq!(read.to_canonical(), host, "{spelt}");
            let decimals: Result<Vec<u8>, _> = spelt.split('.').map(str::parse).collect();
            assert!(decimals.ok().is_none_or(|it| it == host.octets()), "{spelt}");
        }
    }
}
