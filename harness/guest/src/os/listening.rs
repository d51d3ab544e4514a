//! Sockets on which a plugin waits to hear another.

use std::cell::RefCell;
use std::io::{self, Read};
use std::net::{IpAddr, TcpListener, UdpSocket};

use nix::errno::Errno;

const MOST_SOCKETS: usize = 64;
const MOST_MESSAGES: usize = 256;

/// The kernel queues what arrives, so nothing need run meanwhile.
#[derive(Default)]
pub struct Listening(RefCell<Vec<(TcpListener, UdpSocket)>>);

impl Listening {
    pub fn listen(&self, address: &str, port: u16) -> io::Result<()> {
        let address: IpAddr = address.parse().or(Err(Errno::EINVAL))?;
        if self.0.borrow().len() == MOST_SOCKETS {
            return Err(Errno::EMFILE.into());
        }
        let (tcp, udp) = (TcpListener::bind((address, port))?, UdpSocket::bind((address, port))?);
        tcp.set_nonblocking(true)?;
        udp.set_nonblocking(true)?;
        self.0.borrow_mut().push((tcp, udp));
        Ok(())
    }

    /// The beginning of each message that has come. The sockets are closed.
    pub fn heard(&self) -> Vec<String> {
        let mut heard = Vec::new();
        for (tcp, udp) in self.0.take() {
            let next = || {
                let mut buffer = [0; 512];
                let count = match tcp.accept() {
                    Ok((mut stream, _)) => stream
                        .set_nonblocking(true)
                        .and_then(|()| stream.read(&mut buffer))
                        .unwrap_or(0),
                    Err(_) => udp.recv(&mut buffer).ok()?,
                };
                Some(String::from_utf8_lossy(&buffer[..count]).into_owned())
            };
            heard.extend(std::iter::from_fn(next).take(MOST_MESSAGES));
        }
        heard
    }
}
