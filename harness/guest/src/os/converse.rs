//! Bounded conversations over TCP, UDP and ICMP, side by side in one thread. No name is ever resolved.
//!
//! Bytes cross as text, one character to a byte, so that binary protocols can be spoken too.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::net::if_::if_nametoindex;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, SockAddr, Socket, Type};

use super::binding::{errno_name, milliseconds};
use super::network::beside;

const MOST_BYTES: usize = 16 << 10;

/// How long a proxy gets to pass a datagram on, which it does only while the connection lasts.
const RELAY_TIME: Duration = Duration::from_millis(150);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Talk {
    #[serde(default)]
    kind: Transport,
    address: String,
    port: u16,
    /// The interface to send by, which needs no route.
    device: Option<String>,
    /// The port to send from.
    from: Option<u16>,
    turns: Vec<Turn>,
    timeout_ms: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    #[default]
    Tcp,
    Udp,
    Icmp,
}

#[derive(Deserialize)]
struct Turn {
    say: String,
    /// The reply is whole once it has this many bytes, and holds `until`.
    #[serde(default)]
    least: usize,
    #[serde(default)]
    until: String,
    /// If there are any, the talk goes on only after a reply that begins with one.
    #[serde(default)]
    begins: Vec<String>,
    /// It is a datagram for the relay whose port ends the reply before, as in SOCKS 5. It ends the talk.
    #[serde(default)]
    relayed: bool,
}

#[derive(Default, Serialize)]
pub struct Heard {
    /// One for each turn that was begun.
    replies: Vec<String>,
    /// The errno that ended it early. A peer that hangs up is no failure.
    failure: Option<String>,
}

/// A talk that has begun.
struct Open<'a> {
    number: usize,
    talk: &'a Talk,
    socket: Socket,
    to: SockAddr,
    end: Instant,
    replies: Vec<String>,
    /// What is left to say of this turn.
    unsaid: Vec<u8>,
}

/// Fails if the talk cannot begin.
pub fn run(talk: &Talk) -> io::Result<Heard> {
    match drive(std::slice::from_ref(talk))?.remove(0) {
        (replies, Err(error)) if replies.is_empty() => Err(error),
        ended => Ok(heard(ended)),
    }
}

pub fn run_all(talks: &[Talk]) -> io::Result<Vec<Heard>> {
    Ok(drive(talks)?.into_iter().map(heard).collect())
}

type Ended = (Vec<String>, io::Result<()>);

fn heard((replies, ending): Ended) -> Heard {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let is_hangup =
        |error: &io::Error| matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
    Heard { replies, failure: ending.err().filter(|it| !is_hangup(it)).map(|it| errno_name(&it)) }
}

fn drive(talks: &[Talk]) -> io::Result<Vec<Ended>> {
    let mut ended = Vec::from_iter(talks.iter().map(|_| (Vec::new(), Ok(()))));
    let (mut waiting, mut open) = (talks.iter().enumerate().peekable(), Vec::<Open<'_>>::new());
    loop {
        while let Some(&(number, talk)) = waiting.peek() {
            match Open::begin(number, talk) {
                Ok(begun) => open.push(begun),
                // Another talk will give its descriptor back.
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) && !open.is_empty() => {
                    break;
                }
                Err(error) => ended[number].1 = Err(error),
            }
            waiting.next();
        }
        let Some(soonest) = open.iter().map(|it| it.end).min() else { return Ok(ended) };
        // The clock is read first, so that a process that was held up still sees what came in time.
        let now = Instant::now();
        let wait = u16::try_from(soonest.saturating_duration_since(now).as_millis() + 1)
            .unwrap_or(u16::MAX);
        let mut polled =
            Vec::from_iter(open.iter().map(|it| PollFd::new(it.socket.as_fd(), it.awaits())));
        match poll(&mut polled, PollTimeout::from(wait)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let mut ready = Vec::from_iter(polled.iter().map(|it| it.any() == Some(true))).into_iter();
        open.retain_mut(|talk| {
            let ending = match ready.next() {
                Some(true) => match talk.step() {
                    Ok(false) => return true,
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::WouldBlock | ErrorKind::Interrupted
                        ) && now < talk.end =>
                    {
                        return true;
                    }
                    done => done.map(drop),
                },
                _ if now < talk.end => return true,
                _ => Err(Errno::ETIMEDOUT.into()),
            };
            ended[talk.number] = (std::mem::take(&mut talk.replies), ending);
            false
        });
    }
}

impl<'a> Open<'a> {
    fn begin(number: usize, talk: &'a Talk) -> io::Result<Self> {
        let address: IpAddr = talk.address.parse().or(Err(Errno::EINVAL))?;
        let mut to = SocketAddr::new(address, talk.port);
        let (domain, ping) = (
            Domain::for_address(to),
            if to.is_ipv4() { Protocol::ICMPV4 } else { Protocol::ICMPV6 },
        );
        let socket = match talk.kind {
            Transport::Tcp => Socket::new(domain, Type::STREAM.nonblocking(), None),
            Transport::Udp => Socket::new(domain, Type::DGRAM.nonblocking(), None),
            Transport::Icmp => Socket::new(domain, Type::DGRAM.nonblocking(), Some(ping))
                .or_else(|_| Socket::new(domain, Type::RAW.nonblocking(), Some(ping))),
        }?;
        match (&talk.device, &mut to) {
            (Some(device), SocketAddr::V6(to)) if to.ip().is_unicast_link_local() => {
                to.set_scope_id(if_nametoindex(&**device)?)
            }
            (Some(device), _) => socket.bind_device(Some(device.as_bytes()))?,
            _ => {}
        }
        if let Some(port) = talk.from {
            socket.set_reuse_address(true)?;
            socket.bind(&beside(to, port).into())?;
        }
        // A datagram that wants no reply needs no `connect`, which a filter may refuse alone.
        if talk.kind == Transport::Tcp || talk.turns.iter().any(|turn| turn.least > 0) {
            match socket.connect(&to.into()) {
                Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
                _ => {}
            }
        }
        let end = Instant::now() + milliseconds(talk.timeout_ms);
        Ok(Self {
            number,
            talk,
            socket,
            to: to.into(),
            end,
            replies: Vec::new(),
            unsaid: Vec::new(),
        })
    }

    fn awaits(&self) -> PollFlags {
        if self.replies.is_empty() || !self.unsaid.is_empty() {
            PollFlags::POLLOUT
        } else {
            PollFlags::POLLIN
        }
    }

    /// Does what its socket is ready for, and says whether the talk is over.
    fn step(&mut self) -> io::Result<bool> {
        let Some(reply) = self.replies.last_mut() else {
            return self.socket.take_error()?.map_or_else(|| self.next_turn(), Err);
        };
        if self.unsaid.is_empty() {
            let mut buffer = [0; 4096];
            match self.socket.read(&mut buffer)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                read => reply.extend(buffer[..read].iter().copied().map(char::from)),
            }
        } else {
            let sent = match self.talk.kind {
                Transport::Tcp => self.socket.send_with_flags(&self.unsaid, libc::MSG_NOSIGNAL),
                Transport::Udp | Transport::Icmp => self.socket.send_to(&self.unsaid, &self.to),
            };
            self.unsaid.drain(..sent?);
        }
        self.after_reply()
    }

    fn after_reply(&mut self) -> io::Result<bool> {
        let place = self.replies.len() - 1;
        let (turn, reply) = (&self.talk.turns[place], &self.replies[place]);
        let count = reply.chars().count();
        if self.unsaid.is_empty() && count >= turn.least && reply.contains(&turn.until) {
            let is_welcome =
                turn.begins.is_empty() || turn.begins.iter().any(|it| reply.starts_with(it));
            return if is_welcome { self.next_turn() } else { Ok(true) };
        }
        if count >= MOST_BYTES {
            return Err(Errno::EMSGSIZE.into());
        }
        // A peer that speaks another protocol may never send the rest.
        let fits = |it: &String| it.starts_with(reply) || reply.starts_with(it);
        Ok(turn.until.is_empty() && !turn.begins.is_empty() && !turn.begins.iter().any(fits))
    }

    fn next_turn(&mut self) -> io::Result<bool> {
        let Some(turn) = self.talk.turns.get(self.replies.len()) else { return Ok(true) };
        let bytes: Result<_, _> = turn.say.chars().map(u8::try_from).collect();
        self.unsaid = bytes.or(Err(Errno::EINVAL))?;
        if turn.relayed {
            let end = self.replies.iter().flat_map(|it| it.chars()).rev().take(2);
            let mut relay = self.to.as_socket().ok_or(Errno::EINVAL)?;
            relay.set_port(end.zip([0, 8]).map(|(byte, shift)| (byte as u16) << shift).sum());
            UdpSocket::bind(beside(relay, 0))?.send_to(&self.unsaid, relay)?;
            std::thread::sleep(RELAY_TIME);
            return Ok(true);
        }
        self.replies.push(String::new());
        self.after_reply()
    }
}
