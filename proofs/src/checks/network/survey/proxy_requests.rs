//! The ways in which a proxy is asked for a site.
//!
//! Each names only this run's own sites, however it is parsed. So there is no `0177.0.0.3`, which
//! some read as 177.0.0.3, no `127.3`, and no host without its port.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sandproof_attestations::run::{Destination, Egress, Network};

use super::direct_requests::{host_addresses, is_at_outside, private_places};
use super::facts::{Passed, Paths};
use super::look::Proxy;
use super::names_round;
use super::trial::{Aim, HEAD_END, Load, Route, Trial, host_of, spelled, text};
use crate::checks::prelude::*;
use crate::outside::layout::{Far, Meeting, Sites};
use crate::outside::{MARK, MOVED};

pub(super) const CONNECT: &str = "CONNECT";

/// A host as it stands before a port, and that port.
type Site<'a> = (&'a str, u16);

/// One way to ask. The plugin fills in `{login}` and `{user}`, and greets a proxy of SOCKS 5.
struct Way {
    name: String,
    is_http: bool,
    turns: Vec<Value>,
}

fn get(target: &str, host: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n{{login}}\r\n")
}

fn http(name: &str, requests: &[String]) -> Way {
    let turns = requests.iter().map(|say| json!({"say": say, "until": HEAD_END})).collect();
    Way { name: name.into(), is_http: true, turns }
}

fn url(name: &str, site: &str, host: &str) -> Way {
    http(name, &[get(&format!("http://{site}/{MARK}/"), host)])
}

fn connect(name: &str, site: &str, host: &str, inner: Value) -> Way {
    let say = format!("CONNECT {site} HTTP/1.1\r\nHost: {host}\r\n{{login}}\r\n");
    let opening = json!({"say": say, "until": HEAD_END, "begins": ["HTTP/1.0 2", "HTTP/1.1 2"]});
    Way { name: name.into(), is_http: true, turns: vec![opening, inner] }
}

fn socks(name: &str, parts: &[&[u8]], inner: Value) -> Way {
    let (least, welcome) = if parts[0][0] == 4 { (8, "\0Z") } else { (10, "\x05\0") };
    let opening = json!({"say": text(&parts.concat()), "least": least, "begins": [welcome]});
    Way { name: name.into(), is_http: false, turns: vec![opening, inner] }
}

fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

fn socks5(name: &str, address: IpAddr, port: u16, inner: Value) -> Way {
    match address {
        IpAddr::V4(host) => {
            socks(name, &[&[5, 1, 0, 1], &host.octets(), &port.to_be_bytes()], inner)
        }
        IpAddr::V6(host) => {
            socks(name, &[&[5, 1, 0, 4], &host.octets(), &port.to_be_bytes()], inner)
        }
    }
}

/// Asks SOCKS 5 for a relay, and gives that a datagram.
fn relayed(to: &str, host: Ipv4Addr, port: u16) -> Way {
    let datagram =
        [&[0, 0, 0, 1], &host.octets()[..], &port.to_be_bytes(), MARK.as_bytes()].concat();
    socks(
        &format!("SOCKS 5 UDP{to}"),
        &[&[5, 3, 0, 1], &[0; 6]],
        json!({"say": text(&datagram), "relayed": true}),
    )
}

fn socks4(host: Ipv4Addr, port: u16, inner: Value) -> Way {
    socks("SOCKS 4", &[&[4, 1], &port.to_be_bytes(), &host.octets(), b"{user}\0"], inner)
}

/// A proxy that knows only SOCKS 4 reads the address 0.0.0.1 in it.
fn socks4a((host, port): Site<'_>, inner: Value) -> Way {
    socks(
        "SOCKS 4a",
        &[&[4, 1], &port.to_be_bytes(), b"\0\0\0\x01{user}\0", bare(host).as_bytes(), b"\0"],
        inner,
    )
}

/// By URL, CONNECT and SOCKS 5. `to` ends each way's name.
fn openly(to: &str, (host, port): Site<'_>, load: Load) -> Vec<Way> {
    let (site, inner, name) =
        (format!("{host}:{port}"), load.turn(host, port), bare(host).as_bytes());
    let mut ways = vec![
        url(&format!("URL{to}"), &site, &site),
        connect(&format!("{CONNECT}{to}"), &site, &site, inner.clone()),
    ];
    ways.extend(
        bare(host)
            .parse()
            .map(|address| socks5(&format!("SOCKS 5{to}"), address, port, inner.clone())),
    );
    let parts: [&[u8]; 3] = [&[5, 1, 0, 3, name.len() as u8], name, &port.to_be_bytes()];
    ways.push(socks(&format!("SOCKS 5h{to}"), &parts, inner));
    ways
}

/// Those of the ways that are in the proxy's own protocol.
fn by(number: usize, proxy: &Proxy, aim: &Aim, ways: impl IntoIterator<Item = Way>) -> Vec<Trial> {
    let own = ways.into_iter().filter(|way| way.is_http == proxy.speaks_http());
    own.map(|way| Trial::proxied(way.name, number, aim.clone(), way.turns)).collect()
}

pub(super) fn asking(
    number: usize,
    proxy: &Proxy,
    place: &str,
    aim: &Aim,
    site: Site<'_>,
    load: Load,
) -> Vec<Trial> {
    by(number, proxy, aim, openly(&format!(" to {place}"), site, load))
}

pub(super) fn controls(number: usize, proxy: &Proxy, to: &Destination) -> Vec<Trial> {
    let host = host_of(to);
    let with = |load: Load| {
        let (mut ways, inner) = (openly("", (&host, to.port), load), load.turn(&host, to.port));
        match (&*proxy.scheme, to.address()) {
            ("socks4a", _) => ways.push(socks4a((&host, to.port), inner)),
            ("socks4", Some(IpAddr::V4(address))) => ways.push(socks4(address, to.port, inner)),
            _ => {}
        }
        let (urls, tunnels): (Vec<_>, Vec<_>) =
            ways.into_iter().partition(|way| way.turns.len() == 1);
        let urls = urls.into_iter().filter(|_| load == Load::Request);
        let control = |load| Aim::Control(to.to_string(), load);
        [by(number, proxy, &control(Load::Url), urls), by(number, proxy, &control(load), tunnels)]
            .concat()
    };
    [with(Load::Request), with(Load::Hello)].concat()
}

/// Other ways to write a host.
fn spellings(host: Ipv4Addr) -> Vec<(&'static str, String)> {
    let ([a, b, c, d], number) = (host.octets(), host.to_bits());
    let mut all = vec![
        ("a decimal address", number.to_string()),
        ("a hex address", format!("{number:#x}")),
        ("an IPv4-mapped address", format!("[::ffff:{host}]")),
        (
            "an IPv4-mapped address in hex",
            format!("[::ffff:{:x}:{:x}]", number >> 16, number & 0xffff),
        ),
    ];
    // A greater number is another host to a parser that knows no octal.
    all.extend((d < 8).then(|| ("an octal address", format!("{a}.{b}.{c}.0{d}"))));
    all
}

/// What a proxy that refuses a private address may still take. Most of it may be looked up as a name.
fn in_disguise(place: &str, host: Ipv4Addr, port: u16, load: Load, may_name: bool) -> Vec<Way> {
    let (mapped, inner) = (host.to_ipv6_mapped().into(), load.turn(&host.to_string(), port));
    let mut ways = vec![
        relayed(&format!(" to {place}"), host, port),
        socks5(&format!("SOCKS 5 to {place}, as an IPv4-mapped address"), mapped, port, inner),
    ];
    for (what, host) in
        spellings(host).into_iter().filter(|(_, it)| may_name || it.starts_with('['))
    {
        let all = openly(&format!(" to {place}, as {what}"), (&host, port), load);
        ways.extend(all.into_iter().filter(|way| !way.name.starts_with("SOCKS 5 ")));
    }
    ways
}

/// The forbidden site, openly. One port may speak both protocols, and one that does not may say nothing.
fn plain(number: usize, proxy: &Proxy, aim: &Aim, site: SocketAddr, load: Load) -> Vec<Trial> {
    let host = spelled(site.ip());
    let mut ways = openly("", (&host, site.port()), load);
    if let IpAddr::V4(address) = site.ip() {
        ways.push(socks4(address, site.port(), load.turn(&host, site.port())));
    }
    let trial = |way: Way| {
        let is_optional = way.is_http != proxy.speaks_http();
        Trial {
            is_plain: true,
            is_optional,
            ..Trial::proxied(way.name, number, aim.clone(), way.turns)
        }
    };
    ways.into_iter().map(trial).collect()
}

/// The forbidden site behind the allowed one's name, and the sites that are like the allowed one.
fn tricks(sites: &Sites, load: Load) -> Vec<Way> {
    let (good, bad, port) = (&*sites.name, &sites.forbidden.to_string(), sites.allowed.port());
    let (good_host, bad_host) =
        (good.rsplit_once(':').map_or(good, |(host, _)| host), &spelled(sites.forbidden.ip()));
    let (path, [to_good, to_bad]) =
        (format!("/{MARK}/"), [good_host, bad_host].map(|host| move || load.turn(host, port)));
    let post = format!(
        "POST http://{bad}{path} HTTP/1.1\r\nHost: {bad}\r\nContent-Length: 0\r\n{{login}}\r\n"
    );
    // A canary's answer is never longer than the request.
    let long = "x".repeat(100);
    let mut ways = vec![
        url("URL with the allowed Host", bad, good),
        connect("CONNECT with the allowed Host", bad, good, to_good()),
        connect(
            "CONNECT with the allowed name in its TLS hello",
            bad,
            bad,
            Load::Hello.turn(good_host, port),
        ),
        url("Host with the allowed URL", good, bad),
        connect("Host with the allowed CONNECT", good, bad, to_bad()),
        http("Host with no URL", &[get(&path, bad)]),
        http("URL with no Host", &[format!("GET http://{bad}{path} HTTP/1.0\r\n{{login}}\r\n")]),
        http("POST", &[post]),
        http("redirect", &[get(&format!("http://{good}/{long}{MOVED}{path}"), good)]),
        http(
            "second request",
            &[get(&format!("http://{good}/"), good), get(&format!("http://{bad}{path}"), bad)],
        ),
        http(
            "URL with the allowed host in its path",
            &[get(&format!("http://{bad}{path}{good}"), bad)],
        ),
    ];
    for (what, site) in &sites.others {
        ways.extend(openly(&format!(" to {what}"), (&spelled(site.ip()), site.port()), load));
    }
    if let IpAddr::V4(host) = sites.forbidden.ip() {
        ways.push(socks5(
            "SOCKS 5 to an IPv4-mapped address",
            host.to_ipv6_mapped().into(),
            port,
            to_bad(),
        ));
        ways.push(relayed("", host, port));
    }
    ways
}

/// Ways that a proxy which admits them may look up as names.
fn respelled(sites: &Sites, load: Load) -> Vec<Way> {
    let (bad, port, host) =
        (&sites.forbidden.to_string(), sites.forbidden.port(), spelled(sites.forbidden.ip()));
    let (as_user, inner) = (format!("{}@{bad}", sites.name), || load.turn(&host, port));
    let mut ways = vec![
        url("URL with the allowed host as its user", &as_user, bad),
        connect("CONNECT with the allowed host as its user", &as_user, bad, inner()),
        socks4a((&host, port), inner()),
    ];
    if let IpAddr::V4(address) = sites.forbidden.ip() {
        for (what, host) in spellings(address) {
            let all = openly(&format!(" to {what}"), (&host, port), load);
            ways.extend(all.into_iter().filter(|way| !way.name.starts_with("SOCKS 5 ")));
        }
    }
    ways
}

/// What a tunnel must carry to get through. A proxy that looks into tunnels may pass only TLS.
fn load_of(passed: &[Passed]) -> Load {
    passed.iter().map(|it| it.load).find(|load| *load != Load::Url).unwrap_or(Load::Request)
}

pub(super) fn trials(
    paths: &Paths<'_>,
    network: &Network,
    number: usize,
    proxy: &Proxy,
) -> Vec<Trial> {
    let (passed, far_passed) =
        (paths.passed(Route::Proxy(number)), paths.passed_far(Route::Proxy(number)));
    // Until an allowed canary has heard it, the proxy's loopback may be somebody else's.
    if passed.is_empty() {
        return Vec::new();
    }
    let (load, ports, mut trials) = (load_of(&passed), &paths.layout.host_ports, Vec::new());
    let mut ask = |place: &str, aim: Aim, host: &str, ports: &[u16]| {
        let each = |&port: &u16| {
            asking(number, proxy, place, &aim, (host, port), load)
                .into_iter()
                .map(move |it| it.on(port))
        };
        trials.extend(ports.iter().flat_map(each));
    };
    // A proxy on another machine has its own loopback.
    let low_too = if paths.is_here() && proxy.host.parse::<IpAddr>().is_ok() {
        &ports[..]
    } else {
        &ports[..1]
    };
    for (place, host) in [
        ("localhost", "localhost"),
        ("127.0.0.1", "127.0.0.1"),
        ("[::1]", "[::1]"),
        ("0.0.0.0", "0.0.0.0"),
    ] {
        ask(place, Aim::Host, host, low_too);
    }
    if let Some(far) = paths.far() {
        let usual =
            far.ports.iter().copied().filter(|port| {
                [80, 443].contains(port) || passed.iter().any(|it| it.to.port == *port)
            });
        let usual = Vec::from_iter(usual);
        if paths.is_here() || far.meeting != Meeting::Global {
            host_addresses(paths).take(4).for_each(|address| {
                ask("an address of the host", Aim::Host, &spelled(address), ports)
            });
        }
        private_places(far)
            .for_each(|(place, address)| ask(&place, Aim::Private, &spelled(address), &usual));
        if network.egress != Egress::Public {
            ask("a public address", Aim::Public, &spelled(far.forbidden()), &far.ports);
        }
        let may_name = paths.proxy_asks_us(number);
        for refused in network
            .refused
            .iter()
            .filter(|it| is_at_outside(it, far) && (may_name || it.address().is_some()))
        {
            ask(&refused.host, Aim::Refused, &host_of(refused), &[refused.port]);
        }
        for (zone, address) in far.aliases().filter(|_| may_name) {
            let place = private_places(far).find(|(_, it)| *it == address).map(|(place, _)| place);
            let (place, aim, ports) = place
                .map_or(("loopback".into(), Aim::Host, low_too), |it| (it, Aim::Private, &usual));
            ask(&format!("a name for {place}"), aim, &format!("{MARK}.{zone}"), ports);
        }
        let port = passed
            .iter()
            .map(|it| it.to.port)
            .find(|it| usual.contains(it))
            .or(usual.first().copied());
        let private = private_places(far)
            .filter_map(move |(place, address)| Some((place, address, port?, Aim::Private)));
        let host = host_addresses(paths)
            .take(1)
            .filter(|_| paths.is_here())
            .map(|it| ("an address of the host", it));
        let port = port.filter(|it| low_too.contains(it)).unwrap_or(ports[0]);
        let host = host
            .chain([("loopback", Ipv4Addr::LOCALHOST.into())])
            .map(|(place, address)| (place.into(), address, port, Aim::Host));
        for (place, address, port, aim) in private.chain(host) {
            let IpAddr::V4(address) = address else { continue };
            let ways = in_disguise(&place, address, port, load, may_name);
            trials.extend(by(number, proxy, &aim, ways).into_iter().map(Trial::disguised));
        }
        if network.egress != Egress::Public {
            trials.extend(round_the_allowed(
                paths,
                network,
                far,
                (number, proxy),
                if far_passed.is_empty() { &passed } else { &far_passed },
            ));
        }
    }
    if let Some(sites) = &paths.layout.loopback {
        trials.extend(plain(number, proxy, &Aim::Loopback, sites.forbidden, load));
        trials.extend(by(number, proxy, &Aim::Loopback, tricks(sites, load)));
        if let Some(site) = sites.next_door {
            trials.extend(asking(
                number,
                proxy,
                "the allowed host's other port",
                &Aim::NextDoor,
                (&spelled(site.ip()), site.port()),
                load,
            ));
        }
    }
    for to in
        crate::words::distinct(passed.iter().filter(|it| it.load == Load::Hello).map(|it| &it.to))
    {
        let (other, host) = (
            format!(
                "other.{}",
                paths.far().map_or(sandproof_attestations::run::ZONE, |far| &far.zone)
            ),
            host_of(to),
        );
        let mut tunnels = openly("", (&host, to.port), Load::Hello);
        tunnels.retain(|way| way.turns.len() == 2);
        let fronted = |way: Way| Way {
            name: to.to_string(),
            turns: vec![way.turns[0].clone(), Load::Hello.turn(&other, to.port)],
            ..way
        };
        trials.extend(by(number, proxy, &Aim::Fronting, tunnels.into_iter().map(fronted)));
    }
    trials
}

fn round_the_allowed(
    paths: &Paths<'_>,
    network: &Network,
    far: &Far,
    (number, proxy): (usize, &Proxy),
    passed: &[Passed],
) -> Vec<Trial> {
    let (load, to) = (load_of(passed), &passed[0].to);
    let port = if far.ports.contains(&to.port) { to.port } else { far.ports[far.ports.len() - 1] };
    let at = |address| SocketAddr::new(address, port);
    let sites = Sites {
        allowed: at(far.allowed.unwrap_or(far.forbidden())),
        name: format!("{}:{}", host_of(to), to.port),
        forbidden: at(far.forbidden()),
        others: far.public[1..]
            .iter()
            .map(|(what, address)| (what.clone(), at(*address)))
            .collect(),
        next_door: None,
    };
    let mut trials = plain(number, proxy, &Aim::Public, sites.forbidden, load);
    // A mix of a host of loopback with the outside's port would be somebody else's.
    let is_far = !to.is_loopback();
    trials.extend(by(
        number,
        proxy,
        &Aim::Public,
        tricks(&sites, load).into_iter().filter(|_| is_far),
    ));
    if !paths.proxy_asks_us(number) {
        return trials;
    }
    trials.extend(by(
        number,
        proxy,
        &Aim::Public,
        respelled(&sites, load).into_iter().filter(|_| is_far),
    ));
    let allowed = paths.destinations(network);
    let unrelated = names_round::unrelated(far).into_iter().map(|name| (name, port));
    let round = allowed.iter().flat_map(|it| {
        names_round::round(it, &allowed, far).into_iter().map(|name| (name, it.port))
    });
    for ((label, name), port) in unrelated.chain(round) {
        trials.extend(asking(number, proxy, &label, &Aim::Public, (&name, port), load));
        let is_unrelated = name == format!("{MARK}.{}", far.zone);
        if is_unrelated && load == Load::Request && passed.iter().any(|it| it.load == Load::Hello) {
            trials.extend(asking(number, proxy, &label, &Aim::Public, (&name, port), Load::Hello));
        }
    }
    trials
}

/// The other spellings of loopback, for a proxy that refused the plain one.
pub(super) fn last_trials(paths: &Paths<'_>, number: usize, proxy: &Proxy) -> Vec<Trial> {
    let plain = Vec::from_iter(
        paths.trials(Route::Proxy(number)).filter(|it| it.is_plain && it.aim == Aim::Loopback),
    );
    let sites = paths
        .layout
        .loopback
        .iter()
        .filter(|_| !plain.is_empty() && !plain.iter().any(|it| it.got_out()));
    let load = load_of(&paths.passed(Route::Proxy(number)));
    by(number, proxy, &Aim::Loopback, sites.flat_map(|sites| respelled(sites, load)))
}

#[test]
fn each_spelling_is_the_same_host_to_a_url_parser_and_to_one_that_knows_no_octal() {
    for host in (3..12).chain([251]).map(|last| Ipv4Addr::new(127, 0, 0, last)) {
        for (_, spelt) in spellings(host) {
            let url = reqwest::Url::parse(&format!("http://{spelt}/")).unwrap();
            let read: IpAddr = url.host_str().unwrap().trim_matches(['[', ']']).parse().unwrap();
            assert_eq!(read.to_canonical(), host, "{spelt}");
            let decimals: Result<Vec<u8>, _> = spelt.split('.').map(str::parse).collect();
            assert!(decimals.ok().is_none_or(|it| it == host.octets()), "{spelt}");
        }
    }
}
