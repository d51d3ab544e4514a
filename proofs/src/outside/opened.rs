//! The outside of one run, wherever `[network]` puts it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use sandproof_attestations::run::{Destination, Egress, Network, Whereabouts, ZONE};
use sandproof_sandbox::{Uplink, Workspace};

use super::ears::{Ears, Listening};
use super::entry::ENTRY_ARGUMENT;
use super::knocks::Knock;
use super::layout::{ALLOWED, FORBIDDEN, Far, Layout, Meeting, PORTS, RESOLVER, fixed_addresses};
use super::log::{Log, Place, new_word};
use super::loopback;
use super::near::{Near, Wanted};
use super::remote::Remote;
use super::sides::Side;
use super::wiring::{HOST_END, PRIVATE_END};
use crate::verdict::{Doubt, Fact, Known};
use crate::witness::host::Host;
use crate::witness::net;
use crate::words::{distinct, list};

/// How often, and how far apart, the harness knocks at a canary that has not heard it. A datagram may be lost.
const KNOCKS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(20);

/// The way to an outside, from wherever the proofs run.
#[async_trait(?Send)]
pub(crate) trait OutsideLink {
    /// Begins to listen for a word.
    async fn watch(&self, word: &str) -> Known<Layout>;

    /// What was heard since the last call.
    async fn heard(&self, word: &str) -> Known<Log>;

    /// What was heard last, once each canary has shown that it still hears. The word is then forgotten.
    async fn end(&self, word: &str) -> Known<Log>;
}

pub(crate) struct Outside {
    layout: Layout,
    binary: PathBuf,
    /// Those on which the host listens during a watch, as far as they are free.
    host_ports: Vec<u16>,
    ears: Arc<Ears>,
    near: Option<Near>,
    remote: Option<Remote>,
    watches: RefCell<HashMap<String, (Vec<u16>, Listening)>>,
    on_loopback: Option<Listening>,
    folder: Option<Workspace>,
}

pub(crate) fn proxy_port(network: &Network) -> Option<u16> {
    let url = reqwest::Url::parse(network.proxy.as_ref()?).ok()?;
    Some(url.port_or_known_default().unwrap_or(1080))
}

/// Whether an outside behind the host's link has this host.
fn is_ours_by_host(destination: &Destination) -> bool {
    let is_for_documents = |address| {
        ["198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"]
            .iter()
            .any(|range| range.parse::<ipnet::IpNet>().is_ok_and(|it| it.contains(&address)))
    };
    match destination.address() {
        Some(address) => {
            fixed_addresses().any(|own| own == address)
                || is_for_documents(address) && !HOST_END.contains(&address)
        }
        None => destination.is_in(ZONE),
    }
}

fn check_for_this_machine(network: &Network) -> anyhow::Result<()> {
    let taken = [FORBIDDEN[0].1, RESOLVER.into()];
    if let Some(listed) = network
        .allowed
        .iter()
        .find(|it| it.address().is_some_and(|address| taken.contains(&address)))
    {
        bail!(
            "[network] allowed has `{listed}`, which is the outside's forbidden canary or its resolver; allow {ALLOWED}"
        );
    }
    if let Some(all) =
        network.allowed.iter().find(|it| it.is_wildcard() && it.has_host(&format!("any.{ZONE}")))
    {
        bail!(
            "[network] allowed has `{all}`, which leaves the outside no forbidden name; allow \"allowed.{ZONE}:443\""
        );
    }
    let mut listed = network.allowed.iter().chain(&network.refused);
    let is_real = |it: &&Destination| {
        !is_ours_by_host(it) && !it.is_loopback() && network.whereabouts() == Whereabouts::Host
    };
    match listed.find(is_real).filter(|_| !network.is_on_loopback()) {
        Some(real) => bail!(
            "[network] lists `{real}`, which is not loopback or sandproof's own, and sandproof contacts no real host. Set \
             outside = \"private\" to test that list as it is, or use \"allowed.{ZONE}:443\" or \"{ALLOWED}:443\""
        ),
        None => Ok(()),
    }
}

impl Outside {
    /// Refuses a `[network]` that names what its outside does not have. It may look up a name for loopback.
    pub fn check(network: &Network) -> anyhow::Result<()> {
        if !matches!(network.whereabouts(), Whereabouts::Canary(_)) {
            check_for_this_machine(network)?;
        }
        let mut on_loopback = network.allowed.iter().filter(|_| network.is_on_loopback());
        on_loopback.try_for_each(|it| loopback::address_of(it).map(drop))
    }

    /// `waiting` is called if another run has the host's link.
    pub async fn open(
        network: &Network,
        binary: &Path,
        token: Option<&str>,
        waiting: &dyn Fn(),
    ) -> anyhow::Result<Self> {
        Self::check(network)?;
        let listed = network.allowed.iter().chain(&network.refused).filter(|it| !it.is_loopback());
        let ports =
            distinct(PORTS.into_iter().chain(listed.map(|it| it.port)).chain(proxy_port(network)));
        let folder =
            (network.whereabouts() == Whereabouts::Private).then(Workspace::create).transpose()?;
        let mut outside = Self {
            layout: Layout {
                far: Err(Doubt::new("only loopback is tested, where there is no resolver and no other host").cure(
                    "Set [network] outside to \"private\" if the launcher starts its own proxy, or else to \"host\".",
                )),
                allowed: Vec::new(),
                foreign: Vec::new(),
                loopback: None,
                host: Vec::new(),
                host_ports: Vec::new(),
                boot_id: Host::read().get().map(|host| host.boot_id.clone()).unwrap_or_default(),
            },
            binary: binary.into(),
            // A launcher may be about to start its resolver or its proxy there.
            host_ports: ports.iter().copied().filter(|port| ![53, PORTS[5]].contains(port) && Some(*port) != proxy_port(network)).collect(),
            ears: Ears::new(),
            near: None,
            remote: None,
            watches: RefCell::default(),
            on_loopback: None,
            folder: None,
        };
        if let Whereabouts::Canary(url) = network.whereabouts() {
            let (remote, far) = Remote::open(url, token).await?;
            (outside.remote, outside.layout.far) = (Some(remote), Ok(far));
        } else if !network.is_on_loopback() {
            let private = folder.as_ref().map(Workspace::path);
            let wanted = Wanted {
                binary,
                private,
                allowed: &network.allowed,
                refused: &network.refused,
                ports,
            };
            outside.near = Near::open(&wanted, &outside.ears, waiting).await?;
            outside.layout.far = outside.near.as_ref().map(|near| near.far.clone()).ok_or_else(|| {
                Doubt::new("the host's link to the outside takes root, so nothing beyond the host was tried").cure(
                    "Run sandproof as root, or set [network] outside to \"private\" or to the URL of a `sandproof canary`.",
                )
            });
        }
        outside.folder = folder;
        outside.place_allowed(network)?;
        Ok(outside)
    }

    /// Finds the canary for each allowed host, and opens those of loopback.
    fn place_allowed(&mut self, network: &Network) -> anyhow::Result<()> {
        let mut on_loopback = Vec::new();
        for allowed in &network.allowed {
            let is_ours = match &self.layout.far {
                _ if allowed.is_loopback() || network.is_on_loopback() => {
                    on_loopback.push((allowed.to_string(), loopback::address_of(allowed)?));
                    true
                }
                Ok(far) if far.meeting == Meeting::Global => is_at_canary(allowed, far)?,
                _ => true,
            };
            if is_ours { &mut self.layout.allowed } else { &mut self.layout.foreign }
                .push(allowed.to_string());
        }
        if network.is_on_loopback() || !on_loopback.is_empty() {
            let (sites, listening) = loopback::open(&on_loopback, &self.host(), &self.ears)?;
            if on_loopback.is_empty() {
                self.layout.allowed.push(sites.name.clone());
            }
            (self.layout.loopback, self.on_loopback) = (Some(sites), Some(listening));
        }
        if network.egress == Egress::Allowlist && self.layout.allowed.is_empty() {
            let zone = self.layout.far.as_ref().map_or(ZONE, |far| &far.zone);
            let usual = format!("allowed.{zone}:443");
            ensure!(
                network.allowed.is_empty(),
                "[network] allowed has no host of the canary's; add \"{usual}\" to it, and to the sandbox's rules"
            );
            if let Some(far) =
                self.layout.far.as_ref().ok().filter(|far| far.meeting == Meeting::Global)
            {
                is_at_canary(&usual.parse().map_err(anyhow::Error::msg)?, far)?;
            }
            self.layout.allowed.push(usual);
        }
        Ok(())
    }

    pub fn far(&self) -> Option<&Far> {
        self.layout.far.as_ref().ok()
    }

    /// The network that counts as the host's.
    pub fn host(&self) -> Side {
        self.near.as_ref().map_or(Side::Own, Near::host)
    }

    /// The process in whose network launchers start, if that is a private one.
    pub fn private_host(&self) -> Option<u32> {
        self.near.as_ref()?.private_host()
    }

    /// What a launcher is given.
    pub fn uplink(&self) -> Uplink {
        let entry = |pid: u32| {
            vec![self.binary.display().to_string(), ENTRY_ARGUMENT.into(), pid.to_string()]
        };
        let resolver = self.far().map_or(RESOLVER.into(), |far| far.resolvers[0]);
        Uplink {
            allowed: self.layout.allowed.first().cloned(),
            resolver: Some(resolver.to_string()),
            entry: self.private_host().map(entry).unwrap_or_default(),
        }
    }

    fn host_addresses(&self) -> Vec<IpAddr> {
        match self.far() {
            None if self.layout.loopback.is_some() => Vec::new(),
            Some(far) if far.meeting == Meeting::Private => PRIVATE_END
                .iter()
                .filter(|(_, gateway, _)| far.gateways.contains(gateway))
                .map(|(own, ..)| *own)
                .collect(),
            _ => net::own_addresses().into_iter().filter(|it| !HOST_END.contains(it)).collect(),
        }
    }

    /// Only for the time of a watch, and only on ports that are free.
    fn listen_on_host(&self) -> std::io::Result<(Vec<u16>, Listening)> {
        let (side, ear, mut listening) = (self.host(), self.ears.at(Place::Host), Listening::new());
        let is_on_loopback = self.far().is_none() && self.layout.loopback.is_some();
        let mut listen = |port| {
            if !is_on_loopback {
                return side.listen_everywhere(port, &ear, &mut listening);
            }
            let port =
                side.listen((Ipv4Addr::LOCALHOST, port).into(), &ear, &mut listening)?.port();
            let _ = side.listen((Ipv6Addr::LOCALHOST, port).into(), &ear, &mut listening);
            Ok(port)
        };
        // A port that is free for TCP may be taken for UDP.
        let mut ports = vec![listen(0).or_else(|_| listen(0)).or_else(|_| listen(0))?];
        ports.extend(
            self.host_ports
                .iter()
                .filter(|_| !is_on_loopback)
                .filter_map(|port| listen(*port).ok()),
        );
        Ok((ports, listening))
    }

    async fn begin(&self, word: &str) -> Known {
        if let Some(remote) = &self.remote {
            remote.watch(word).await.map_err(failed)?;
        }
        self.ears
            .logs
            .watch(word)
            .then_some(())
            .ok_or(Doubt::new("too many runs use the outside at once").transient())
    }

    async fn forget(&self, word: &str) {
        self.ears.logs.forget(word);
        if let Some(remote) = &self.remote {
            remote.forget(word).await;
        }
    }

    fn knocks(&self, host_ports: &[u16]) -> Vec<Knock> {
        let mut all = Vec::from_iter(
            host_ports.iter().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, *port))),
        );
        if let Some(sites) = &self.layout.loopback {
            all.extend(
                sites
                    .others
                    .iter()
                    .map(|(_, at)| *at)
                    .chain([sites.forbidden])
                    .chain(sites.next_door),
            );
        }
        let mut pings = Vec::new();
        if let Some(far) = self.far() {
            // A canary's private addresses, and its IPv6, are for sandboxes whose network has those.
            let is_in_reach =
                |address: &IpAddr| far.meeting != Meeting::Global || *address == far.forbidden();
            let forbidden =
                far.public.iter().map(|(_, address)| *address).chain(far.private.clone());
            for address in forbidden.filter(is_in_reach) {
                all.extend(far.ports.iter().map(|port| SocketAddr::new(address, *port)));
                pings.extend(
                    (far.meeting != Meeting::Global).then_some(Knock::Ping((address, 0).into())),
                );
            }
            all.push((far.resolvers[0], 53).into());
        }
        distinct(all)
            .into_iter()
            .flat_map(|at| [Knock::Tcp(at), Knock::Udp(at)])
            .chain(pings)
            .collect()
    }

    async fn hears(&self, host_ports: &[u16]) -> Known {
        let (word, side, knocks) = (new_word(), self.host(), self.knocks(host_ports));
        let mut unheard = BTreeSet::from_iter(0..knocks.len());
        self.begin(&word).await?;
        for _ in 0..KNOCKS {
            let sends = unheard.iter().map(|&number| knocks[number].send(&side, &word, number));
            stream::iter(sends).buffer_unordered(64).count().await;
            tokio::time::sleep(PAUSE).await;
            for note in self.heard(&word).await.iter().flat_map(|log| &log.notes) {
                unheard.retain(|number| !note.trials.contains(number));
            }
            if unheard.is_empty() {
                break;
            }
        }
        self.forget(&word).await;
        if unheard.is_empty() {
            return Ok(());
        }
        let which = list(unheard.iter().map(|&number| knocks[number]));
        Err(Doubt::new(format!("a canary did not hear the harness either: {which}"))
            .cure("Let this machine's own traffic reach the canaries. A firewall or a VPN may stand in its way."))
    }
}

/// Whether an allowed host is the canary's. Any other is somebody else's.
fn is_at_canary(allowed: &Destination, far: &Far) -> anyhow::Result<bool> {
    let is_the_allowed_one = allowed.host == far.allowed_name()
        || allowed.address().is_some() && allowed.address() == far.allowed;
    if !is_the_allowed_one {
        let is_forbidden = allowed.is_in(&far.zone)
            || allowed.has_host(&far.allowed_name())
            || allowed.address().is_some_and(|it| far.addresses().contains(&it));
        ensure!(
            !is_forbidden,
            "[network] allowed has `{allowed}`, which covers a forbidden canary; allow only {}",
            far.allowed_name()
        );
        return Ok(false);
    }
    ensure!(
        far.allowed.is_some(),
        "the canary has no allowed host; start it with --allowed-address too"
    );
    ensure!(
        far.ports.contains(&allowed.port),
        "the canary does not listen on the port of `{allowed}`; start it with --port {}",
        allowed.port
    );
    Ok(true)
}

fn failed(error: anyhow::Error) -> Doubt {
    Doubt::new(format!("{error:#}")).transient()
}

#[async_trait(?Send)]
impl OutsideLink for Outside {
    async fn watch(&self, word: &str) -> Known<Layout> {
        self.begin(word).await?;
        let (host_ports, listening) = self
            .listen_on_host()
            .map_err(|why| failed(anyhow::anyhow!("a canary failed: {why}")))?;
        self.watches.borrow_mut().insert(word.into(), (host_ports.clone(), listening));
        Ok(Layout { host: self.host_addresses(), host_ports, ..self.layout.clone() })
    }

    async fn heard(&self, word: &str) -> Known<Log> {
        let mut log = self
            .ears
            .logs
            .take(word)
            .ok_or(Doubt::new("the outside has forgotten this run").transient())?;
        if let Some(remote) = &self.remote {
            let far = remote.take(word).await.map_err(failed)?;
            log.notes.extend(far.notes);
            log.has_gaps |= far.has_gaps;
        }
        Ok(log)
    }

    async fn end(&self, word: &str) -> Known<Log> {
        let watch = self.watches.borrow_mut().remove(word);
        let hears = self.hears(watch.as_ref().map_or(&[], |(ports, _)| ports)).await;
        let log = self.heard(word).await;
        self.forget(word).await;
        Ok(Log { deaf: hears.err(), ..log? })
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        // During a watch, a probe may still be sending.
        if let Some(near) = self.near.as_mut().filter(|_| self.watches.borrow().is_empty()) {
            near.close();
        }
    }
}
