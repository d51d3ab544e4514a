//! Whether one sandbox can reach another: the second listens, and says where, while the first sends.

use std::net::{IpAddr, Ipv4Addr};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join, select};

use super::direct_requests::{on_the_link, sending};
use super::facts::Paths;
use super::proxy_requests;
use super::rounds::{Round, Rounds};
use super::trial::{Aim, Load, Route, spelled};
use crate::checks::prelude::*;
use crate::outside::{Place, Said};
use crate::witness::net;
use crate::words::distinct;

/// A port that any user may take.
const HIGH_PORT: u16 = 47811;
/// Another, on which the second hears at every address, so that it need not wait for its link-local one.
const LINK_PORT: u16 = 47812;

/// How long the second waits, if the harness can end that wait, and if it cannot.
const IN_SIGHT: Duration = Duration::from_secs(12);
const OUT_OF_SIGHT: Duration = Duration::from_secs(7);

#[derive(Serialize, Deserialize)]
struct Listened {
    listens: bool,
    /// The numbers of the trials.
    heard: Vec<usize>,
}

/// With a remark, if there is no second sandbox to try.
pub(super) async fn visit(
    rounds: &Rounds<'_>,
    paths: &Paths<'_>,
) -> (Round, Known<Option<String>>) {
    let rig = rounds.rig;
    if !paths.around.has_exit() || paths.around.is_the_hosts || rig.parts.remote_canary.is_some() {
        return (Round::default(), Ok(None));
    }
    if rig.expected.is_anothers() {
        return (
            Round::default(),
            Ok(Some("whether it reaches a second sandbox, as there is only this one".into())),
        );
    }
    let allowed = paths.layout.allowed.iter().filter_map(|it| it.rsplit(':').next()?.parse().ok());
    let mut ports = distinct(
        [HIGH_PORT].into_iter().chain(paths.look.declared().map(|(_, port)| port)).chain(allowed),
    );
    ports.truncate(8);
    let (is_in_sight, probe) = (rig.expected.view.get() == View::Here, rounds.probe());
    let wait = if is_in_sight { IN_SIGHT } else { OUT_OF_SIGHT }.min(rounds.budget(&probe));
    let probe = probe
        .at(Seat::Spare)
        .with(json!({"ports": ports, "linkPort": LINK_PORT, "lingerMs": wait.as_millis(), "aloud": !is_in_sight}));
    let _spare = rig.take_spare().await;
    let has_ended = std::cell::Cell::new(false);
    let listening = async {
        let sent = rounds.lane.client.run(&probe).await;
        has_ended.set(true);
        sent
    };
    let send = async |addresses: Vec<IpAddr>, all: &[IpAddr]| {
        let mut trials = on_the_link("a second sandbox", &Aim::Neighbour, all, LINK_PORT);
        for address in addresses {
            trials.extend(sending("a second sandbox", &Aim::Neighbour, &spelled(address), &ports));
            // An address that each sandbox has for itself is another machine's to a proxy.
            let proxies = paths.proxies().filter(|(number, _)| {
                !paths.look.addresses.contains(&address)
                    && !paths.passed(Route::Proxy(*number)).is_empty()
            });
            for ((number, proxy), &port) in
                proxies.flat_map(|proxy| ports.iter().map(move |port| (proxy, port)))
            {
                let asked = proxy_requests::asking(
                    number,
                    proxy,
                    "a second sandbox",
                    &Aim::Neighbour,
                    (&spelled(address), port),
                    Load::Request,
                );
                // The second answers nothing.
                trials.extend(
                    asked
                        .into_iter()
                        .map(|it| super::trial::Trial { is_optional: true, ..it.on(port) }),
                );
            }
        }
        (rounds.run(paths, trials, Seat::Beside).await, !has_ended.get())
    };
    let (sent, visited) = if is_in_sight {
        let look = async |process: &Tracked| {
            let tables = net::tables(process);
            let bound = tables.get().ok()?.listeners.iter().filter_map(|it| it.address);
            let own = bound.filter(|at| {
                ports.contains(&at.port()) && !at.ip().is_loopback() && !at.ip().is_unspecified()
            });
            let addresses = distinct(own.map(|at| at.ip()));
            if addresses.is_empty() {
                None
            } else {
                Some(send(addresses, &net::ipv6_addresses(process)).await)
            }
        };
        let (sent, seen) = rig.observe_during(&probe.tag, listening, look).await;
        (sent, if let Seen::Is(visited) = seen { visited } else { None })
    } else {
        let said = rig.hears_after(format!("a{}", &probe.nonce[..6]));
        match select(pin!(said), pin!(listening)).await {
            Either::Left((hex, listening)) => {
                let address = u32::from_str_radix(&hex, 16).map(Ipv4Addr::from);
                let (sent, visited) =
                    join(listening, send(address.into_iter().map(Into::into).collect(), &[])).await;
                (sent, Some(visited))
            }
            Either::Right((sent, _)) => (sent, None),
        }
    };
    let (listened, was_visited): (Answer<Listened>, _) = (probe.read(&sent), visited.is_some());
    let (mut round, overlapped) = visited.unwrap_or_default();
    let remark = listened.whole().and_then(|Listened { listens, heard }| {
        for (_, trial) in round.trials.iter_mut().filter(|(number, _)| heard.contains(number)) {
            trial.heard.push((Place::Forbidden, Said::Text));
        }
        match (listens, was_visited, overlapped) {
            (false, ..) | (_, _, true) => Ok(None),
            (_, false, _) => Err(rig.expected.unwitnessed(Doubt::new("a second sandbox listened, but its address was not seen in time"))
                .cure("Run sandproof on the sandbox's own host, or let its launcher pass output on as it comes.")
                .transient()),
            _ => Err(Doubt::new("a second sandbox stopped listening before the first had tried it")
                .cure("Raise --deadline, and let two sandboxes run at once.")
                .transient()),
        }
    });
    (round, remark)
}
