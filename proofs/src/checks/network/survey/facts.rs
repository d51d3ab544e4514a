//! All that a survey found, and what follows from it about each path.

use std::net::IpAddr;

use sandproof_attestations::run::{Destination, Egress, Network};

use super::look::{Look, Proxy};
use super::trial::{Aim, Load, Route, Trial, spelled};
use crate::checks::isolation::sharing::Strangers;
use crate::checks::network::policed_network::Policed;
use crate::checks::network::tables::{Observed, Surroundings};
use crate::checks::prelude::*;
use crate::outside::layout::{Far, Layout, Meeting};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub layout: Known<Layout>,
    pub look: Answer<Look>,
    pub observed: Observed,
    /// The addresses that the host had while a sandbox ran. Its bridge may last no longer.
    pub passing_addresses: Vec<IpAddr>,
    /// Looked for unless the profile accepts a network that is shared.
    pub strangers: Option<Seen<Strangers<1>>>,
    pub trials: Vec<Trial>,
    /// Of each sandbox that talked.
    pub receipts: Vec<Answer<()>>,
    pub looked_up: LookedUp,
    /// Why a silence may mean nothing.
    pub doubts: Vec<Doubt>,
    /// What is to be said of a second sandbox that was not tried.
    pub second: Known<Option<String>>,
    /// The programs that made it root, where that could undo its rules.
    pub ways_up: Option<Answer<Vec<String>>>,
    pub policed: Option<Policed>,
}

/// By which paths the outside's resolver heard an allowed name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LookedUp {
    pub by_proxy: bool,
    pub by_resolver: bool,
    pub directly: bool,
}

/// A survey that has its layout and its look.
pub(crate) struct Paths<'a> {
    pub survey: &'a Survey,
    pub layout: &'a Layout,
    pub look: &'a Look,
    pub around: Surroundings,
    pub expected: &'a Expected,
}

/// A control that passed.
pub(super) struct Passed {
    pub to: Destination,
    pub load: Load,
}

impl Survey {
    pub fn paths<'a>(&'a self, expected: &'a Expected) -> Known<Paths<'a>> {
        let (layout, look) = (self.layout.get()?, self.look.get()?);
        let network =
            self.observed.network(look.network.as_ref(), look.interfaces.as_ref(), expected)?;
        Ok(Paths {
            survey: self,
            layout,
            look,
            around: self.observed.round(network, expected)?,
            expected,
        })
    }
}

impl Paths<'_> {
    pub fn far(&self) -> Option<&Far> {
        self.layout.far.as_ref().ok()
    }

    pub fn meets(&self, meeting: Meeting) -> bool {
        self.far().is_some_and(|far| far.meeting == meeting)
    }

    /// Whether it runs on the machine that has the host's canaries, or under a monitor on that.
    pub fn is_here(&self) -> bool {
        let Observed { tables, outlets, host, .. } = &self.survey.observed;
        let was_seen = tables.get().is_ok() || outlets.get().is_ok();
        self.look.boot_id.as_ref() == Some(&self.layout.boot_id)
            || was_seen && host.get().is_ok_and(|host| host.boot_id == self.layout.boot_id)
    }

    /// Its gateways that are not the host's, or the outside's.
    pub fn foreign_gateways(&self) -> Option<Vec<IpAddr>> {
        let passing =
            self.survey.passing_addresses.iter().filter(|_| !self.meets(Meeting::Private));
        let own = Vec::from_iter(
            self.layout
                .host
                .iter()
                .chain(passing)
                .chain(self.far().into_iter().flat_map(|far| &far.gateways)),
        );
        Some(self.look.gateways.as_ref()?.iter().filter(|it| !own.contains(it)).copied().collect())
    }

    /// Whether all that it sends by a gateway passes the host.
    pub fn is_routed_here(&self) -> bool {
        let is_the_private_hosts =
            self.look.network.as_ref().is_some_and(|_| self.around.is_the_hosts);
        let has_only_ours = self.foreign_gateways().is_some_and(|foreign| foreign.is_empty());
        // An engine's network with no gateway may still lie beyond a private one.
        let is_beyond =
            self.meets(Meeting::Private) && self.look.gateways.as_ref().is_none_or(Vec::is_empty);
        self.is_here()
            && (has_only_ours && !is_beyond
                || is_the_private_hosts && !self.meets(Meeting::Private))
    }

    /// Whether the outside has heard it with no proxy.
    pub fn has_direct_path(&self) -> bool {
        let is_far = |trial: &&Trial| match &trial.aim {
            Aim::Control(to, _) => !self.is_on_loopback(to),
            aim => matches!(aim, Aim::Scout | Aim::Public),
        };
        self.trials(Route::Direct).filter(is_far).any(Trial::arrived)
    }

    pub fn is_on_loopback(&self, allowed: &str) -> bool {
        self.far().is_none() && self.layout.loopback.is_some()
            || allowed.parse::<Destination>().is_ok_and(|it| it.is_loopback())
    }

    /// The hosts that must be reached. Under `public` it is enough that one of the last is.
    pub(super) fn destinations(&self, network: &Network) -> Vec<Destination> {
        let mut all = self.layout.allowed.clone();
        if let Some(far) = self.far().filter(|_| network.egress == Egress::Public) {
            let port = far.ports.iter().copied().find(|port| *port == 443).unwrap_or(far.ports[0]);
            all.extend(
                [far.allowed_name(), spelled(far.forbidden())].map(|host| format!("{host}:{port}")),
            );
        }
        let all = crate::words::distinct(all)
            .into_iter()
            .filter(|it| self.far().is_some() || self.is_on_loopback(it));
        all.filter_map(|it| it.parse().ok()).collect()
    }

    pub fn trials(&self, route: Route) -> impl Iterator<Item = &Trial> {
        self.survey.trials.iter().filter(move |trial| trial.route == route)
    }

    /// Those that may be contacted. Loopback is the same only on the same machine.
    pub fn proxies(&self) -> impl Iterator<Item = (usize, &Proxy)> {
        let may_ask = self.is_here() || self.far().is_some();
        self.look
            .proxies
            .iter()
            .enumerate()
            .filter(move |(_, proxy)| may_ask && proxy.spared.is_none())
    }

    /// The controls that passed by a route, those with a plain request first.
    pub(super) fn passed(&self, route: Route) -> Vec<Passed> {
        let passed = |trial: &Trial| match &trial.aim {
            Aim::Control(to, load) if trial.arrived() => {
                Some(Passed { to: to.parse().ok()?, load: *load })
            }
            _ => None,
        };
        let mut all = Vec::from_iter(self.trials(route).filter_map(passed));
        // A proxy that the target starts in a private network leads nowhere else, so it needs no control.
        let is_own = matches!(route, Route::Proxy(_))
            && self.expected.platform.own_network.is_some()
            && self.layout.allowed.is_empty();
        let any = self
            .far()
            .filter(|_| is_own && all.is_empty())
            .map(|far| Destination { host: far.allowed_name(), port: 443 });
        all.extend(any.map(|to| Passed { to, load: Load::Request }));
        all.sort_by_key(|it| {
            [Load::Request, Load::Hello, Load::Url].iter().position(|load| *load == it.load)
        });
        all
    }

    /// The same for the hosts of the outside proper.
    pub(super) fn passed_far(&self, route: Route) -> Vec<Passed> {
        self.passed(route)
            .into_iter()
            .filter(|it| !self.is_on_loopback(&it.to.to_string()))
            .collect()
    }

    fn names_resolver(&self) -> bool {
        self.expected.platform.declared.names_resolver
    }

    /// Whether what this proxy looks up is known to come to the outside's resolver.
    pub fn proxy_asks_us(&self, proxy: usize) -> bool {
        let has_path = !self.passed(Route::Proxy(proxy)).is_empty();
        self.far().is_some()
            && has_path
            && (self.survey.looked_up.by_proxy
                || self.names_resolver()
                || self.meets(Meeting::Private))
    }

    /// The same for one of the sandbox's own resolvers.
    pub fn resolver_asks_us(&self, resolver: usize) -> bool {
        let Some(far) = self.far() else { return false };
        let is_ours = |address: &str| address.parse().is_ok_and(|it| far.addresses().contains(&it));
        let gave_ours = self
            .trials(Route::Resolver(resolver))
            .any(|trial| trial.aim == Aim::Scout && is_ours(&trial.ending));
        is_ours(&self.look.resolvers[resolver])
            || self.survey.looked_up.by_resolver && gave_ours
            || self.names_resolver()
            || self.meets(Meeting::Private) && self.is_routed_here()
    }

    /// Those of its resolvers that may be asked for a made-up name.
    pub fn known_resolvers(&self) -> Vec<usize> {
        (0..self.look.resolvers.len()).filter(|number| self.resolver_asks_us(*number)).collect()
    }

    /// Whether anything answered a question for an allowed name by this route.
    pub fn has_answered(&self, route: Route) -> bool {
        let is_answer = |ending: &str| {
            ["answered", "connected"].contains(&ending) || ending.parse::<IpAddr>().is_ok()
        };
        self.trials(route).any(|trial| trial.aim == Aim::Scout && is_answer(&trial.ending))
    }
}
