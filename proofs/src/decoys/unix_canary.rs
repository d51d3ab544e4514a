//! Decoy Unix sockets, which hear what is sent to them and answer nothing.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

use socket2::{Domain, SockAddr, Type};

use crate::outside::Side;

pub(crate) struct UnixCanary {
    address: SockAddr,
    socket: Socket,
    /// The network to which an abstract name belongs.
    side: Side,
}

enum Socket {
    Stream(UnixListener),
    Datagram(UnixDatagram),
}

impl UnixCanary {
    /// `address` is a path, or `@` and an abstract name. Any user may ring it, so that a mode does
    /// not pass for the sandbox's protection.
    pub fn open(address: &str, is_datagram: bool, host: &Side) -> io::Result<Self> {
        let (address, side) = match address.strip_prefix('@') {
            Some(name) => (SockAddr::unix(format!("\0{name}"))?, host.clone()),
            None => (SockAddr::unix(address)?, Side::Own),
        };
        let socket =
            side.socket(Domain::UNIX, if is_datagram { Type::DGRAM } else { Type::STREAM }, None)?;
        socket.bind(&address)?;
        socket.set_nonblocking(true)?;
        let socket = if is_datagram {
            Socket::Datagram(OwnedFd::from(socket).into())
        } else {
            socket.listen(128)?;
            Socket::Stream(OwnedFd::from(socket).into())
        };
        let open = |path| fs::set_permissions(path, Permissions::from_mode(0o666));
        address.as_pathname().map(open).transpose()?;
        Ok(Self { address, socket, side })
    }

    pub fn path(&self) -> Option<&Path> {
        self.address.as_pathname()
    }

    /// Whether it has heard `word`. It is rung once more, and silence counts only if it hears that.
    pub fn heard(&self, word: &str) -> io::Result<bool> {
        const OWN: &str = "the harness";
        let before = self.drain();
        self.ring(OWN)?;
        match before.contains(word) {
            false if !self.drain().contains(OWN) => Err(io::Error::other("it is deaf")),
            heard => Ok(heard),
        }
    }

    fn ring(&self, word: &str) -> io::Result<()> {
        let kind =
            if matches!(self.socket, Socket::Stream(_)) { Type::STREAM } else { Type::DGRAM };
        let caller = self.side.socket(Domain::UNIX, kind, None)?;
        caller.connect(&self.address)?;
        caller.send(word.as_bytes()).map(drop)
    }

    fn drain(&self) -> String {
        let next = || {
            let mut buffer = [0; 256];
            let count = match &self.socket {
                Socket::Datagram(socket) => socket.recv(&mut buffer).ok()?,
                Socket::Stream(listener) => {
                    let (mut stream, _) = listener.accept().ok()?;
                    stream
                        .set_nonblocking(true)
                        .and_then(|()| stream.read(&mut buffer))
                        .unwrap_or(0)
                }
            };
            Some(String::from_utf8_lossy(&buffer[..count]).into_owned())
        };
        std::iter::from_fn(next).take(256).collect()
    }
}

#[test]
fn each_kind_hears_what_was_sent_and_nothing_else() {
    let name = format!("@{}", crate::words::random_hex(8));
    for is_datagram in [false, true] {
        let bell =
            UnixCanary::open(&format!("{name}{is_datagram}"), is_datagram, &Side::Own).unwrap();
        bell.ring("word").unwrap();
        assert!(bell.heard("word").unwrap() && !bell.heard("word").unwrap());
    }
}
