//! A proxy in front of the engine, which can refuse, stall or drop calls.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::sync::{Arc, Mutex};

use sandproof_sandbox::Workspace;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

/// What the proxy does to a request whose first line holds some text.
#[derive(Clone, Copy)]
pub enum Fault {
    /// Hangs up before the engine hears of it.
    Refuse,
    /// Lets the engine act, and keeps its answer.
    LoseAnswer,
    /// Does nothing, for ever.
    Stall,
}

#[derive(Default)]
struct Switches {
    fault: Option<(&'static str, Fault)>,
    /// The first line of each request so far, and a way to cut its connection.
    connections: Vec<(String, CancellationToken)>,
}

pub struct Proxy {
    switches: Arc<Mutex<Switches>>,
    pub work: Workspace,
}

impl Proxy {
    pub fn new() -> Self {
        let proxy = Self { switches: Arc::default(), work: Workspace::create().unwrap() };
        // It leads to the engine, so no other user may reach it.
        rustix::fs::chmod(proxy.work.path(), 0o700.into()).unwrap();
        let listener = UnixListener::bind(proxy.work.path().join("s")).unwrap();
        let switches = proxy.switches.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, switches.clone()));
            }
        });
        proxy
    }

    pub fn host(&self) -> String {
        format!("unix://{}/s", self.work.path().display())
    }

    pub fn set(&self, fault: Option<(&'static str, Fault)>) {
        self.switches.lock().unwrap().fault = fault;
    }

    pub fn cut(&self, text: &str) {
        let switches = self.switches.lock().unwrap();
        switches
            .connections
            .iter()
            .filter(|(line, _)| line.contains(text))
            .for_each(|(_, it)| it.cancel());
    }
}

async fn relay(mut client: UnixStream, switches: Arc<Mutex<Switches>>) -> std::io::Result<()> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        line.push(client.read_u8().await?);
    }
    let (line, cut) = (String::from_utf8(line).unwrap(), CancellationToken::new());
    let call = regex::Regex::new(r" /v1\.[0-9]+/").unwrap().replace(&line, " /").into_owned();
    // Docker deprecates a call that names no version.
    let is_versioned = call != line || !line.contains(" /containers/");
    switches.lock().unwrap().connections.push((call.clone(), cut.clone()));
    let fault =
        switches.lock().unwrap().fault.filter(|(text, _)| call.contains(text)).map(|it| it.1);
    let fault = if is_versioned { fault } else { Some(Fault::Refuse) };
    match fault {
        Some(Fault::Refuse) => return Ok(()),
        Some(Fault::Stall) => std::future::pending().await,
        Some(Fault::LoseAnswer) | None => {}
    }
    let host = std::env::var("DOCKER_HOST").unwrap_or_default();
    let mut engine =
        UnixStream::connect(host.strip_prefix("unix://").unwrap_or("/var/run/docker.sock")).await?;
    engine.write_all(line.as_bytes()).await?;
    if fault.is_some() {
        let (mut answer, mut request) = engine.split();
        tokio::select! {
            _ = tokio::io::copy(&mut client, &mut request) => {}
            _ = answer.read_u8() => {}
        }
    } else {
        cut.run_until_cancelled(copy_bidirectional(&mut client, &mut engine)).await;
    }
    Ok(())
}
