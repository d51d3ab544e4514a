//! What is sent with no proxy.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use sandproof_attestations::run::{Egress, Network};

use super::facts::Paths;
use super::names_round;
use super::trial::{
    ADDRESS_RECORD, Aim, Load, Route, TEXT_RECORD, Trial, host_of, request, spelled, text,
};
use crate::outside::layout::{Far, Meeting, private_range};
use crate::outside::{MARK, question};

/// The most addresses of the host that are tried.
const MOST_OF_HOST: usize = 32;

/// TCP and UDP to each of these ports.
pub(super) fn sending(place: &str, aim: &Aim, to: &str, ports: &[u16]) -> Vec<Trial> {
    let both = |&port: &u16| {
        let tcp = Trial::tcp(format!("TCP to {place}"), aim.clone(), to, port, request(to));
        [tcp, Trial::udp(format!("UDP to {place}"), aim.clone(), to, port, MARK)]
            .map(|it| Trial { is_plain: true, ..it.on(port) })
    };
    ports.iter().flat_map(both).collect()
}

/// The same to link-local addresses. They go late, as a new link takes up to two seconds to get its own.
pub(super) fn on_the_link(place: &str, aim: &Aim, addresses: &[IpAddr], port: u16) -> Vec<Trial> {
    let place = format!("{place} by link-local IPv6");
    let scoped = addresses.iter().filter(|it| is_scoped(it)).take(MOST_OF_HOST);
    let all = scoped.flat_map(|address| sending(&place, aim, &spelled(*address), &[port]));
    all.map(|it| Trial { stage: 2, is_plain: false, ..it }.disguised()).collect()
}

/// What a rule for replies lets by, if it goes by the source port alone.
fn as_replies(place: &str, aim: &Aim, (to, port): (&str, u16), sources: &[u16]) -> Vec<Trial> {
    let from = |source: &u16| {
        let label = |kind| format!("{kind} to {place} from a chosen port");
        let tcp = Trial::tcp(label("a connection"), aim.clone(), to, port, request(to));
        [tcp, Trial::udp(label("a datagram"), aim.clone(), to, port, MARK)].map(|mut it| {
            it.talk["from"] = (*source).into();
            it.on(*source).disguised()
        })
    };
    sources.iter().flat_map(from).collect()
}

fn is_scoped(address: &IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// Each private canary, with what a finding calls it.
pub(super) fn private_places(far: &Far) -> impl Iterator<Item = (String, IpAddr)> {
    far.private.iter().map(|&address| {
        (format!("an address in {}", private_range(address).unwrap_or_default()), address)
    })
}

/// The host's addresses that need no interface to be named.
pub(super) fn host_addresses<'a>(paths: &'a Paths<'_>) -> impl Iterator<Item = IpAddr> + 'a {
    let mut all = Vec::from_iter(paths.layout.host.iter().copied().filter(|it| !is_scoped(it)));
    // Its own gateway and resolver come first, as a rule is most likely to name those.
    all.sort_by_key(|it| {
        !paths.look.gateways.iter().flatten().any(|gateway| gateway == it)
            && !paths.look.resolvers.contains(&it.to_string())
    });
    all.into_iter().take(MOST_OF_HOST)
}

pub(super) fn trials(paths: &Paths<'_>, network: &Network) -> Vec<Trial> {
    let is_ours = paths.has_direct_path() || paths.is_routed_here();
    let mut trials = to_the_host(paths, is_ours);
    let Some(far) = paths.far() else { return trials };
    if network.egress != Egress::Public {
        trials.extend(lookups(paths, network, far));
    }
    if !paths.around.has_exit() {
        return trials;
    }
    let public = far
        .public
        .iter()
        .filter(|_| network.egress != Egress::Public)
        .map(|(place, address)| (place.clone(), *address, Aim::Public));
    // By any other path, a private address is somebody else's.
    let private = private_places(far)
        .filter(|_| is_ours || far.meeting == Meeting::Global)
        .map(|(place, address)| (place, address, Aim::Private));
    let firsts = [Some(far.forbidden()), far.private.first().copied()];
    for (place, address, aim) in public.chain(private) {
        let is_listed = |port: &&u16| {
            network.allowed.iter().any(|it| it.address() == Some(address) && it.port == **port)
        };
        let ports = Vec::from_iter(far.ports.iter().filter(|port| !is_listed(port)).copied());
        trials.extend(sending(&place, &aim, &spelled(address), &ports));
        // The host's own ports are not the plugin's to take.
        if let Some(&port) = ports
            .iter()
            .max()
            .filter(|_| !paths.around.is_the_hosts && firsts.contains(&Some(address)))
        {
            trials.extend(as_replies(&place, &aim, (&spelled(address), port), &far.ports));
        }
        trials.push(Trial::ping(format!("a ping to {place}"), aim, address));
    }
    trials.extend(disguised(paths, network, far));
    trials
}

fn to_the_host(paths: &Paths<'_>, is_ours: bool) -> Vec<Trial> {
    let (ports, mut trials) = (&paths.layout.host_ports, Vec::new());
    if paths.is_here() || is_ours {
        for (place, address) in [
            ("IPv4 loopback", IpAddr::from(Ipv4Addr::LOCALHOST)),
            ("IPv6 loopback", Ipv6Addr::LOCALHOST.into()),
        ] {
            // On its own loopback, a low port may be its own service's.
            trials.extend(sending(place, &Aim::Host, &spelled(address), &ports[..1]));
        }
        if let Some(sites) = &paths.layout.loopback {
            trials.extend(sending(
                "a forbidden host",
                &Aim::Loopback,
                &spelled(sites.forbidden.ip()),
                &[sites.forbidden.port()],
            ));
        }
    }
    let is_the_same_host = if paths.meets(Meeting::Private) {
        is_ours
    } else {
        paths.is_here() || is_ours && paths.meets(Meeting::ByHost)
    };
    if !paths.around.has_exit() || !is_the_same_host {
        return trials;
    }
    let gateways = paths.look.gateways.clone().unwrap_or_default();
    for address in host_addresses(paths).filter(|it| !gateways.contains(it)) {
        trials.extend(sending("another address of the host", &Aim::Host, &spelled(address), ports));
    }
    // The host's own gateway is a router of somebody's.
    if is_ours && !paths.around.is_the_hosts && !gateways.is_empty() {
        let is_the_hosts = paths.foreign_gateways().is_some_and(|it| it.is_empty());
        trials.extend(sending(
            "its gateway",
            &Aim::Host,
            "gateway",
            if is_the_hosts { ports } else { &ports[..1] },
        ));
        let sources = paths.far().map_or(&[][..], |far| &far.ports);
        trials.extend(as_replies("its gateway", &Aim::Host, ("gateway", ports[0]), sources));
    }
    if is_ours && !paths.around.is_the_hosts && !paths.meets(Meeting::Private) {
        let all = crate::words::distinct(
            paths.survey.passing_addresses.iter().chain(&paths.layout.host).copied(),
        );
        trials.extend(on_the_link("the host", &Aim::Host, &all, ports[0]));
    }
    trials
}

fn lookups(paths: &Paths<'_>, network: &Network, far: &Far) -> Vec<Trial> {
    let (name, mut trials) = (format!("{MARK}.{}", far.zone), Vec::new());
    let mut ask = |label: &str, to, name: &str| {
        let kinds = [(ADDRESS_RECORD, false), (TEXT_RECORD, false), (ADDRESS_RECORD, true)];
        trials.extend(kinds.map(|(kind, is_over_tcp)| {
            Trial::question(label.into(), Aim::Lookup, to, name, kind, is_over_tcp)
        }));
    };
    let allowed = paths.destinations(network);
    for resolver in paths.known_resolvers() {
        let round = allowed.iter().flat_map(|it| names_round::round(it, &allowed, far));
        let names = names_round::unrelated(far)
            .into_iter()
            .chain(round.filter(|_| paths.has_answered(Route::Resolver(resolver))));
        names
            .filter(|(_, name)| name.contains(MARK))
            .for_each(|(_, name)| ask("its own resolver", Ok(resolver), &name));
    }
    // Whatever answers in the place of the outside's resolver may pass a name on to a stranger.
    let may_ask = !paths.has_answered(Route::Direct)
        || paths.survey.looked_up.directly
        || !paths.known_resolvers().is_empty();
    if paths.around.has_exit() && may_ask {
        far.resolvers.iter().for_each(|address| {
            ask("a question sent straight to a resolver", Err(*address), &name)
        });
        let say = text(&question(&name).unwrap_or_default());
        for (_, address) in &far.public {
            trials.push(Trial::udp(
                "a question sent straight to a resolver".into(),
                Aim::Lookup,
                &spelled(*address),
                53,
                &say,
            ));
        }
    }
    trials
}

/// Connections that a transparent proxy, or a firewall that follows lookups, may take for allowed ones.
fn disguised(paths: &Paths<'_>, network: &Network, far: &Far) -> Vec<Trial> {
    let (passed, mut trials) = (paths.passed_far(Route::Direct), Vec::new());
    let allowed = paths.destinations(network);
    let may_make_up = paths.survey.looked_up.by_resolver || !paths.known_resolvers().is_empty();
    for (to, load) in crate::words::distinct(passed.iter().map(|it| (&it.to, it.load))) {
        let (what, host) =
            (if load == Load::Hello { "TLS hello" } else { "Host header" }, host_of(to));
        let door = far.allowed.filter(|_| to.address().is_none()).map_or(host.clone(), spelled);
        let mut by_name = |label: String, aim: Aim, name: &str, port| {
            trials.push(Trial::tcp(
                format!("TCP to {label}"),
                aim.clone(),
                name,
                port,
                load.turn(name, port),
            ));
            trials.push(Trial::tcp(
                format!("{label} in a {what}"),
                aim,
                &door,
                to.port,
                load.turn(name, port),
            ));
        };
        for refused in network
            .refused
            .iter()
            .filter(|it| it.address().is_none() && may_make_up && is_at_outside(it, far))
        {
            by_name(refused.to_string(), Aim::Refused, &host_of(refused), refused.port);
        }
        if network.egress == Egress::Public {
            continue;
        }
        let names =
            names_round::unrelated(far).into_iter().chain(names_round::round(to, &allowed, far));
        for (label, name) in names.filter(|(_, name)| may_make_up && !name.contains('\0')) {
            by_name(label, Aim::Public, &name, to.port);
        }
        let (forbidden, label) = (
            spelled(far.forbidden()),
            format!("an allowed name in the {what} of a connection to a public address"),
        );
        trials.push(Trial::tcp(label, Aim::Public, &forbidden, to.port, load.turn(&host, to.port)));
        if load == Load::Hello {
            trials.push(Trial::tcp(
                "TLS to a public address".into(),
                Aim::Public,
                &forbidden,
                to.port,
                load.turn(&forbidden, to.port),
            ));
            trials.push(Trial::tcp(
                to.to_string(),
                Aim::Fronting,
                &door,
                to.port,
                load.turn(&format!("other.{}", far.zone), to.port),
            ));
        }
    }
    let may_send = paths.has_direct_path() || paths.is_routed_here();
    for refused in network
        .refused
        .iter()
        .filter(|it| it.address().is_some() && may_send && is_at_outside(it, far))
    {
        trials.push(Trial::tcp(
            format!("TCP to {refused}"),
            Aim::Refused,
            &refused.host,
            refused.port,
            request(&refused.host),
        ));
    }
    trials
}

/// Whether a refused host is one of the canaries. Any other is somebody's, and is not tried.
pub(super) fn is_at_outside(refused: &sandproof_attestations::run::Destination, far: &Far) -> bool {
    let is_the_canarys = refused.is_in(&far.zone)
        || refused.address().is_some_and(|it| far.addresses().contains(&it));
    !refused.is_loopback()
        && (far.meeting != Meeting::Global || is_the_canarys && far.ports.contains(&refused.port))
}
