//! An engine that refuses, stalls or drops, behind a proxy of the test's own.

use std::time::Duration;

use sandproof_protocol::FailReason;
use sandproof_sandbox::{Bind, Docker, Image, Signal, Spec, Workspace, unique_name};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;

use crate::proxy::{Fault, Proxy};
use crate::rig::{Kind, Rig, assert_nothing_left, binary, eventually, fresh_tag};
use crate::rig::{made_by, refusal, strict, tagged};

async fn rig_behind(proxy: &Proxy, patience: Duration) -> Rig {
    let image = Image::build(binary()).unwrap();
    Docker::connect().await.unwrap().load(&image).await.unwrap();
    Rig::on(Docker::connect_to(&proxy.host(), patience).await.unwrap(), image).await
}

pub async fn a_refusal_of_each_call_leaves_nothing() {
    let proxy = Proxy::new();
    let rig = rig_behind(&proxy, crate::rig::PATIENCE).await;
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
    let rig = rig_behind(&proxy, Duration::from_secs(8)).await;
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
    let rig = rig_behind(&proxy, crate::rig::PATIENCE).await;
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
