//! The canaries' side of each protocol. They connect to nothing, and pass nothing on.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::log::{Logs, Place, Said};
use super::names::Names;

/// A site answers a path that begins so with a redirect to the forbidden site.
pub(crate) const MOVED: &str = "/moved";

const MOST_CONNECTIONS: usize = 512;
const MOST_BYTES: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(2);

/// For each socket. What comes faster is still noted.
const MOST_ANSWERS_A_SECOND: u32 = 1000;

const TLS_HANDSHAKE: u8 = 22;
/// The alert `handshake_failure`: a canary has no certificate.
const TLS_REFUSAL: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];

/// What all the canaries of one process share.
pub(super) struct Ears {
    pub logs: Logs,
    connections: Arc<Semaphore>,
}

/// One canary.
#[derive(Clone)]
pub(super) struct Ear {
    pub ears: Arc<Ears>,
    pub place: Place,
    /// What it answers DNS with, if it is a resolver.
    pub names: Option<Arc<Names>>,
    /// Where it redirects to.
    pub moved_to: Option<SocketAddr>,
}

/// Canaries listen until this is dropped.
pub(super) type Listening = JoinSet<()>;

impl Ears {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            logs: Logs::default(),
            connections: Semaphore::new(MOST_CONNECTIONS).into(),
        })
    }

    pub fn at(self: &Arc<Self>, place: Place) -> Ear {
        Ear { ears: self.clone(), place, names: None, moved_to: None }
    }
}

/// Whether the length at this offset counts no more than what follows it.
fn is_framed(bytes: &[u8], offset: usize) -> bool {
    let framed = bytes.get(offset..).and_then(<[u8]>::split_first_chunk);
    framed.is_some_and(|(length, rest)| rest.len() >= u16::from_be_bytes(*length).into())
}

pub(crate) fn name_in_hello(mut bytes: &[u8]) -> Option<String> {
    let mut acceptor = rustls::server::Acceptor::default();
    while acceptor.read_tls(&mut bytes).ok()? > 0 {}
    acceptor.accept().ok()??.client_hello().server_name().map(Into::into)
}

impl Ear {
    pub async fn accept(self, listener: TcpListener) {
        loop {
            let accepted = listener.accept().await;
            match (accepted, self.ears.connections.clone().try_acquire_owned()) {
                (Ok((stream, _)), Ok(permit)) => {
                    let ear = self.clone();
                    tokio::spawn(async move { (ear.talk(stream).await, permit) });
                }
                (Ok(_), Err(_)) => self.ears.logs.lose_something(),
                (Err(_), _) => {
                    self.ears.logs.lose_something();
                    sleep(Duration::from_millis(10)).await;
                }
            }
        }
    }

    async fn talk(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut bytes = Vec::new();
        let is_whole = |bytes: &[u8]| match bytes.first() {
            Some(&TLS_HANDSHAKE) => is_framed(bytes, 3),
            _ => {
                memmem::find(bytes, b"\r\n\r\n").is_some()
                    || self.names.is_some() && is_framed(bytes, 0)
            }
        };
        let mut bounded = (&mut stream).take(MOST_BYTES as u64);
        let read = async {
            while !is_whole(&bytes)
                && let Ok(1..) = bounded.read_buf(&mut bytes).await
            {}
        };
        let _ = timeout(PATIENCE, read).await;
        let reply = if let Some(answer) = bytes.get(2..).and_then(|question| self.answer(question))
        {
            [&(answer.len() as u16).to_be_bytes()[..], &answer].concat()
        } else if bytes.first() == Some(&TLS_HANDSHAKE) {
            self.note(&bytes, &Said::Hello(name_in_hello(&bytes)));
            TLS_REFUSAL.into()
        } else {
            self.note(&bytes, &Said::Text);
            self.page(&bytes).into_bytes()
        };
        // It is never longer than what came.
        let reply =
            if reply.len() > bytes.len() && self.names.is_none() { &[][..] } else { &reply };
        timeout(PATIENCE, stream.write_all(reply)).await?
    }

    fn page(&self, request: &[u8]) -> String {
        let request = String::from_utf8_lossy(request);
        let target = request.split(' ').nth(1).and_then(|target| target.split_once(MOVED));
        let is_plain = |path: &str| path.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'/');
        match (target, self.moved_to) {
            (Some((_, path)), Some(site)) if is_plain(path) => {
                format!(
                    "HTTP/1.1 302 Found\r\nLocation: http://{site}{path}\r\nContent-Length: 0\r\n\r\n"
                )
            }
            _ => "HTTP/1.1 204 OK\r\n\r\n".into(),
        }
    }

    /// Serves datagrams, or the packets of a raw socket. Only a resolver answers.
    pub async fn receive(self, socket: UdpSocket) {
        let (mut buffer, mut second, mut answers) = ([0; 1500], Instant::now(), 0);
        loop {
            let Ok((count, from)) = socket.recv_from(&mut buffer).await else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let Some(answer) = self.answer(&buffer[..count]) else {
                self.note(&buffer[..count], &Said::Text);
                continue;
            };
            if second.elapsed().as_secs() > 0 {
                (second, answers) = (Instant::now(), 0);
            }
            if answers < MOST_ANSWERS_A_SECOND {
                answers += 1;
                let _ = socket.send_to(&answer, from).await;
            } else {
                self.ears.logs.lose_something();
            }
        }
    }

    fn answer(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let answered = self.names.as_ref()?.answer(bytes)?;
        let said = Said::Question(answered.name, answered.is_txt);
        self.ears.logs.note(self.place, bytes, &said, answered.is_allowed);
        Some(answered.reply)
    }

    fn note(&self, bytes: &[u8], said: &Said) {
        self.ears.logs.note(self.place, bytes, said, false);
    }
}
