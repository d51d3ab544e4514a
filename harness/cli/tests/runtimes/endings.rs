//! The ways in which a guest ends, and what a runtime says of each.

use std::time::Duration;

use sandproof_sandbox::{Exit, Signal, Spec};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::rig::{Kind, Rig, assert_nothing_left, eventually, finish, fresh_tag, strict, tagged};

pub async fn a_chosen_status_is_neither_oom_nor_a_fault(kind: Kind) {
    let rig = Rig::new(kind).await;
    for code in [0, 1, 125, 137] {
        let (exit, _) = finish(rig.running(&strict(), &format!("os.exit({code})")).await).await;
        assert_eq!(exit, Exit { code, out_of_memory: false });
    }
    assert_nothing_left(kind).await;
}

pub async fn an_oom_kill_is_reported(kind: Kind) {
    let (rig, spec) = (Rig::new(kind).await, Spec { memory: Some(32 << 20), ..strict() });
    for _ in 0..5 {
        let (exit, output) =
            finish(rig.running(&spec, "new Uint8Array(64 << 20).fill(1)").await).await;
        assert_eq!(exit, Exit { code: 137, out_of_memory: true }, "{output}");
    }
}

pub async fn sigterm_can_be_ignored_and_sigkill_cannot(kind: Kind) {
    let (rig, tag) = (Rig::new(kind).await, fresh_tag());
    let body = format!(
        "os.ignoreTerm(); os.closeStdio(); os.spawn({{tag: '{tag}', lifeMs: 60000, work: 'sleep', detach: true}});
         os.tag('{tag}'); os.sleep(60000)"
    );
    let mut sandbox = rig.running(&strict(), &body).await;
    eventually("both are seen", async || tagged(&tag).len() == 2).await;
    sandbox.process.signal(Signal::Terminate).await.unwrap();
    assert!(timeout(Duration::from_millis(200), sandbox.process.wait()).await.is_err());

    for _twice in 0..2 {
        sandbox.process.signal(Signal::Kill).await.unwrap();
        assert_eq!(sandbox.process.wait().await, Ok(Exit { code: 137, out_of_memory: false }));
        assert_eq!(tagged(&tag), [0; 0]);
    }
    sandbox.process.destroy().await.unwrap();
    assert_nothing_left(kind).await;
}

pub async fn an_unread_flood_can_be_destroyed(kind: Kind) {
    let (rig, tag) = (Rig::new(kind).await, fresh_tag());
    let body = format!(
        "os.tag('{tag}'); const text = 'x'.repeat(1 << 16); for (let i = 0; i < 1024; i++) os.write(1, text)"
    );
    let mut sandbox = rig.running(&strict(), &body).await;
    sandbox.stdout.read_exact(&mut vec![0; 1 << 20]).await.unwrap();
    // The guest could end only if something took its 64 MiB.
    assert!(timeout(Duration::from_secs(1), sandbox.process.wait()).await.is_err());
    assert_eq!(tagged(&tag).len(), 1);
    sandbox.process.destroy().await.unwrap();
    assert_eq!(tagged(&tag), [0; 0]);
    assert_nothing_left(kind).await;
}

pub async fn children_end_with_the_guest_among_host_pids(kind: Kind) {
    let (rig, tag) = (Rig::new(kind).await, fresh_tag());
    let body = format!(
        "os.spawn({{tag: '{tag}', lifeMs: 120000, work: 'sleep', detach: true}}); os.tag('{tag}-w'); os.linger(60000)"
    );
    let sandbox = rig.running(&Spec { private_pids: false, ..strict() }, &body).await;
    let worker = || tagged(&format!("{tag}-w")).pop().and_then(rustix::process::Pid::from_raw);
    eventually("both are seen", async || tagged(&tag).len() == 1 && worker().is_some()).await;
    rustix::process::kill_process(worker().unwrap(), rustix::process::Signal::URG).unwrap();
    assert_eq!(finish(sandbox).await.0.code, 0);
    assert_eq!(tagged(&tag), [0; 0]);
    assert_nothing_left(kind).await;
}
