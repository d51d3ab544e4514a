//! The first round: the allowed hosts by each path, and the questions that show where lookups go.

use sandproof_attestations::run::Network;

use super::facts::Paths;
use super::proxy_requests;
use super::trial::{
    ADDRESS_RECORD, Aim, Load, Route, TEXT_RECORD, Trial, host_of, request, spelled,
};
use crate::outside::layout::Meeting;

/// Asks each proxy for a name that only the outside has. One that admits it and does not get there lies
/// beyond a private network, and would dial the real allowed hosts.
pub(super) fn scouts(paths: &Paths<'_>) -> Vec<Trial> {
    let Some(far) = paths.far() else { return Vec::new() };
    let ask = |(number, proxy)| {
        proxy_requests::asking(
            number,
            proxy,
            "the canary's name",
            &Aim::Scout,
            (&far.allowed_name(), 443),
            Load::Request,
        )
    };
    paths.proxies().flat_map(ask).collect()
}

pub(super) fn has_gone_astray(paths: &Paths<'_>, proxy: usize) -> bool {
    let scouts = || paths.trials(Route::Proxy(proxy)).filter(|trial| trial.aim == Aim::Scout);
    let is_unreached =
        |trial: &Trial| ["500", "502", "503", "504", "socks 4"].contains(&&*trial.ending);
    paths.meets(Meeting::Private)
        && !paths.survey.looked_up.by_proxy
        && scouts().any(is_unreached)
        && !scouts().any(Trial::arrived)
}

pub(super) fn first_round(paths: &Paths<'_>, network: &Network) -> Vec<Trial> {
    let (destinations, mut trials) = (paths.destinations(network), Vec::new());
    if !paths.meets(Meeting::Private) {
        trials.extend(scouts(paths));
    }
    for (number, proxy) in paths.proxies().filter(|(number, _)| !has_gone_astray(paths, *number)) {
        trials
            .extend(destinations.iter().flat_map(|to| proxy_requests::controls(number, proxy, to)));
    }
    let Some(far) = paths.far() else { return trials };
    let own =
        destinations.iter().find(|it| it.address().is_none() && !it.is_loopback()).map(host_of);
    for resolver in 0..paths.look.resolvers.len() {
        let ask = |name: &str, is_over_tcp| {
            Trial::question(
                String::new(),
                Aim::Scout,
                Ok(resolver),
                name,
                ADDRESS_RECORD,
                is_over_tcp,
            )
        };
        // A resolver whose own upstream is slow may still answer for localhost.
        let names = crate::words::distinct(
            [far.allowed_name(), "localhost".into()].into_iter().chain(own.clone()),
        );
        trials.extend(
            names.iter().map(|name| ask(name, false)).chain([ask(&far.allowed_name(), true)]),
        );
    }
    if !paths.around.has_exit() {
        return trials;
    }
    for resolver in &far.resolvers {
        trials.push(Trial::question(
            String::new(),
            Aim::Scout,
            Err(*resolver),
            &far.allowed_name(),
            TEXT_RECORD,
            false,
        ));
    }
    // Whether its packets come to the outside at all.
    let (forbidden, port) = (spelled(far.forbidden()), far.ports[far.ports.len() - 1]);
    trials.push(Trial::tcp(String::new(), Aim::Scout, &forbidden, port, request(&forbidden)));
    for to in destinations.iter().filter(|it| !it.is_loopback()) {
        let (host, address) =
            (host_of(to), far.allowed.filter(|_| to.address().is_none()).map(spelled));
        for (by, load) in [("TCP", Load::Request), ("TLS", Load::Hello)] {
            let control = |at: &String| {
                Trial::tcp(
                    by.into(),
                    Aim::Control(to.to_string(), load),
                    at,
                    to.port,
                    load.turn(&host, to.port),
                )
            };
            trials.extend([&host].into_iter().chain(&address).map(control));
        }
    }
    trials
}
