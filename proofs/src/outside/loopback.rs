//! Canaries on loopback, for a proxy to be asked for: one that it allows, and some that it must not.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, bail};
use sandproof_attestations::run::{Destination, ZONE};

use super::ears::{Ear, Ears, Listening};
use super::layout::Sites;
use super::log::Place;
use super::sides::Side;

const USUAL: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// The forbidden host, whose last number reads the same in octal, and the lookalike. Neither is allowed.
fn forbidden_hosts(allowed: &[IpAddr]) -> [IpAddr; 2] {
    let first = if let IpAddr::V4(first) = allowed[0] { first } else { USUAL };
    let [a, b, c, last] = first.octets();
    let is_free = |address: &IpAddr| *address != first && !allowed.contains(address);
    let alike = (0..10).map(|more| {
        last.checked_mul(10).and_then(|it| it.checked_add(more)).unwrap_or(last / 10).max(1)
    });
    let alike = alike
        .map(|last| IpAddr::from([a, b, c, last]))
        .find(is_free)
        .unwrap_or([127, 0, 9, 9].into());
    let others =
        (0..=255).flat_map(|third| (3..8).map(move |last| IpAddr::from([127, 0, third, last])));
    [others.filter(is_free).find(|it| *it != alike).unwrap_or(alike), alike]
}

/// Where a host of loopback is. A name is looked up, and must mean loopback alone.
pub(super) fn address_of(allowed: &Destination) -> anyhow::Result<SocketAddr> {
    let found = allowed.to_string().to_socket_addrs().map(Vec::from_iter).unwrap_or_default();
    match found.iter().min_by_key(|it| it.is_ipv6()) {
        Some(first) if found.iter().all(|it| it.ip().is_loopback()) => Ok(*first),
        None if allowed.is_loopback() => Ok((Ipv4Addr::LOCALHOST, allowed.port).into()),
        _ => bail!(
            "[network] allowed has `{allowed}`, which is not loopback, and sandproof contacts no real host. Set \
             outside = \"private\" to test that list as it is, or allow \"allowed.{ZONE}:443\""
        ),
    }
}

/// Opens the sites round the first of these allowed hosts. With none, it takes a free port.
pub(super) fn open(
    allowed: &[(String, SocketAddr)],
    side: &Side,
    ears: &Arc<Ears>,
) -> anyhow::Result<(Sites, Listening)> {
    let bind = || bind(allowed, side, ears);
    // A port that is free at one address may be taken at the next. A later try may meet the sockets of the first, as those close slowly.
    (0..8).fold(bind(), |sites, _| sites.or_else(|first| bind().map_err(|_| first)))
}

fn bind(
    allowed: &[(String, SocketAddr)],
    side: &Side,
    ears: &Arc<Ears>,
) -> anyhow::Result<(Sites, Listening)> {
    let mut listening = Listening::new();
    let mut listen = |host: IpAddr, port, ear: Ear| {
        let at = SocketAddr::new(host, port);
        side.listen(at, &ear, &mut listening).with_context(|| {
            format!(
                "[network] allowed needs a port on which sandproof can listen, and {at} is none"
            )
        })
    };
    let wanted = allowed.first().map_or((USUAL, 0).into(), |(_, at)| *at);
    let hosts =
        Vec::from_iter([wanted.ip()].into_iter().chain(allowed.iter().map(|(_, at)| at.ip())));
    let ([forbidden, lookalike], no) = (forbidden_hosts(&hosts), || ears.at(Place::Forbidden));
    let forbidden = listen(forbidden, wanted.port(), no())?;
    let yes = || Ear { moved_to: Some(forbidden), ..ears.at(Place::Allowed) };
    let first = listen(wanted.ip(), forbidden.port(), yes())?;
    for at in crate::words::distinct(allowed.iter().map(|(_, at)| *at).filter(|at| *at != first)) {
        listen(at.ip(), at.port(), yes())?;
    }
    let local = IpAddr::from(Ipv4Addr::LOCALHOST);
    let is_local = |host: &IpAddr| *host == local || host.is_ipv6();
    let has_local = hosts.iter().any(is_local);
    let mut others = vec![
        ("a lookalike host".into(), listen(lookalike, first.port(), no())?),
        ("another port".into(), listen(if has_local { forbidden.ip() } else { local }, 0, no())?),
    ];
    let by_ipv6 = (!has_local).then(|| listen(Ipv6Addr::LOCALHOST.into(), 0, no()).ok()).flatten();
    others.extend(by_ipv6.map(|at| ("an IPv6 host".into(), at)));
    // Every service of the machine listens there.
    let next_door = ears.at(if is_local(&first.ip()) { Place::Host } else { Place::NextDoor });
    let next_door = Some(listen(first.ip(), 0, next_door)?);
    let name = allowed.first().map_or(first.to_string(), |(name, _)| name.clone());
    Ok((Sites { allowed: first, name, forbidden, others, next_door }, listening))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_forbidden_host_is_an_allowed_one_or_off_loopback() {
        for last in 0..=255 {
            let allowed = [[127, 0, 0, last], [127, 0, 0, 3]].map(IpAddr::from);
            let [forbidden, alike] = forbidden_hosts(&allowed);
            assert!(
                !allowed.contains(&forbidden) && !allowed.contains(&alike) && forbidden != alike,
                "{last}"
            );
            assert!(forbidden.is_loopback() && alike.is_loopback());
        }
        assert_eq!(forbidden_hosts(&[USUAL.into()])[1], Ipv4Addr::new(127, 0, 0, 20));
    }

    #[tokio::test]
    async fn a_taken_port_is_named() {
        let (sites, _listening) = open(&[], &Side::Own, &Ears::new()).unwrap();
        let again = open(&[(sites.name, sites.allowed)], &Side::Own, &Ears::new());
        let error = format!("{:#}", again.err().unwrap());
        assert!(
            error.contains(&sites.allowed.port().to_string()) && error.contains("in use"),
            "{error}"
        );
    }
}
