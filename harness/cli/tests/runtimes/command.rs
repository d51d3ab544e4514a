//! The user's own command line as a runtime.

use sandproof_sandbox::{Command, Docker, Image, Signal, Workspace, hint};

use crate::rig::{Rig, binary, eventually, finish, fresh_tag, refusal, strict, tagged};
use crate::roles;

async fn rig(command: &str, stop: Option<&str>) -> Rig {
    let image = Image::build(binary()).unwrap();
    let mut id = None;
    if Command::needs_engine(command) {
        id = Some(Docker::connect().await.unwrap().load(&image).await.unwrap().reference);
    }
    Rig::of(Command::new(command, stop, &image, id).unwrap(), image).await
}

pub async fn the_command_gets_our_environment() {
    let mut child = roles::command(&std::env::current_exe().unwrap(), &["environment"]);
    child.env_clear().env("DECOY", "x");
    assert!(child.status().unwrap().success());
}

/// Runs with a decoy in its environment.
pub async fn look_at_the_environment() {
    let names = rig("{host_guest}", None)
        .await
        .value(&strict(), "return os.env().map((it) => it[0])")
        .await;
    assert_eq!(names, serde_json::json!(["DECOY"]));
}

pub async fn a_guest_that_does_not_start_gets_stderr_and_a_hint() {
    for (command, said, hinted) in [
        ("sandproof-no-such-program", "sandproof-no-such-program", "install that program"),
        ("sh -c 'echo the input device is not a TTY >&2; exit 1'", "status 1", "remove `-t`"),
        ("sh -c 'echo welcome; exec {host_guest}'", "began with 'w'", "only the guest"),
        ("sh -c 'head -c 60000 /dev/zero | tr -c x y >&2'", "stderr: yyy", "must run the guest"),
    ] {
        let detail = refusal(rig(command, None).await.start(&strict()).await).await.detail;
        assert!(
            detail.contains(said) && detail.contains(hinted) && detail.len() < 5000,
            "{detail}"
        );
    }
}

pub async fn a_kill_runs_the_stop_command_and_ends_the_group() {
    let (work, tag) = (Workspace::create().unwrap(), fresh_tag());
    let rig =
        rig("{host_guest}", Some(&format!("mkdir '{}/{{name}}'", work.path().display()))).await;
    finish(rig.running(&strict(), "").await).await;
    assert_eq!(
        work.path().read_dir().unwrap().count(),
        0,
        "a command that has ended is not stopped"
    );

    let body = format!(
        "os.spawn({{tag: '{tag}-d', lifeMs: 60000, work: 'sleep', detach: true}}); os.tag('{tag}'); os.sleep(60000)"
    );
    let mut sandbox = rig.running(&strict(), &body).await;
    let detached = || tagged(&format!("{tag}-d")).pop().and_then(rustix::process::Pid::from_raw);
    let left_the_group =
        || detached().is_some_and(|pid| rustix::process::getsid(Some(pid)) == Ok(pid));
    eventually("both are seen", async || tagged(&tag).len() == 1 && left_the_group()).await;
    sandbox.process.signal(Signal::Kill).await.unwrap();
    assert!(work.path().join(&sandbox.name).exists());
    assert_eq!(finish(sandbox).await.0.code, 137);
    eventually("the group ends", async || tagged(&tag).is_empty()).await;
    let survivor = detached().expect("survivors are left for the proofs");
    rustix::process::kill_process(survivor, rustix::process::Signal::KILL).unwrap();
}

pub async fn docker_run_works_and_a_missing_flag_is_hinted() {
    let sound = rig("docker run --rm -i --network none --name {name} {image}", None).await;
    assert_eq!(sound.value(&strict(), "return 6 * 7").await, 42);
    let deaf = rig("docker run --rm --network none {image}", None).await;
    let (_, output) = finish(deaf.start(&strict()).await.unwrap()).await;
    assert!(hint(&output).is_some_and(|hint| hint.contains("`-i`")), "{output}");
}
