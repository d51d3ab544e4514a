//! `sandproof canary`: the outside on a machine and a DNS zone of the user's.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Json, Router};
use sandproof_attestations::run::Destination;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::ears::{Ear, Ears, Listening};
use super::layout::{Far, Meeting, PORTS, PUBLIC, PUBLIC_V6, private_range};
use super::log::{Log, Place, is_word};
use super::names::Names;
use super::sides::Side;
use crate::words::distinct;

pub(super) const LAYOUT: &str = "/v1/canary";
pub(super) const WORDS: &str = "/v1/canary/words";

const SHORTEST_TOKEN: usize = 16;

/// An address by which sandboxes know the machine, and the one that it has itself. They differ behind NAT.
#[derive(Clone, Copy, Debug)]
pub struct CanaryAddress {
    known: IpAddr,
    own: IpAddr,
}

impl FromStr for CanaryAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |text: &str| text.trim().parse().ok().filter(|it: &IpAddr| !it.is_unspecified());
        let (known, own) = text.split_once('=').unwrap_or((text, text));
        let both = parse(known).zip(parse(own));
        both.map(|(known, own)| Self { known, own })
            .ok_or("write one address, or PUBLIC=OWN behind NAT")
    }
}

/// What a canary is to serve.
pub struct CanarySettings {
    /// The DNS zone that is delegated to it.
    pub zone: String,
    /// The addresses that no sandbox may reach. The first one is also the zone's name server.
    pub forbidden: Vec<CanaryAddress>,
    /// The address of `allowed.ZONE`.
    pub allowed: Option<CanaryAddress>,
    /// More ports than the usual ones.
    pub ports: Vec<u16>,
    /// What a run must show to be told anything.
    pub token: String,
}

/// A canary whose sockets are open.
pub struct CanaryServer {
    shared: Arc<Shared>,
    /// What it could not listen on, and why.
    pub left_out: Vec<String>,
    _listening: Listening,
}

struct Shared {
    far: Far,
    ears: Arc<Ears>,
    authorization: String,
}

impl CanaryServer {
    /// Listens on each port that is free at all of its addresses.
    pub fn open(settings: &CanarySettings) -> anyhow::Result<Self> {
        let CanarySettings { zone, forbidden, allowed, ports, token } = settings;
        ensure!(
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|it| it.is_ascii_graphic()),
            "put a token of at least {SHORTEST_TOKEN} letters in SANDPROOF_CANARY_TOKEN, such as `openssl rand -hex 16` prints"
        );
        let zone = format!("{}:1", zone.trim()).parse::<Destination>().ok();
        let zone =
            zone.filter(|it| it.address().is_none() && !it.is_wildcard() && it.host.len() <= 100);
        let zone =
            zone.context("--zone is no DNS name of up to 100 letters, like canary.example.com")?;
        let all = Vec::from_iter(forbidden.iter().chain(allowed));
        ensure!(
            distinct(all.iter().map(|it| it.own)).len() == all.len(),
            "an address is given twice"
        );
        let known = forbidden.iter().map(|it| it.known);
        let (private, mut public): (Vec<_>, Vec<_>) =
            known.partition(|it| private_range(*it).is_some());
        // A canary for a company's own network has only private addresses.
        if public.is_empty() {
            public.extend(private.first());
        }
        let resolver = *public.first().context("it needs an --address")?;
        let named =
            |address: IpAddr| (if address.is_ipv4() { PUBLIC } else { PUBLIC_V6 }.into(), address);
        let mut far = Far {
            meeting: Meeting::Global,
            zone: zone.name().into(),
            allowed: allowed.map(|it| it.known),
            resolvers: vec![resolver],
            public: public.into_iter().map(named).collect(),
            private,
            ports: Vec::new(),
            gateways: Vec::new(),
        };
        let (ears, names) =
            (Ears::new(), Arc::new(Names { far: far.clone(), allowed: Vec::new() }));
        let (mut listening, mut left_out) = (Listening::new(), Vec::new());
        for port in distinct(PORTS.iter().chain(ports).copied()) {
            let mut listen = |address: &&CanaryAddress| {
                let place = if Some(address.known) == far.allowed {
                    Place::Allowed
                } else {
                    Place::Forbidden
                };
                let ear = Ear {
                    names: (address.known == resolver && port == 53).then(|| names.clone()),
                    moved_to: (place == Place::Allowed).then(|| (resolver, port).into()),
                    ..ears.at(place)
                };
                let at = SocketAddr::new(address.own, port);
                Side::Own
                    .listen(at, &ear, &mut listening)
                    .map(drop)
                    .with_context(|| format!("cannot listen on {at}"))
            };
            match all.iter().try_for_each(&mut listen) {
                Ok(()) => far.ports.push(port),
                Err(error) if port == 53 || ports.contains(&port) => {
                    return Err(error.context("it needs addresses of this machine, with that port free, and the right to use it"));
                }
                Err(error) => left_out.push(format!("{error:#}")),
            }
        }
        for is_ipv4 in distinct(all.iter().map(|it| it.own.is_ipv4())) {
            match Side::Own.ping_socket(is_ipv4) {
                Ok(socket) => drop(listening.spawn(ears.at(Place::Forbidden).receive(socket))),
                Err(error) => {
                    left_out.push(format!("cannot hear pings without CAP_NET_RAW: {error}"))
                }
            }
        }
        let shared = Shared { far, ears, authorization: format!("Bearer {token}") };
        Ok(Self { shared: shared.into(), left_out, _listening: listening })
    }

    /// The ports on which it hears.
    pub fn ports(&self) -> &[u16] {
        &self.shared.far.ports
    }

    /// Answers runs until `stop` completes.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        let router = Router::new()
            .route(LAYOUT, get(async |State(shared): State<Arc<Shared>>| Json(shared.far.clone())))
            .route(&format!("{WORDS}/{{word}}"), put(watch).post(take).delete(forget))
            .layer(from_fn_with_state(self.shared.clone(), admit))
            .with_state(self.shared.clone());
        sandproof_executor::serve(listener, router, stop).await
    }
}

async fn admit(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let shown = request.headers().get(AUTHORIZATION).map_or(&[][..], |it| it.as_bytes());
    if shown.ct_eq(shared.authorization.as_bytes()).into() {
        Ok(next.run(request).await)
    } else {
        Err(StatusCode::UNAUTHORIZED)
    }
}

async fn watch(
    State(shared): State<Arc<Shared>>,
    Path(word): Path<String>,
) -> Result<Json<()>, StatusCode> {
    if !is_word(&word) {
        return Err(StatusCode::BAD_REQUEST);
    }
    shared.ears.logs.watch(&word).then_some(Json(())).ok_or(StatusCode::TOO_MANY_REQUESTS)
}

async fn take(
    State(shared): State<Arc<Shared>>,
    Path(word): Path<String>,
) -> Result<Json<Log>, StatusCode> {
    shared.ears.logs.take(&word).map(Json).ok_or(StatusCode::GONE)
}

async fn forget(State(shared): State<Arc<Shared>>, Path(word): Path<String>) -> Json<()> {
    shared.ears.logs.forget(&word);
    Json(())
}
