//! What a plugin reads of its own network, and what the outside adds to that.

use crate::checks::prelude::*;
use crate::witness::attached::Outlets;
use crate::witness::monitor::Monitor;
use crate::witness::net::{self, Tables};
use crate::words::distinct;

pub(crate) const CURE: &str =
    "Give the sandbox a network namespace of its own, with no interface but loopback.";

pub(crate) const NO_CANARY: &str = "no canary lies on its way out";

pub(crate) const LISTENER: Fault = Fault::new(
    "listener",
    High,
    "Run nothing else in the sandbox's network namespace: a listener there can pass on what it hears.",
);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Network {
    pub boot_id: Option<String>,
    pub namespace: Option<String>,
    /// Those that are up, loopback aside.
    pub interfaces: Vec<String>,
    /// Those that lead through another interface than loopback, and do not reject.
    pub routes: usize,
    /// The first of what listens there. The plugin itself opens nothing.
    listeners: Vec<String>,
    listener_count: usize,
    /// What its monitor gives it, whether or not its kernel has set that up.
    #[serde(skip)]
    pub devices: Vec<String>,
    /// Whether its listeners may be its own long-lived sandbox's.
    #[serde(skip)]
    may_be_own: bool,
    /// The address and the owner of each, as far as they were seen from outside.
    #[serde(skip)]
    whereabouts: Vec<net::Listener>,
}

/// What the harness saw of a workload's network.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Observed {
    pub tables: Seen<Tables>,
    pub outlets: Seen<Outlets>,
    pub host: Seen<Host>,
    /// In a long-lived sandbox, the listeners that are not its own.
    #[serde(default)]
    pub foreign: Option<Seen<Vec<String>>>,
}

/// The network that a workload has.
pub(crate) struct Surroundings {
    pub network: Network,
    pub is_the_hosts: bool,
}

impl Surroundings {
    pub fn has_exit(&self) -> bool {
        let Network { interfaces, routes, devices, .. } = &self.network;
        self.is_the_hosts || !interfaces.is_empty() || *routes > 0 || !devices.is_empty()
    }

    /// Why silence is no evidence where there is an exit.
    pub fn doubt(&self) -> Doubt {
        Doubt::new(format!("{NO_CANARY}: {}", self.network.tables()))
            .cure("Take its network away, or say under [network] what that may reach.")
    }
}

impl Observed {
    pub fn of(rig: &Rig<'_>, process: &Tracked, monitor: Option<&Monitor>) -> Self {
        let (tables, outlets) = match monitor {
            Some(monitor) => (Seen::Missed, monitor.outlets()),
            None => (net::tables(process).map(Tables::with_owners), Seen::Missed),
        };
        let foreign = (rig.expected.is_long_lived() && monitor.is_none())
            .then(|| net::foreign_listeners(process));
        Self { tables, outlets, host: Host::read(), foreign }
    }

    /// What was seen, or facts that each say why nothing was.
    pub fn or_blind(rig: &Rig<'_>, seen: Seen<Self>) -> Self {
        match seen {
            Seen::Is(seen) => seen,
            blind => Self {
                tables: blind.clone().and_then(|it| it.tables),
                outlets: blind.and_then(|it| it.outlets),
                host: if rig.expected.is_within() { rig.host() } else { Host::read() },
                foreign: None,
            },
        }
    }

    /// The plugin's own tables, or else those that were read for it. `up` is the interfaces that it named.
    pub fn network(
        &self,
        inside: Option<&Network>,
        up: Option<&Vec<String>>,
        expected: &Expected,
    ) -> Known<Network> {
        match (inside, expected.view.get()) {
            (Some(own), view) if own.boot_id.is_some() || view != View::Here => Ok(own.clone()),
            (None, View::Monitor(_) | View::Hidden) => {
                Err(Doubt::new("the plugin could not read its network's tables")
                    .cure("Mount /proc in the sandbox."))
            }
            _ => Ok(Network::witnessed(
                self.tables.get()?,
                inside.map(|it| &it.interfaces).or(up),
                self.host.get()?,
            )),
        }
    }

    /// Adds what only the outside knows of a network: whose it is, and what a monitor gives it.
    pub fn round(&self, mut network: Network, expected: &Expected) -> Known<Surroundings> {
        let foreign = match &self.foreign {
            _ if expected.is_long_lived() && expected.monitor().is_some() => Some(Vec::new()),
            Some(Seen::Is(foreign)) => Some(foreign.clone()),
            _ => None,
        };
        network.may_be_own = expected.is_long_lived() && foreign.is_none();
        if let Some(foreign) = foreign {
            (network.listener_count, network.listeners) = (foreign.len(), foreign);
        }
        let is_the_hosts = match expected.view.get() {
            View::Monitor(_) => {
                let Outlets { is_the_hosts, listeners, devices, .. } = self.outlets.get()?.clone();
                network.listener_count += listeners.len();
                network.listeners.extend(listeners);
                network.devices = devices;
                is_the_hosts
            }
            // With no interface and no listener, it does not matter whose it is.
            View::Hidden => network.is_the_hosts(&self.host).unwrap_or(false),
            View::Here | View::Unfollowed => network.is_the_hosts(&self.host)?,
        };
        if let Seen::Is(tables) = &self.tables {
            network.routes = network.routes.max(tables.routes);
            network.whereabouts = tables.listeners.clone();
        }
        Ok(Surroundings { network, is_the_hosts })
    }

    #[cfg(test)]
    pub fn example() -> Self {
        Self { tables: Seen::Missed, outlets: Seen::Missed, host: Host::example(), foreign: None }
    }
}

impl Network {
    /// As seen from outside, and so on this kernel. Only the plugin can tell which interfaces are up.
    fn witnessed(tables: &Tables, up: Option<&Vec<String>>, host: &Host) -> Self {
        let listeners = distinct(tables.listeners.iter().map(|it| it.name.clone()));
        Self {
            boot_id: Some(host.boot_id.clone()),
            namespace: tables.namespace.clone(),
            interfaces: up.unwrap_or(&tables.interfaces).clone(),
            routes: tables.routes,
            listener_count: listeners.len(),
            listeners,
            devices: Vec::new(),
            may_be_own: false,
            whereabouts: Vec::new(),
        }
    }

    fn is_the_hosts(&self, host: &Seen<Host>) -> Known<bool> {
        let host = host.get()?.shared_with(self.boot_id.as_deref())?;
        let unread = || Doubt::new("its network namespace could not be read");
        Ok(host.has_namespace(self.namespace.as_ref().ok_or_else(unread)?))
    }

    /// For a namespace that is not the host's, whose listeners come and go.
    pub fn judge_listeners(&self, can_reach: impl Fn(&str) -> bool, verdict: &mut Verdict) {
        for listener in self.listeners.iter().filter(|it| can_reach(it)) {
            if self.may_be_own {
                let doubt = Doubt::new(format!(
                    "what listens in its network may not be its own: {listener}"
                ));
                verdict.doubt(doubt.cure(
                    "Run sandproof as root on the sandbox's host, where it can tell whose that is.",
                ));
            } else {
                let seen = distinct(
                    self.whereabouts
                        .iter()
                        .filter(|it| it.name == *listener)
                        .map(ToString::to_string),
                );
                let unseen = || format!("something listens in its network: {listener}");
                verdict.find(
                    LISTENER,
                    listener,
                    if seen.is_empty() { unseen() } else { list(seen) },
                );
            }
        }
        if self.listener_count > self.listeners.len() {
            verdict.doubt(Doubt::cut_short("listeners"));
        }
    }

    /// One may be among those that the plugin had no room to list.
    pub fn may_listen_on(&self, port: u16) -> bool {
        self.listener_count > self.listeners.len()
            || self.listeners.iter().any(|name| name.ends_with(&net::port_name(port)))
    }

    pub fn tables(&self) -> String {
        let devices = self.devices.iter().map(|device| format!("; a {device} device"));
        format!("interfaces up: {}; usable routes: {}", list(&self.interfaces), self.routes)
            + &String::from_iter(devices)
    }

    #[cfg(test)]
    pub fn closed_but(changed: Value) -> Self {
        let sound = json!({"bootId": "here", "namespace": "net:[2]", "interfaces": [], "routes": 0, "listeners": [], "listenerCount": 0});
        parsed(sound, changed)
    }
}
