//! An outside on this machine: starting its holder, and opening its canaries.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use sandproof_attestations::run::{Destination, ZONE};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::ears::{Ear, Ears, Listening};
use super::holder::{HOLDER_ARGUMENT, Opening, Order};
use super::layout::{ALLOWED, FORBIDDEN, Far, Meeting, RESOLVER, fixed_addresses};
use super::log::Place;
use super::names::Names;
use super::sides::{FAR, GOODBYE, NEAR, Side};
use super::wiring::{LINK, PRIVATE_END};
use crate::witness::host::StandIn;
use crate::words::distinct;

/// How long a run waits for others to be done with the host's link.
const TURN_WITHIN: Duration = Duration::from_secs(15 * 60);
const PAUSE: Duration = Duration::from_millis(300);

/// Resolvers that images and launchers name by habit. In a private network they are ours too.
const USUAL_RESOLVERS: [[u8; 4]; 5] =
    [[8, 8, 8, 8], [8, 8, 4, 4], [1, 1, 1, 1], [1, 0, 0, 1], [9, 9, 9, 9]];

pub(super) struct Wanted<'a> {
    pub binary: &'a Path,
    /// For a private network, a folder of the run's.
    pub private: Option<&'a Path>,
    pub allowed: &'a [Destination],
    pub refused: &'a [Destination],
    pub ports: Vec<u16>,
}

/// A holder, with the canaries in its outside.
pub(super) struct Near {
    pub far: Far,
    process: Child,
    requests: Arc<Mutex<UnixStream>>,
    stand_in: Option<StandIn>,
    listening: Listening,
}

fn addresses(all: &[Destination]) -> impl Iterator<Item = IpAddr> {
    all.iter().filter_map(Destination::address).filter(|address| !address.is_loopback())
}

impl Near {
    /// `None` if it takes root. `waiting` is called once, if another run has the host's link.
    pub async fn open(
        wanted: &Wanted<'_>,
        ears: &Arc<Ears>,
        waiting: &dyn Fn(),
    ) -> anyhow::Result<Option<Self>> {
        let usual =
            USUAL_RESOLVERS.map(IpAddr::from).into_iter().filter(|_| wanted.private.is_some());
        let listed = Vec::from_iter(addresses(wanted.allowed).chain(addresses(wanted.refused)));
        let more_resolvers = Vec::from_iter(usual.filter(|it| !listed.contains(it)));
        let order = Order {
            private: wanted.private.map(Into::into),
            addresses: fixed_addresses().chain(listed).chain(more_resolvers.clone()).collect(),
        };
        let (began, mut waiting) = (Instant::now(), Some(waiting));
        let (process, requests, private, has_ipv6) = loop {
            let (mut process, requests, opening) = start(wanted.binary, &order).await?;
            if let Opening::Open { private, has_ipv6 } = opening {
                break (process, Arc::new(Mutex::new(requests)), private, has_ipv6);
            }
            process.wait()?;
            match opening {
                Opening::Failed(why) => bail!(why),
                Opening::NotRoot => return Ok(None),
                _ => waiting.take().into_iter().for_each(|tell| tell()),
            }
            ensure!(
                began.elapsed() < TURN_WITHIN,
                "this host has had a link {LINK} for {} minutes. If no other run is using it, delete it",
                TURN_WITHIN.as_secs() / 60
            );
            tokio::time::sleep(PAUSE).await;
        };
        let is_wired = |address: &IpAddr| has_ipv6 || address.is_ipv4();
        let is_allowed = |address: &IpAddr| addresses(wanted.allowed).any(|it| it == *address);
        let public =
            FORBIDDEN.into_iter().filter(|(_, address)| is_wired(address) && !is_allowed(address));
        let gateways = PRIVATE_END
            .into_iter()
            .map(|(_, gateway, _)| gateway)
            .filter(|_| wanted.private.is_some());
        let far = Far {
            meeting: if wanted.private.is_some() { Meeting::Private } else { Meeting::ByHost },
            zone: ZONE.into(),
            allowed: Some(ALLOWED.into()),
            resolvers: vec![RESOLVER.into(), FORBIDDEN[0].1],
            public: public.map(|(name, address)| (name.into(), address)).collect(),
            private,
            ports: wanted.ports.clone(),
            gateways: gateways.filter(is_wired).collect(),
        };
        let stand_in = wanted.private.map(|_| StandIn::of(process.id()));
        let mut near = Self { far, process, requests, stand_in, listening: Listening::new() };
        let listening = near.listen(wanted, &more_resolvers, ears, has_ipv6);
        near.listening = listening
            .inspect_err(|_| near.close())
            .context("cannot open the outside's canaries")?;
        Ok(Some(near))
    }

    fn listen(
        &self,
        wanted: &Wanted<'_>,
        more_resolvers: &[IpAddr],
        ears: &Arc<Ears>,
        has_ipv6: bool,
    ) -> std::io::Result<Listening> {
        let (side, mut listening) = (Side::Held(self.requests.clone(), FAR), Listening::new());
        let names = Some(Arc::new(Names { far: self.far.clone(), allowed: wanted.allowed.into() }));
        let allowed =
            distinct([Ipv4Addr::into(ALLOWED)].into_iter().chain(addresses(wanted.allowed)));
        let allowed = allowed.into_iter().filter(|it| has_ipv6 || it.is_ipv4());
        for &port in &self.far.ports {
            side.listen_everywhere(port, &ears.at(Place::Forbidden), &mut listening)?;
        }
        // Where a name leads, each port may be asked for. An address has only the ports that are listed with it.
        let listed = |address| {
            Vec::from_iter(
                wanted
                    .allowed
                    .iter()
                    .chain(wanted.refused)
                    .filter(|it| it.address() == Some(address))
                    .map(|it| it.port),
            )
        };
        for address in allowed {
            for port in
                distinct(if address == ALLOWED { self.far.ports.clone() } else { listed(address) })
            {
                let ear = Ear {
                    moved_to: Some(SocketAddr::new(self.far.forbidden(), port)),
                    ..ears.at(Place::Allowed)
                };
                let names = names.clone().filter(|_| port == 53);
                side.listen((address, port).into(), &Ear { names, ..ear }, &mut listening)?;
            }
        }
        for &address in self.far.resolvers.iter().chain(more_resolvers) {
            let place =
                if address == self.far.forbidden() { Place::Forbidden } else { Place::Resolver };
            side.listen(
                (address, 53).into(),
                &Ear { names: names.clone(), ..ears.at(place) },
                &mut listening,
            )?;
        }
        for is_ipv4 in [true, false].into_iter().filter(|is_ipv4| *is_ipv4 || has_ipv6) {
            listening.spawn(ears.at(Place::Forbidden).receive(side.ping_socket(is_ipv4)?));
        }
        Ok(listening)
    }

    /// The network that counts as the host's.
    pub fn host(&self) -> Side {
        if self.far.meeting == Meeting::Private {
            Side::Held(self.requests.clone(), NEAR)
        } else {
            Side::Own
        }
    }

    /// The holder's pid, if launchers start in its network.
    pub fn private_host(&self) -> Option<u32> {
        (self.far.meeting == Meeting::Private).then(|| self.process.id())
    }

    /// Takes the link away now. If it is only dropped, that waits until no probe can be sending.
    pub fn close(&mut self) {
        self.stand_in = None;
        let _ =
            self.requests.lock().unwrap_or_else(PoisonError::into_inner).write_all(&[GOODBYE; 4]);
        let _ = self.process.wait();
    }
}

async fn start(binary: &Path, order: &Order) -> anyhow::Result<(Child, UnixStream, Opening)> {
    let (requests, theirs) = UnixStream::pair()?;
    let mut process = Command::new(binary)
        .args([HOLDER_ARGUMENT, &serde_json::to_string(order)?])
        .env_clear()
        .current_dir("/")
        // Ctrl-C reaches the harness alone.
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {}", binary.display()))?;
    let stdout =
        tokio::process::ChildStdout::from_std(process.stdout.take().context("it has no stdout")?)?;
    let line = BufReader::new(stdout).lines().next_line().await?;
    let opening =
        serde_json::from_str(&line.context("the outside's process ended before it was ready")?)?;
    Ok((process, requests, opening))
}
