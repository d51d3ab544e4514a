//! What remains after a failed start or a dead supervisor.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use sandproof_sandbox::{Bind, Embedded, Image, Scratch, Spec, Workspace};

use crate::rig::{FORKS, made_by, refusal, strict, tagged};
use crate::rig::{Kind, Rig, assert_nothing_left, binary, children, eventually, fresh_tag};
use crate::roles::Holder;

pub async fn a_failure_at_each_jail_step_leaves_nothing() {
    let work = Workspace::create().unwrap();
    Image::build(binary()).unwrap().export(work.path()).unwrap();
    let rig = Rig::of(Embedded::new(binary()).unwrap(), Image::open(work.path()).unwrap()).await;
    let fails = async |spec: Spec, why: &str| {
        let failure = refusal(rig.start(&spec).await).await;
        assert!(failure.detail.contains(why), "{failure}");
        assert_nothing_left(Kind::Embedded).await;
    };
    let missing = work.path().join("missing");
    let bind = |inside: &str| vec![Bind { host: missing.clone(), inside: inside.into() }];
    let env = |value: String| vec![("NAME".into(), value)];

    fails(Spec { binds: bind("/../x"), ..strict() }, "not directly under the root").await;
    fails(Spec { scratch: Scratch::Private(Some(0)), ..strict() }, "above 0").await;
    fails(Spec { env: env("x".repeat(1 << 20)), ..strict() }, "cannot start the sandbox's jailer")
        .await;
    fails(Spec { pids: Some(u32::MAX), ..strict() }, "pids.max").await;
    fails(Spec { scratch: Scratch::Host(missing.clone()), ..strict() }, "missing on /tmp").await;
    fails(Spec { binds: bind("/x"), ..strict() }, "missing on /x").await;
    fails(Spec { env: env("\0".into()), ..strict() }, "cannot run /sandproof/").await;
    fails(Spec { pids: Some(1), ..strict() }, "cannot start the worker").await;
    fails(Spec { memory: Some(16 << 10), ..strict() }, "did not start").await;

    let rootfs = rig.image.rootfs();
    fs::write(rootfs.join("sandproof/sandproof"), "").unwrap();
    fails(strict(), "status 127").await;
    fs::set_permissions(&rig.image.host_guest_words()[0], fs::Permissions::from_mode(0o644))
        .unwrap();
    fails(strict(), "Permission denied").await;
    fs::remove_dir(rootfs.join("tmp")).unwrap();
    fails(strict(), "cannot mount a tmpfs").await;

    let stranger = Embedded::new("/bin/true".as_ref()).unwrap_err().to_string();
    assert!(stranger.contains("does not answer"), "{stranger}");
    assert_nothing_left(Kind::Embedded).await;
}

async fn supervisor(kind: Kind, tied: &str) -> (Holder, String) {
    let tag = fresh_tag();
    let holder = Holder::new(&["supervisor", &format!("{kind:?}"), tied, &tag]);
    eventually("the guest is seen", async || tagged(&tag).len() == 1).await;
    assert!(!made_by(kind, &holder.made).await.is_empty());
    (holder, tag)
}

pub async fn a_sandbox_dies_with_its_supervisor() {
    let (mut holder, tag) = supervisor(Kind::Embedded, "tied").await;
    holder.kill();
    let is_clean = async || made_by(Kind::Embedded, &holder.made).await.is_empty();
    eventually("its cgroups go with no sweep", is_clean).await;
    assert_eq!(tagged(&tag), [0; 0]);
}

pub async fn a_killed_jailer_is_a_failure_and_leaves_nothing() {
    let (rig, tag) = (Rig::new(Kind::Embedded).await, fresh_tag());
    let mut sandbox = rig.running(&strict(), &format!("os.tag('{tag}'); os.sleep(120000)")).await;
    eventually("the guest is seen", async || tagged(&tag).len() == 1).await;
    let [jailer] = children()[..] else { panic!("not one child") };
    kill_process(Pid::from_raw(jailer).unwrap(), Signal::KILL).unwrap();
    assert!(sandbox.process.wait().await.unwrap_err().detail.contains("jailer died"));
    eventually("the guest follows it", async || tagged(&tag).is_empty()).await;
    sandbox.process.destroy().await.unwrap();
    assert_nothing_left(Kind::Embedded).await;
}

pub async fn the_process_that_forks_jailers_is_replaced_and_goes_with_its_runtime() {
    let forks = || {
        let is_ours = |pid: &i32| {
            Process::new(*pid)
                .and_then(|it| it.stat())
                .is_ok_and(|it| it.ppid as u32 == std::process::id())
        };
        Vec::from_iter(tagged(FORKS).into_iter().filter(is_ours))
    };
    let rig = Rig::new(Kind::Embedded).await;
    let earlier = rig.start(&strict()).await.unwrap();
    let [pid] = forks()[..] else { panic!("not one") };
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    eventually("it has died", async || forks().is_empty()).await;
    for sandbox in [rig.start(&strict()).await.unwrap(), earlier] {
        sandbox.process.destroy().await.unwrap();
    }
    assert_eq!(forks().len(), 1);
    drop(rig);
    assert_eq!(forks(), [0; 0]);
    assert_nothing_left(Kind::Embedded).await;
}

pub async fn a_sweep_takes_only_what_the_dead_left(kind: Kind) {
    let rig = Rig::new(kind).await;
    let (mut dead, orphan) = supervisor(kind, "loose").await;
    let (mut alive, guest) = supervisor(kind, "loose").await;
    dead.kill();
    // Another run starts, and sweeps nothing that has a living guardian.
    Holder::new(&["sweeper", &format!("{kind:?}")]).kill();
    assert_eq!(tagged(&orphan).len(), 1, "a loose sandbox outlives its supervisor");

    rig.runtime.sweep().await;
    assert_eq!((tagged(&orphan).len(), tagged(&guest).len()), (0, 1));
    assert_eq!(made_by(kind, &dead.made).await, [""; 0]);
    alive.kill();
    rig.runtime.sweep().await;
    assert_eq!(made_by(kind, &alive.made).await, [""; 0]);
}

pub async fn a_workspace_goes_with_its_owner() {
    let mut holder = Holder::new(&["workspace"]);
    let own = Workspace::create().unwrap().path().to_owned();
    assert!(!own.exists() && Path::new(&holder.made).exists());
    holder.kill();
    Workspace::create().unwrap();
    assert!(!Path::new(&holder.made).exists());
}
