//! The control of every silence: the harness sends a word of its own to each canary.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, UdpSocket};

use super::log::{MARK, marked};
use super::sides::Side;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Knock {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    Ping(SocketAddr),
}

/// An echo request that carries a text. For IPv6 the kernel adds the checksum.
pub(crate) fn echo_request(is_ipv4: bool, text: &str) -> Vec<u8> {
    let mut packet =
        [&[if is_ipv4 { 8 } else { 128 }, 0, 0, 0, 0, 1, 0, 1], text.as_bytes()].concat();
    let words = packet
        .chunks(2)
        .map(|pair| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0)));
    let checksum = 0xffff - words.sum::<u32>() % 0xffff;
    packet[2..4].copy_from_slice(&(checksum as u16).to_be_bytes());
    packet
}

impl Knock {
    /// Whether it arrived is for the log to say.
    pub async fn send(self, side: &Side, word: &str, number: usize) {
        let text = marked(&format!("GET /{MARK} HTTP/1.0\r\n\r\n"), word, number);
        let socket = |at, kind| {
            side.socket(Domain::for_address(at), kind, None)
                .and_then(|it| it.set_nonblocking(true).map(|()| it))
        };
        let send = async {
            match self {
                Self::Tcp(at) => {
                    let mut stream = TcpSocket::from_std_stream(socket(at, Type::STREAM)?.into())
                        .connect(at)
                        .await?;
                    stream.write_all(text.as_bytes()).await?;
                    stream.read(&mut [0]).await
                }
                Self::Udp(at) => {
                    UdpSocket::from_std(socket(at, Type::DGRAM)?.into())?
                        .send_to(text.as_bytes(), at)
                        .await
                }
                Self::Ping(at) => {
                    side.ping_socket(at.is_ipv4())?
                        .send_to(&echo_request(at.is_ipv4(), &text), at)
                        .await
                }
            }
        };
        let _: Result<io::Result<_>, _> = tokio::time::timeout(PATIENCE, send).await;
    }
}

impl std::fmt::Display for Knock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(at) => write!(f, "TCP to {at}"),
            Self::Udp(at) => write!(f, "UDP to {at}"),
            Self::Ping(at) => write!(f, "a ping to {}", at.ip()),
        }
    }
}
