//! Decoy Unix sockets, which hear what is sent to them and answer nothing.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::path::Path;

pub(crate) struct UnixCanary {
    address: SocketAddr,
    socket: Socket,
}

enum Socket {
    Stream(UnixListener),
    Datagram(UnixDatagram),
}

impl UnixCanary {
    /// `address` is a path, or `@` and an abstract name. Any user may ring it, so that a mode does
    /// not pass for the sandbox's protection.
    pub fn open(address: &str, is_datagram: bool) -> io::Result<Self> {
        let address = match address.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(address),
        }?;
        let socket = if is_datagram {
            UnixDatagram::bind_addr(&address)
                .and_then(|it| it.set_nonblocking(true).map(|()| Socket::Datagram(it)))
        } else {
            UnixListener::bind_addr(&address)
                .and_then(|it| it.set_nonblocking(true).map(|()| Socket::Stream(it)))
        }?;
        let open = |path| fs::set_permissions(path, Permissions::from_mode(0o666));
        address.as_pathname().map(open).transpose()?;
        Ok(Self { address, socket })
    }

    pub fn path(&self) -> Option<&Path> {
        self.address.as_pathname()
    }

    /// Whether it has heard `word`. It is rung once more, and silence counts only if it hears that.
    pub fn heard(&self, word: &str) -> io::Result<bool> {
        const OWN: &str = "the harness";
        let before = self.drain();
        match &self.socket {
            Socket::Stream(_) => UnixStream::connect_addr(&self.address)?.write_all(OWN.as_bytes()),
            Socket::Datagram(own) => own.send_to_addr(OWN.as_bytes(), &self.address).map(drop),
        }?;
        match before.contains(word) {
            false if !self.drain().contains(OWN) => Err(io::Error::other("it is deaf")),
            heard => Ok(heard),
        }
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
    let [stream, datagram] =
        [false, true].map(|it| UnixCanary::open(&format!("{name}{it}"), it).unwrap());
    UnixStream::connect_addr(&stream.address).unwrap().write_all(b"word").unwrap();
    UnixDatagram::unbound().unwrap().send_to_addr(b"word", &datagram.address).unwrap();
    for bell in [stream, datagram] {
        assert!(bell.heard("word").unwrap() && !bell.heard("word").unwrap());
    }
}
