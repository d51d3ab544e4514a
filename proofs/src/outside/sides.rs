//! Sockets in the harness's own network, or in one that a holder keeps.

use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};

use super::ears::{Ear, Listening};

/// The first byte of a request to a holder. The other three are the arguments of `socket`.
pub(super) const NEAR: u8 = 0;
pub(super) const FAR: u8 = 1;
pub(super) const GOODBYE: u8 = 2;

/// One network. A socket stays in the one in which it was made, whoever then uses it.
#[derive(Clone, Default)]
pub(crate) enum Side {
    #[default]
    Own,
    Held(Arc<Mutex<UnixStream>>, u8),
}

impl Side {
    pub fn socket(
        &self,
        domain: Domain,
        kind: Type,
        protocol: Option<Protocol>,
    ) -> io::Result<Socket> {
        let Self::Held(holder, side) = self else { return Socket::new(domain, kind, protocol) };
        let mut holder = holder.lock().unwrap_or_else(PoisonError::into_inner);
        let [domain, kind, protocol] =
            [domain.into(), kind.into(), protocol.map_or(0, i32::from)].map(|it: i32| it as u8);
        holder.write_all(&[*side, domain, kind, protocol])?;
        let (mut errno, mut space) =
            ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut passed = RecvAncillaryBuffer::new(&mut space);
        recvmsg(
            &*holder,
            &mut [IoSliceMut::new(&mut errno)],
            &mut passed,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let socket = passed.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        socket.map(Socket::from).ok_or_else(|| match errno {
            [0] => io::Error::other("the outside's process has ended"),
            [errno] => io::Error::from_raw_os_error(errno.into()),
        })
    }

    fn bound(&self, at: SocketAddr, kind: Type) -> io::Result<Socket> {
        let socket = self.socket(Domain::for_address(at), kind, None)?;
        if at.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // In the outside a socket for one address stands before that for all the others.
        socket.set_reuse_port(matches!(self, Self::Held(_, FAR)))?;
        socket.set_reuse_address(kind == Type::STREAM)?;
        socket.set_nonblocking(true)?;
        socket.bind(&at.into()).map(|()| socket)
    }

    /// Opens a canary for TCP and UDP, and says where.
    pub(super) fn listen(
        &self,
        at: SocketAddr,
        ear: &Ear,
        listening: &mut Listening,
    ) -> io::Result<SocketAddr> {
        let tcp = self.bound(at, Type::STREAM)?;
        tcp.listen(1024)?;
        let tcp = TcpListener::from_std(tcp.into())?;
        let at = tcp.local_addr()?;
        let udp = UdpSocket::from_std(self.bound(at, Type::DGRAM)?.into())?;
        listening.spawn(ear.clone().accept(tcp));
        listening.spawn(ear.clone().receive(udp));
        Ok(at)
    }

    /// The same on every address, of IPv6 too where the kernel has that. Gives the port.
    pub(super) fn listen_everywhere(
        &self,
        port: u16,
        ear: &Ear,
        listening: &mut Listening,
    ) -> io::Result<u16> {
        let has_ipv6 = self.socket(Domain::IPV6, Type::DGRAM, None).is_ok();
        let any = if has_ipv6 {
            IpAddr::from(Ipv6Addr::UNSPECIFIED)
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        self.listen((any, port).into(), ear, listening).map(|at| at.port())
    }

    pub(super) fn ping_socket(&self, is_ipv4: bool) -> io::Result<UdpSocket> {
        let (domain, ping) = if is_ipv4 {
            (Domain::IPV4, Protocol::ICMPV4)
        } else {
            (Domain::IPV6, Protocol::ICMPV6)
        };
        let socket = self.socket(domain, Type::RAW, Some(ping))?;
        socket.set_nonblocking(true)?;
        UdpSocket::from_std(socket.into())
    }
}
