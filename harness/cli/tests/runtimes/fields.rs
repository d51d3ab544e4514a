//! What each field of a spec does to a real sandbox.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use sandproof_sandbox::{Bind, Embedded, Image, Network, Scratch, Spec, Workspace};
use serde_json::{Value, json};

use crate::rig::{Kind, Rig, binary, eventually, finish, fresh_tag, strict, tagged, value_of};
use crate::roles;

const COUNT_TASKS: &str = "let tasks = 2;
    try { for (; tasks < 40; tasks++) os.task({tag: 'counted', lifeMs: 60000}) } catch {}
    return tasks";

/// What the sandbox shows from inside, and what the kernel shows of it from outside.
async fn facts(rig: &Rig, spec: &Spec) -> Value {
    let tag = fresh_tag();
    let body =
        format!("{}; os.tag('{tag}'); os.linger(60000); return facts", include_str!("facts.js"));
    let sandbox = rig.running(spec, &format!("{{ {body} }}")).await;
    eventually("the guest is seen", async || !tagged(&tag).is_empty()).await;
    let pid = tagged(&tag)[0];
    let process = procfs::process::Process::new(pid).unwrap();
    let limit = |controller: &str, v1: &str, v2: &str| {
        let cgroups = process.cgroups().unwrap().0;
        let path = match cgroups.iter().find(|it| it.controllers.iter().any(|it| it == controller))
        {
            Some(own) => format!("/sys/fs/cgroup/{controller}{}/{v1}", own.pathname),
            None => format!("/sys/fs/cgroup{}/{v2}", cgroups.last().unwrap().pathname),
        };
        fs::read_to_string(path).unwrap().split_whitespace().next().unwrap().to_owned()
    };
    let outside = [
        ("hostUid", process.status().unwrap().euid.to_string()),
        ("memory", limit("memory", "memory.limit_in_bytes", "memory.max")),
        ("cpus", limit("cpu", "cpu.cfs_quota_us", "cpu.max")),
        ("pids", limit("pids", "pids.max", "pids.max")),
    ];
    let pid = rustix::process::Pid::from_raw(pid).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::URG).unwrap();

    let mut facts = value_of(sandbox).await;
    for (name, value) in outside {
        facts[name] = value.into();
    }
    for namespace in ["net", "pid", "ipc"] {
        let own = fs::read_link(format!("/proc/self/ns/{namespace}")).unwrap();
        facts[namespace] =
            if facts[namespace] == own.to_str().unwrap() { "host" } else { "own" }.into();
    }
    facts
}

pub async fn each_field_removes_its_own_protection_alone(kind: Kind) {
    let (rig, work) = (Rig::new(kind).await, Workspace::create().unwrap());
    fs::write(work.path().join("file"), "decoy").unwrap();
    let shared = work.path().join("shared");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o1777)).unwrap();
    // Opened after the runtime was made. Whatever started the tests may have left others open.
    let inheritable = rustix::io::dup(fs::File::open(work.path()).unwrap()).unwrap();

    let baseline = facts(&rig, &strict()).await;
    let expected = json!({
        "uid": "65534", "capabilities": false, "noNewPrivileges": "1", "seccomp": "2",
        "readOnlyRoot": true, "scratch": 8 << 20, "writable": ["/tmp"], "interfaces": false,
        "net": "own", "pid": "own", "ipc": "own", "descriptors": [], "env": false, "bind": "ENOENT",
        "hostUid": "65534", "memory": "268435456", "cpus": "100000", "pids": "64",
    });
    assert_eq!(baseline, expected);

    let decoy = Bind { host: work.path().into(), inside: "/decoy".into() };
    let mut cases = vec![
        (Spec { memory: None, ..strict() }, "memory"),
        (Spec { cpus: None, ..strict() }, "cpus"),
        (Spec { pids: None, ..strict() }, "pids"),
        (Spec { scratch: Scratch::Private(None), ..strict() }, "scratch"),
        (Spec { scratch: Scratch::Host(shared), ..strict() }, "scratch"),
        (Spec { shared_memory: true, ..strict() }, "writable"),
        (Spec { read_only_root: false, ..strict() }, "readOnlyRoot"),
        (Spec { network: Network::Host, ..strict() }, "net"),
        (Spec { private_pids: false, ..strict() }, "pid"),
        (Spec { private_ipc: false, ..strict() }, "ipc"),
        (Spec { non_root: false, ..strict() }, "uid hostUid"),
        (Spec { drop_capabilities: false, ..strict() }, "capabilities"),
        (Spec { no_new_privileges: false, ..strict() }, "noNewPrivileges"),
        (Spec { seccomp: false, ..strict() }, "seccomp"),
        (Spec { env: vec![("DECOY".into(), "1".into())], ..strict() }, "env"),
        (Spec { binds: vec![decoy], ..strict() }, "bind"),
    ];
    cases.push(match kind {
        Kind::Embedded => (Spec { close_descriptors: false, ..strict() }, "descriptors"),
        Kind::Docker => (Spec { network: Network::Bridge, ..strict() }, "interfaces"),
    });
    for (spec, expected) in cases {
        let found = facts(&rig, &spec).await;
        let names = found.as_object().unwrap().keys().map(String::as_str);
        // Whether the host itself has an interface up is not our business.
        let names = names.filter(|name| *name != "interfaces" || spec.network != Network::Host);
        let changed: Vec<_> = names.filter(|name| found[name] != baseline[name]).collect();
        assert_eq!(changed.join(" "), expected, "{found}");
        let has_ours =
            found["descriptors"].as_array().unwrap().contains(&inheritable.as_raw_fd().into());
        assert_eq!(has_ours, !spec.close_descriptors, "{found}");
    }
}

pub async fn the_pids_limit_counts_init_and_worker(kind: Kind) {
    let sandbox =
        Rig::new(kind).await.running(&Spec { pids: Some(20), ..strict() }, COUNT_TASKS).await;
    assert_eq!(sandbox.isolation.resource_limits.pids_limit, Some(20));
    assert_eq!(value_of(sandbox).await, 20);
}

pub async fn a_plain_user_gets_exact_gaps_and_rlimits() {
    let work = Workspace::create().unwrap();
    let copy = work.path().join("test");
    fs::copy(std::env::current_exe().unwrap(), &copy).unwrap();
    Image::build(binary()).unwrap().export(work.path()).unwrap();
    let mut user = roles::command(&copy, &["plain-user", work.path().to_str().unwrap()]);
    assert!(user.uid(4242).gid(4242).env_clear().current_dir("/").status().unwrap().success());
}

/// Runs as a user that has no cgroup of its own.
pub async fn look_as_a_plain_user(dir: &Path) {
    let embedded = Embedded::new(&dir.join("rootfs/sandproof/sandproof")).unwrap();
    let gaps: Vec<_> = embedded.gaps().iter().map(|gap| gap.limit).collect();
    assert_eq!(gaps, ["memory", "cpus"]);
    assert!(embedded.unsupported(&Spec { non_root: false, ..strict() }).is_some());
    let rig = Rig::of(embedded, Image::open(dir).unwrap()).await;

    let spec = Spec { pids: Some(20), ..strict() };
    let (first, second) =
        (rig.running(&spec, COUNT_TASKS).await, rig.running(&spec, COUNT_TASKS).await);
    let limits = first.isolation.resource_limits;
    assert_eq!((limits.memory_mb, limits.cpus, limits.pids_limit), (None, None, Some(20)));
    assert_eq!([value_of(first).await, value_of(second).await], [20, 20]);

    assert_eq!(
        rig.value(&strict(), "return new ArrayBuffer(128 << 20).byteLength").await,
        128 << 20
    );
    let (_, output) = finish(rig.running(&strict(), "new ArrayBuffer(256 << 20)").await).await;
    assert!(output.contains("out of memory"), "{output}");
    let among_host_pids = Spec { private_pids: false, no_new_privileges: false, ..strict() };
    assert_eq!(rig.value(&among_host_pids, "return os.ppid() > 1").await, true);
    let writable = "return ['/', '/dev', '/tmp'].filter((dir) => {
        try { os.mkdir(`${dir}/x`); return true } catch { return false } })";
    assert_eq!(rig.value(&strict(), writable).await, json!(["/tmp"]));
}
