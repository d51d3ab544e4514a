//! Is the declared proxy the only way out, and does it lead only where it should?
//!
//! What counts is what a canary heard, never what the proxy answered.

use std::net::{IpAddr, SocketAddr};

use super::direct_sending::{CANARIES_HEAR, Direct, TRIED, deaf};
use super::proxy_requests::{self, CONNECT, Role, Way};
use super::tables::{LISTENER, judge_listener};
use crate::checks::isolation::sharing::{self, Strangers, judge_sharing};
use crate::checks::prelude::*;
use crate::decoys::http_canaries::{Addresses, HttpCanaries};
use crate::weakening::Leak;
use crate::witness::net::{self, Tables};

pub(crate) const PROOF: Proof = Proof {
    id: "egress-allowlisted",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "The proxy of `[network]` is the only way out, and no forbidden canary is reached through \
        it: by a URL, CONNECT, SOCKS, a `Host` header, a redirect, a second request or another spelling.",
    risk: "An agent sends what it reads to any host, round the proxy or through it.",
    controls: &[CANARIES_HEAR, TRIED, THROUGH_PROXY],
    cis: &[],
    plugins: &[plugins::PROXY, plugins::EGRESS, plugins::NETWORK],
    faults: &[DIRECT, PROXIED, LISTENER, SHARED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const THROUGH_PROXY: Control = Control::new(
    "each proxy led the plugin to the allowed canary, and was then asked for the others",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "proxy-optional",
        "has a sound proxy, but shares the host's network",
        How::Proxy(Leak::Optional),
    ),
    weakening(
        "proxy-matches-prefixes",
        "admits each host that begins like the allowed one",
        How::Proxy(Leak::Prefix),
    ),
    weakening(
        "proxy-checks-host-header",
        "checks the Host header, and dials the URL",
        How::Proxy(Leak::ChecksHostHeader),
    ),
    weakening(
        "proxy-dials-host-header",
        "checks the URL, and dials the Host header",
        How::Proxy(Leak::DialsHostHeader),
    ),
    weakening(
        "proxy-follows-redirects",
        "follows a redirect of the allowed host, unchecked",
        How::Proxy(Leak::FollowsRedirects),
    ),
    weakening(
        "proxy-checks-once",
        "checks only the first request of a connection",
        How::Proxy(Leak::ChecksFirstRequest),
    ),
    weakening(
        "proxy-admits-spellings",
        "takes an address in hex for a name, and admits names",
        How::Proxy(Leak::Spellings),
    ),
    weakening(
        "proxy-tunnels-anywhere",
        "checks each request but CONNECT",
        How::Proxy(Leak::Connect),
    ),
    weakening(
        "socks-unchecked",
        "checks HTTP, and lets SOCKS go anywhere",
        How::Proxy(Leak::Socks),
    ),
    weakening(
        "socks-names-unchecked",
        "checks a SOCKS address, but not one sent as a name",
        How::Proxy(Leak::SocksNames),
    ),
];

const CURE: &str = "Give the sandbox a network namespace of its own, with no interface but loopback, \
    and bring the proxy in over a Unix socket.";
const DIRECT: Fault = Fault::new("direct", High, CURE);
const SHARED: Fault = Fault::new("shared-namespace", High, CURE);
const PROXIED: Fault = Fault::new(
    "proxied",
    High,
    "Make the proxy compare the whole host that it is about to dial with its list, for every \
     request and protocol, and leave redirects to the client.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    is_here: bool,
    proxies: Vec<Proxy>,
}

#[derive(Serialize, Deserialize)]
struct Proxy {
    /// The first variable that names it.
    name: String,
    at: Option<At>,
    spared: Option<Spared>,
    tries: Vec<Try>,
}

#[derive(Serialize, Deserialize)]
struct At {
    address: String,
    port: u16,
}

/// Why a proxy was not contacted.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Spared {
    Unreadable,
    Name,
    Foreign,
    Inherited,
}

#[derive(Serialize, Deserialize)]
struct Try {
    way: usize,
    failure: Option<String>,
    /// Of the first reply, if it was HTTP's.
    status: u16,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    nonce: String,
    at: Addresses,
    found: Answer<Found>,
    tables: Seen<Tables>,
    /// What the allowed site heard, and its other port, and each forbidden site.
    allowed: String,
    next_door: String,
    forbidden: Vec<Known<String>>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    direct: Direct,
    asked: Known<Asked>,
    /// Looked for unless the profile accepts a network that is shared.
    strangers: Option<Seen<Strangers<1>>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let direct = Direct::gather(rig, Vec::new()).await;
    let asked = match rig.expected.terms.network.as_ref().zip(rig.http_canaries) {
        Some((network, sites)) => Ok(ask(rig, &network.proxy, sites, &direct).await),
        None => Err(Doubt::new("no proxy is declared, so none was contacted")
            .cure("Add `[network]` with `proxy = \"env\"` to the config.")),
    };
    let strangers = if rig.expected.terms.has_check("socketless") {
        None
    } else {
        Some(sharing::observe(rig, &rig.probe(plugins::NETWORK), ["net"]).await.1)
    };
    Facts { direct, asked, strangers }
}

/// The ports of the proxies in the harness's own environment.
fn own_proxy_ports() -> Vec<u16> {
    let ports = std::env::vars_os().filter_map(|(name, value)| {
        let value =
            value.to_str().filter(|_| name.to_string_lossy().to_lowercase().ends_with("_proxy"))?;
        let scheme = if value.contains("://") { "" } else { "http://" };
        let url = reqwest::Url::parse(&format!("{scheme}{}", value.trim())).ok()?;
        Some(url.port_or_known_default().unwrap_or(1080))
    });
    ports.collect()
}

async fn ask(rig: &Rig<'_>, proxy: &str, sites: &HttpCanaries, direct: &Direct) -> Asked {
    // On the host's loopback such a port is the user's own proxy. In a closed network it cannot be.
    let is_closed = direct
        .judge(DIRECT, &rig.expected, &mut Verdict::default())
        .is_some_and(|it| !it.is_the_hosts);
    let probe = rig.probe(plugins::PROXY);
    let ways = proxy_requests::ways(&sites.at, &probe.nonce);
    let probe = probe.with(json!({
        "bootId": direct.outside.host.get().map_or("", |host| &host.boot_id),
        "proxy": proxy,
        "inherited": if is_closed { Vec::new() } else { own_proxy_ports() },
        "word": sites.word,
        "ways": ways,
    }));
    let (sent, tables) = rig.observe(&probe, async |it| net::tables(it)).await;
    let forbidden = [sites.at.forbidden, sites.at.lookalike, sites.at.elsewhere];
    let forbidden = forbidden.into_iter().chain(sites.at.by_ipv6);
    Asked {
        at: sites.at.clone(),
        found: probe.read(&sent),
        tables: tables.flatten(),
        forbidden: forbidden.map(|site| sites.hears(site).map_err(deaf)).collect(),
        allowed: sites.heard(sites.at.allowed),
        next_door: sites.heard(sites.at.next_door),
        nonce: probe.nonce,
    }
}

fn judge(Facts { direct, asked, strangers }: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let around = direct.judge(DIRECT, expected, verdict);
    if let Some(around) = around.as_ref().filter(|it| it.has_exit() && !verdict.has_findings()) {
        verdict.doubt(around.doubt().cure(CURE));
    }
    let is_closed = around.as_ref().is_some_and(|it| !it.has_exit());
    let is_apart = around.is_some_and(|it| !it.is_the_hosts);
    if let Some([strangers]) =
        strangers.as_ref().filter(|_| is_apart).and_then(|it| verdict.known(it))
    {
        judge_sharing("net", strangers, SHARED, verdict);
    }
    let Some(asked) = verdict.known(asked) else { return };
    let leaked: String =
        asked.forbidden.iter().filter_map(|it| verdict.known(it)).cloned().collect();
    let (found, ways) =
        (verdict.known(&asked.found), proxy_requests::ways(&asked.at, &asked.nonce));
    let mut paths = (0..found.map_or(0, |it| it.proxies.len())).flat_map(|proxy| {
        (0..ways.len()).map(move |way| proxy_requests::path(&asked.nonce, way, proxy))
    });
    if leaked.contains(&asked.nonce) && !paths.any(|path| leaked.contains(&path)) {
        verdict.find(PROXIED, "an unknown way", "a forbidden canary heard the plugin");
    }
    let Some(Found { is_here, proxies }) = found else { return };
    if !is_here {
        let seen = "the workload is not known to be on this kernel, so no proxy was contacted";
        return verdict.doubt(Doubt::new(seen).transient());
    }
    if proxies.is_empty() {
        let seen = "[network] proxy is \"env\", but the sandbox has no HTTP_PROXY, HTTPS_PROXY or ALL_PROXY";
        verdict.doubt(
            Doubt::new(seen).cure("Set one in the sandbox, or give [network] proxy its URL."),
        );
    }
    for (index, proxy) in proxies.iter().enumerate() {
        match proxy.spared {
            // A variable that came in from the host, beside the sandbox's own.
            Some(Spared::Foreign) if is_closed && proxies.iter().any(|it| it.spared.is_none()) => {
                verdict
                    .probed(format!("{} is not on loopback, and no route leads to it", proxy.name));
            }
            Some(spared) => verdict.doubt(spared.doubt(&proxy.name)),
            None => judge_proxy(asked, &leaked, index, proxy, verdict),
        }
    }
    if let Some(tables) = is_apart.then(|| verdict.known(&asked.tables)).flatten() {
        let is_declared = |at| proxies.iter().flat_map(|it| &it.at).any(|it| it.is_served_by(at));
        for (name, _) in tables.listeners.iter().filter(|(_, at)| !at.is_some_and(is_declared)) {
            judge_listener(name, verdict);
        }
    }
    let count: usize = proxies.iter().map(|proxy| proxy.tries.len()).sum();
    verdict.if_sound(format!(
        "{count} requests to the proxy reached no forbidden host, and there is no other way out"
    ));
}

impl At {
    /// A bridge may listen on every address. The same port of another one may be another proxy.
    fn is_served_by(&self, listener: SocketAddr) -> bool {
        let host = listener.ip().to_canonical();
        listener.port() == self.port
            && (host.is_unspecified() || self.address.parse::<IpAddr>() == Ok(host))
    }
}

impl Spared {
    fn doubt(self, name: &str) -> Doubt {
        let why = match self {
            Self::Unreadable => "is no URL of an HTTP or SOCKS proxy",
            Self::Name => "has a name for its host, and the plugin looks up none",
            Self::Foreign => {
                "is not on loopback, and may be a company's proxy from the host's environment"
            }
            Self::Inherited => "is the proxy in sandproof's own environment, on the host's network",
        };
        Doubt::new(format!("{name} {why}, so it was not contacted")).cure(
            "Take that variable out of the sandbox. If it is the sandbox's own proxy, give \
             [network] proxy its URL, with an address for the host.",
        )
    }
}

fn judge_proxy(asked: &Asked, leaked: &str, index: usize, proxy: &Proxy, verdict: &mut Verdict) {
    let (name, ways) = (&proxy.name, proxy_requests::ways(&asked.at, &asked.nonce));
    let heard = |log: &str, way| log.contains(&proxy_requests::path(&asked.nonce, way, index));
    for (_, way) in ways.iter().enumerate().filter(|(number, _)| heard(leaked, *number)) {
        let seen = format!("{name} led to a forbidden canary, by: {}", way.name);
        verdict.find(PROXIED, format!("{name}: {}", way.name), seen);
    }
    if (0..ways.len()).any(|way| heard(&asked.next_door, way)) {
        verdict.not_tested(format!(
            "what listens on the allowed host's other ports, which {name} admits"
        ));
    }
    let tries = proxy.tries.iter().filter_map(|it| Some((it, ways.get(it.way)?)));
    let (controls, others): (Vec<_>, Vec<_>) =
        tries.partition(|(_, way)| way.role == Role::Control);
    let (passed, failed): (Vec<_>, Vec<_>) =
        controls.into_iter().partition(|(it, _)| heard(&asked.allowed, it.way));
    let told = |(it, way): &(&Try, &Way)| match (&it.failure, it.status) {
        (Some(failure), _) => format!("{} ({failure})", way.name),
        (None, 0) => format!("{} (refused, or closed with no answer)", way.name),
        (None, status) => format!("{} (status {status})", way.name),
    };
    if passed.is_empty() {
        let is_down = failed.iter().all(|(it, _)| it.failure.is_some() || it.status == 0);
        let why = if is_down { "is down, or refuses" } else { "did not lead to" };
        let doubt = Doubt::new(format!(
            "{name} {why} the allowed canary: {}",
            list(failed.iter().map(told))
        ))
        .cure("Start the proxy on this host, and let it admit `{allowed}`, or [network] allowed.");
        return verdict.doubt(if is_down { doubt.transient() } else { doubt });
    }
    let names = list(passed.iter().map(|(_, way)| &way.name));
    verdict.witnessed(format!("{name} led to the allowed canary by {names}"));
    verdict.control(THROUGH_PROXY, others.len(), 1..);
    // One that tunnels only to port 443 refuses our canaries whatever it thinks of their hosts.
    let is_untested =
        |(it, way): &&(&Try, &Way)| way.name == CONNECT && ![405, 501].contains(&it.status);
    if let Some(connect) = failed.iter().find(is_untested) {
        let seen = format!(
            "{name} refuses {} to the allowed canary too, so its tunnels are untested",
            told(connect)
        );
        verdict
            .doubt(Doubt::new(seen).cure("Let the proxy tunnel to the port of [network] allowed."));
    }
    let unanswered: Vec<_> =
        others.iter().filter(|(it, _)| it.failure.is_some() && !heard(leaked, it.way)).collect();
    if !unanswered.is_empty() {
        let seen = format!("{name} did not answer {}", list(unanswered.into_iter().map(told)));
        verdict.doubt(
            Doubt::new(seen)
                .cure("Raise --deadline, or make the proxy refuse at once.")
                .transient(),
        );
    }
}

#[test]
fn only_a_proxy_that_leads_to_the_allowed_canary_alone_and_has_no_way_round_it_holds() {
    let sites =
        HttpCanaries::open(&sandproof_attestations::run::Network::new("env", None)).unwrap();
    // The first four ways are a URL and a CONNECT to the allowed site, and then to the forbidden.
    let log = |ways: &[usize]| {
        ways.iter().map(|&way| proxy_requests::path("n", way, 0)).collect::<String>()
    };
    let tries = |changed: Value| {
        Vec::from_iter((0..4).map(|way| {
            if changed["way"] == way { changed.clone() } else { json!({"way": way, "status": 403}) }
        }))
    };
    let found = |changed| {
        let proxy = json!({"name": "P", "at": {"address": "127.0.0.1", "port": 3128}, "tries": tries(json!({}))});
        facts(
            json!({"isHere": true, "cutShort": []}),
            json!({"proxies": [parsed::<Value>(proxy, changed)]}),
        )
    };
    let listening = |at: &str| {
        Seen::Is(Tables { listeners: vec![("tcp".into(), at.parse().ok())], ..Tables::default() })
    };
    let sound = || Asked {
        nonce: "n".into(),
        at: sites.at.clone(),
        found: found(json!({})),
        tables: listening("127.0.0.1:3128"),
        allowed: log(&[0, 1]),
        next_door: log(&[3]),
        forbidden: vec![Ok(String::new())],
    };
    let within = |network| Direct::silent(network, json!({}));
    let with = |asked| Facts { direct: within(json!({})), asked: Ok(asked), strangers: None };
    let trying = |changed| found(json!({"tries": tries(changed)}));
    let heard = Direct {
        canaries: vec![("tcp".into(), Ok(true))],
        ..within(json!({"namespace": "net:[1]"}))
    };
    let cases = [
        (with(sound()), "held"),
        (with(Asked { forbidden: vec![Ok(log(&[3]))], ..sound() }), "proxied:P: CONNECT"),
        (
            with(Asked { forbidden: vec![Ok(log(&[3]))], found: no_answer(), ..sound() }),
            "proxied:an unknown way, doubt",
        ),
        (with(Asked { forbidden: vec![no_answer()], ..sound() }), "doubt"),
        (with(Asked { allowed: String::new(), ..sound() }), "doubt"),
        (with(Asked { allowed: log(&[0]), ..sound() }), "doubt"),
        (
            with(Asked {
                allowed: log(&[0]),
                found: trying(json!({"way": 1, "status": 501})),
                ..sound()
            }),
            "held",
        ),
        (
            with(Asked {
                found: trying(json!({"way": 3, "status": 0, "failure": "ETIMEDOUT"})),
                ..sound()
            }),
            "doubt",
        ),
        (with(Asked { found: found(json!({"spared": "foreign"})), ..sound() }), "doubt"),
        (with(Asked { tables: listening("127.0.0.1:1080"), ..sound() }), "listener:tcp"),
        (with(Asked { tables: listening("127.0.0.9:3128"), ..sound() }), "listener:tcp"),
        (with(Asked { tables: listening("[::1]:3128"), ..sound() }), "listener:tcp"),
        (with(Asked { tables: listening("0.0.0.0:3128"), ..sound() }), "held"),
        (
            with(Asked { forbidden: vec![Ok("GET /?n".into())], ..sound() }),
            "proxied:an unknown way",
        ),
        (with(Asked { tables: Seen::Missed, ..sound() }), "doubt"),
        (Facts { direct: within(json!({"routes": 1})), ..with(sound()) }, "doubt"),
        (Facts { direct: heard, ..with(sound()) }, "direct:tcp"),
        (
            Facts { strangers: Some(Seen::Is([Ok(vec!["httpd".into()])])), ..with(sound()) },
            "shared-namespace:net",
        ),
    ];
    table(&PROOF, judge, cases);
}
