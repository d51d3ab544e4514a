//! An engine that refuses, stalls or drops, behind a proxy of the test's own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sandproof_protocol::FailReason;
use sandproof_sandbox::{Bind, Docker, Image, Signal, Spec, Workspace, unique_name};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use crate::rig::{Kind, Rig, assert_nothing_left, binary, eventually, fresh_tag};
use crate::rig::{made_by, refusal, strict, tagged};

/// What the proxy does to a request whose first line holds some text.
#[derive(Clone, Copy)]
enum Fault {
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

struct Proxy {
    switches: Arc<Mutex<Switches>>,
    work: Workspace,
}

impl Proxy {
    fn new() -> Self {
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

    fn host(&self) -> String {
        format!("unix://{}/s", self.work.path().display())
    }

    async fn rig(&self, patience: Duration) -> Rig {
        let image = Image::build(binary()).unwrap();
        Docker::connect().await.unwrap().load(&image).await.unwrap();
        Rig::on(Docker::connect_to(&self.host(), patience).await.unwrap(), image).await
    }

    fn set(&self, fault: Option<(&'static str, Fault)>) {
        self.switches.lock().unwrap().fault = fault;
    }

    fn cut(&self, text: &str) {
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
    switches.lock().unwrap().connections.push((line.clone(), cut.clone()));
    let fault =
        switches.lock().unwrap().fault.filter(|(text, _)| line.contains(text)).map(|it| it.1);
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

pub async fn a_refusal_of_each_call_leaves_nothing() {
    let proxy = Proxy::new();
    let rig = proxy.rig(crate::rig::PATIENCE).await;
    for call in ["/create", "/attach", "GET /containers/", "/start"] {
        for fault in [Fault::Refuse, Fault::LoseAnswer] {
            proxy.set(Some((call, fault)));
            assert_eq!(refusal(rig.start(&strict()).await).await.reason, FailReason::ExecutorError);
            assert_nothing_left(Kind::Docker).await;
        }
    }
    proxy.set(None);
    let missing = Bind { host: proxy.work.path().join("missing"), inside: "/x".into() };
    for spec in [Spec { binds: vec![missing], ..strict() }, Spec { pids: Some(1), ..strict() }] {
        refusal(rig.start(&spec).await).await;
        assert_nothing_left(Kind::Docker).await;
    }
    assert_eq!(rig.value(&strict(), "return 6 * 7").await, 42);
}

pub async fn a_stalled_engine_is_a_failure_until_it_recovers() {
    let proxy = Proxy::new();
    let rig = proxy.rig(Duration::from_secs(8)).await;
    let mut watched = rig.running(&strict(), "os.sleep(60000)").await;
    let (mut signalled, destroyed) =
        (rig.start(&strict()).await.unwrap(), rig.start(&strict()).await.unwrap());

    proxy.set(Some(("", Fault::Stall)));
    let (spec, host) = (strict(), proxy.host());
    let failures = tokio::join!(
        async { rig.runtime.verify(&rig.verified.pin).await.unwrap_err().detail },
        async { refusal(rig.start(&spec).await).await.detail },
        async { watched.process.wait().await.unwrap_err().detail },
        async { signalled.process.signal(Signal::Kill).await.unwrap_err().detail },
        async { destroyed.process.destroy().await.unwrap_err().detail },
        async { Docker::connect_to(&host, Duration::from_secs(1)).await.unwrap_err().to_string() },
    );
    for failure in <[String; 6]>::from(failures) {
        assert!(failure.contains("no answer within"), "{failure}");
    }
    assert_eq!(made_by(Kind::Docker, &unique_name()).await.len(), 3);

    proxy.set(None);
    watched.process.destroy().await.unwrap();
    signalled.process.destroy().await.unwrap();
    assert_eq!(rig.value(&strict(), "return 6 * 7").await, 42);
    eventually("the failed removal is made up for", async || {
        made_by(Kind::Docker, &unique_name()).await.is_empty()
    })
    .await;
}

pub async fn a_dropped_connection_is_no_exit_and_no_end_of_output() {
    let (proxy, tag) = (Proxy::new(), fresh_tag());
    let rig = proxy.rig(crate::rig::PATIENCE).await;
    let mut sandbox = rig.running(&strict(), &format!("os.tag('{tag}'); os.sleep(60000)")).await;
    eventually("the guest is seen", async || tagged(&tag).len() == 1).await;

    proxy.cut("/attach");
    assert!(sandbox.stdout.read_to_end(&mut Vec::new()).await.is_err());
    assert!(sandbox.stderr.read_to_end(&mut Vec::new()).await.is_err());
    let keep_cutting = eventually("the wait fails", async || {
        proxy.cut("/wait");
        false
    });
    tokio::select! {
        waited = sandbox.process.wait() => assert_eq!(waited.unwrap_err().reason, FailReason::ExecutorError),
        () = keep_cutting => {}
    }
    sandbox.process.destroy().await.unwrap();
    assert_nothing_left(Kind::Docker).await;
}

pub async fn a_missing_engine_is_named() {
    let work = Workspace::create().unwrap();
    drop(UnixListener::bind(work.path().join("closed")).unwrap());
    for name in ["missing", "closed"] {
        let host = format!("unix://{}/{name}", work.path().display());
        let error = Docker::connect_to(&host, crate::rig::PATIENCE).await.unwrap_err().to_string();
        assert!(error.contains(&host) && error.contains("DOCKER_HOST"), "{error}");
    }
}
