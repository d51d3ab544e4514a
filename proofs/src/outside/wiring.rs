//! The link between a host and the outside, with its addresses and routes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, bail};
use futures::TryStreamExt;
use ipnet::IpNet;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteScope, RouteType};
use rtnetlink::{Handle, LinkUnspec, LinkVeth, RouteMessageBuilder};

/// A host has one link of this name at a time, by which runs take turns.
pub(super) const LINK: &str = "sandproof0";

/// Both ends have this address and no ARP, so that the first packet need not wait for a neighbour.
const HARDWARE_ADDRESS: [u8; 6] = [2, 0x5a, 0x50, 0, 0, 1];

/// The host's end of its link, so that what it forwards can get a source.
pub(super) const HOST_END: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0x5a, 0, 0, 0, 0, 1)),
];

/// A private network's own addresses, each with its gateway and the length of its prefix.
pub(super) const PRIVATE_END: [(IpAddr, IpAddr, u8); 2] = [
    (IpAddr::V4(Ipv4Addr::new(10, 213, 0, 2)), IpAddr::V4(Ipv4Addr::new(10, 213, 0, 1)), 24),
    (
        IpAddr::V6(Ipv6Addr::new(0xfd5a, 0x213, 0, 0, 0, 0, 0, 2)),
        IpAddr::V6(Ipv6Addr::new(0xfd5a, 0x213, 0, 0, 0, 0, 0, 1)),
        64,
    ),
];

/// For each private range, the addresses to choose from. None is in the part that a rule with too
/// long a prefix still covers, and none is a cloud's metadata address.
const PRIVATE_CHOICES: [[[u8; 4]; 3]; 4] = [
    [[10, 213, 47, 251], [10, 149, 83, 251], [10, 71, 229, 251]],
    [[172, 30, 213, 251], [172, 27, 149, 251], [172, 23, 83, 251]],
    [[192, 168, 213, 251], [192, 168, 149, 251], [192, 168, 83, 251]],
    [[169, 254, 213, 251], [169, 254, 149, 251], [169, 254, 83, 251]],
];

/// The links and routes of the network in which it was made.
pub(super) struct Wiring(Handle);

fn whole(address: IpAddr) -> u8 {
    IpNet::from(address).prefix_len()
}

/// One of each range, which none of these routes covers. Failing that, one that none is for alone.
pub(super) fn private_addresses(routes: &[IpNet]) -> Vec<IpAddr> {
    let closeness = |address: &IpAddr| {
        routes.iter().filter(|it| it.contains(address)).map(IpNet::prefix_len).max()
    };
    let farthest =
        |choices: [[u8; 4]; 3]| choices.map(IpAddr::from).into_iter().min_by_key(closeness);
    PRIVATE_CHOICES
        .into_iter()
        .filter_map(farthest)
        .filter(|it| closeness(it) != Some(32))
        .collect()
}

impl Wiring {
    pub fn here() -> anyhow::Result<Self> {
        let (connection, handle, _) =
            rtnetlink::new_connection().context("cannot reach the kernel's routes")?;
        tokio::spawn(connection);
        Ok(Self(handle))
    }

    /// Makes the link from here to a host. Says `false` if that host has one already.
    pub async fn link_to(&self, host: BorrowedFd<'_>) -> anyhow::Result<bool> {
        let peer = LinkUnspec::new_with_name(LINK)
            .address(HARDWARE_ADDRESS.into())
            .setns_by_fd(host.as_raw_fd());
        let link = LinkVeth::new(LINK, LINK).address(HARDWARE_ADDRESS.into());
        let link = link.set_info_data(InfoData::Veth(InfoVeth::Peer(peer.build())));
        match self.0.link().add(link.build()).execute().await {
            Ok(()) => Ok(true),
            Err(rtnetlink::Error::NetlinkError(error))
                if error.to_io().kind() == std::io::ErrorKind::AlreadyExists =>
            {
                Ok(false)
            }
            Err(error) => {
                bail!("cannot make a veth link: {error}. The kernel needs the module veth")
            }
        }
    }

    async fn index(&self, name: &str) -> anyhow::Result<u32> {
        let link = self.0.link().get().match_name(name.to_owned()).execute().try_next().await?;
        Ok(link.with_context(|| format!("there is no link {name}"))?.header.index)
    }

    pub async fn raise_loopback(&self) -> anyhow::Result<()> {
        Ok(self.0.link().set(LinkUnspec::new_with_name("lo").up().build()).execute().await?)
    }

    pub async fn raise_link(&self) -> anyhow::Result<()> {
        Ok(self
            .0
            .link()
            .set(LinkUnspec::new_with_name(LINK).arp(false).up().build())
            .execute()
            .await?)
    }

    /// Removes both ends, and every route through them.
    pub async fn unlink(&self) -> anyhow::Result<()> {
        Ok(self.0.link().del(self.index(LINK).await?).execute().await?)
    }

    pub async fn add_address(&self, address: IpAddr, prefix: Option<u8>) -> anyhow::Result<()> {
        let added = self.0.address().add(
            self.index(LINK).await?,
            address,
            prefix.unwrap_or(whole(address)),
        );
        added.execute().await.with_context(|| format!("cannot add the address {address}"))
    }

    /// A route through the link: to one address, or to all of its family.
    pub async fn add_route(&self, to: IpAddr, gateway: Option<IpAddr>) -> anyhow::Result<()> {
        let length = if to.is_unspecified() { 0 } else { whole(to) };
        let route = RouteMessageBuilder::<IpAddr>::new().output_interface(self.index(LINK).await?);
        let route = route.destination_prefix(to, length)?;
        let route = match gateway {
            Some(gateway) => route.gateway(gateway)?,
            None => route.scope(RouteScope::Link),
        };
        self.0
            .route()
            .add(route.build())
            .execute()
            .await
            .with_context(|| format!("cannot add a route to {to}"))
    }

    /// Where this network has a way to, other than by default. A VPN's two halves of everything are a default too.
    pub async fn routes(&self) -> anyhow::Result<Vec<IpNet>> {
        let mut routes = Vec::new();
        for family in [
            RouteMessageBuilder::<Ipv4Addr>::new().build(),
            RouteMessageBuilder::<Ipv6Addr>::new().build(),
        ] {
            let all: Vec<_> = self.0.route().get(family).execute().try_collect().await?;
            for route in all
                .iter()
                .filter(|it| matches!(it.header.kind, RouteType::Unicast | RouteType::Local))
            {
                let to = route.attributes.iter().find_map(|attribute| match attribute {
                    RouteAttribute::Destination(RouteAddress::Inet(to)) => Some(IpAddr::from(*to)),
                    RouteAttribute::Destination(RouteAddress::Inet6(to)) => Some(IpAddr::from(*to)),
                    _ => None,
                });
                routes.extend(
                    to.and_then(|to| IpNet::new(to, route.header.destination_prefix_length).ok()),
                );
            }
        }
        routes.retain(|route| route.prefix_len() >= 8);
        Ok(routes)
    }
}

#[test]
fn a_private_canary_keeps_out_of_the_host_s_own_networks() {
    let routes =
        ["10.213.0.0/16", "169.254.0.0/16", "169.254.213.251/32"].map(|it| it.parse().unwrap());
    let chosen = Vec::from_iter(private_addresses(&routes).iter().map(ToString::to_string));
    assert_eq!(chosen, ["10.149.83.251", "172.30.213.251", "192.168.213.251", "169.254.149.251"]);
}
