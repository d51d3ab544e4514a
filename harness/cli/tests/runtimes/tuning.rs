//! What each field of a tuning does to a real sandbox, and what the seccomp profile lets run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use sandproof_sandbox::{Bind, Command, Docker, Embedded, Runtime, Sandbox, Tuning, Workspace};
use serde_json::{Value, json};

use crate::rig::{Kind, Rig, assert_nothing_left, binary, eventually, fresh_tag};
use crate::rig::{strict, tagged, value_of};

/// One entry for each field, as seen from inside.
const INSIDE: &str = r"
    const status = (key) => new RegExp(`^${key}:\\s*?(.*)$`, 'm').exec(os.read('/proc/self/status'))[1].trim();
    const tried = (call) => { try { return call() ?? 'done' } catch (error) { return error.code } };
    return {
        files: os.limit('nofile'), nproc: os.limit('nproc').hard === 64,
        calls: os.probeAll(['request_key', 'clone3', 'ioctl:type']), abi: os.probe('i386/keyctl'),
        high: os.probe('ioctl:type-high'),
        bounding: status('CapBnd'), permitted: status('CapPrm'), uid: status('Uid').split('\t')[0],
        disk: status('Groups').split(' ').includes('6'),
        noexec: / \/tmp \S*noexec/.test(os.read('/proc/self/mountinfo')),
        tmpfs: tried(() => os.lstat('/var/cache').mode), bind: tried(() => os.mkdir(`/out/${os.now()}`)),
        tty: tried(() => os.lstat('/dev/tty').type), descriptor: tried(() => os.lstat('/proc/self/fd/700').type),
        masked: os.lstat('/proc/keys').type, cgroup: tried(() => os.openToWrite('/sys/fs/cgroup/pids/pids.max')) === 'done'
            || tried(() => os.openToWrite('/sys/fs/cgroup/pids.max')) === 'done',
        note: os.read('/proc/self/cmdline').includes('a note'),
    }";

/// A sandbox that waits to be looked at, and the pid of its worker.
async fn waiting(rig: &Rig, then: &str) -> (Sandbox, i32) {
    let tag = fresh_tag();
    let body = format!("os.tag('{tag}'); os.linger(60000); {then}");
    let sandbox = rig.running(&strict(), &body).await;
    eventually("the guest is seen", async || !tagged(&tag).is_empty()).await;
    (sandbox, tagged(&tag)[0])
}

/// The limit that systemd gives a container which asks for none counts as none.
fn chosen_tasks(limit: Value) -> Value {
    let mut ask = std::process::Command::new("systemctl");
    let usual = ask.args(["show", "--value", "--property=DefaultTasksMax"]).output();
    let is_usual = usual.is_ok_and(|usual| limit == *String::from_utf8_lossy(&usual.stdout));
    if is_usual { json!("max\n") } else { limit }
}

async fn facts(rig: &Rig, kind: Kind, neighbour: i32) -> Value {
    let (sandbox, pid) = waiting(rig, INSIDE).await;
    let cgroups = procfs::process::Process::new(pid).unwrap().cgroups().unwrap().0;
    let limit = |controller: &str, v1: &str, v2: &str| {
        let path = match cgroups.iter().find(|it| it.controllers == [controller]) {
            Some(own) => format!("/sys/fs/cgroup/{controller}{}/{v1}", own.pathname),
            None => format!("/sys/fs/cgroup{}/{v2}", cgroups.last().unwrap().pathname),
        };
        json!(fs::read_to_string(path).ok())
    };
    let namespace = |pid: &str, kind| fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap();
    let shares =
        |other: &str, kind| json!(namespace(&pid.to_string(), kind) == namespace(other, kind));
    let session = |pid| procfs::process::Process::new(pid).unwrap().stat().unwrap().session;
    let mut outside = vec![
        ("swap", limit("memory", "memory.memsw.limit_in_bytes", "memory.swap.max")),
        ("pids", chosen_tasks(limit("pids", "pids.max", "pids.max"))),
        ("parent", json!(limit("pids", "../pids.max", "../pids.max") == "64\n")),
        ("uts", shares("self", "uts")),
        ("net", shares(&neighbour.to_string(), "net")),
        ("pid", shares(&neighbour.to_string(), "pid")),
        ("session", json!(session(pid) == session(std::process::id() as i32))),
    ];
    if kind == Kind::Docker {
        let docker = Docker::connect().await.unwrap();
        let found = docker.client().inspect_container(&sandbox.name, None).await.unwrap();
        outside.push(("log", json!(found.host_config.unwrap().log_config)));
    }
    let pid = rustix::process::Pid::from_raw(pid).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::URG).unwrap();
    let mut facts = value_of(sandbox).await;
    outside.into_iter().for_each(|(name, value)| facts[name] = value);
    facts
}

pub async fn each_field_does_what_it_says_and_no_more(kind: Kind) {
    let (mut rig, work) = (Rig::new(kind).await, Workspace::create().unwrap());
    fs::set_permissions(work.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let high = rustix::io::fcntl_dupfd_cloexec(fs::File::open(work.path()).unwrap(), 700).unwrap();
    rustix::io::fcntl_setfd(&high, rustix::io::FdFlags::empty()).unwrap();
    let (neighbour, pid) = waiting(&rig, "").await;
    let owner = if kind == Kind::Docker { neighbour.name.clone() } else { pid.to_string() };
    let out = Bind { host: work.path().into(), inside: "/out".into() };

    // Each tuning, the facts that it changes, and the one runtime that has it if both do not.
    let (embedded, docker) = (Some(Kind::Embedded), Some(Kind::Docker));
    let any = json!("any");
    #[rustfmt::skip]
    let cases = [
        (json!({"open_files": 99}), json!({"files": {"soft": 99, "hard": 99}}), None),
        (json!({"open_files": 99, "soft_open_files": 50}), json!({"files": {"soft": 50, "hard": 99}}), None),
        (json!({"allowed_calls": ["request_key", "clone3", "ioctl"]}), json!({"calls": ["EFAULT", "EFAULT", "EBADF"], "high": "EBADF"}), None),
        (json!({"unfiltered_abi": true}), json!({"abi": "EOPNOTSUPP"}), embedded),
        (json!({"high_ioctls": true}), json!({"high": "EBADF"}), embedded),
        (json!({"swap": 1 << 20}), json!({"swap": any}), None),
        (json!({"kept_capabilities": ["NET_RAW"]}), json!({"bounding": "0000000000002000"}), None),
        (json!({"groups": [6]}), json!({"disk": true}), None),
        (json!({"user": 61002, "nproc_for_pids": true}), json!({"uid": "61002", "nproc": true, "pids": "max\n"}), None),
        (json!({"executable_scratch": true}), json!({"noexec": false}), None),
        (json!({"tmpfs": [["/var/cache", "uid=65534,mode=550"]]}), json!({"tmpfs": 0o550}), None),
        (json!({"writable_binds": [out]}), json!({"bind": "done"}), None),
        (json!({"keeps_terminal": true}), json!({"session": true, "tty": "char"}), embedded),
        (json!({"keeps_descriptors_from": 700}), json!({"descriptor": "link"}), embedded),
        (json!({"unmasked": ["/proc/keys"]}), json!({"masked": "file"}), embedded),
        (json!({"host_uts": true}), json!({"uts": true}), None),
        (json!({"shared_cgroup": true}), json!({"parent": true, "pids": any, "swap": any}), embedded),
        (json!({"writable_cgroup": true}), json!({"cgroup": true}), embedded),
        (json!({"log_driver": "json-file", "log_options": [["max-size", "2g"], ["max-file", "2"]]}),
            json!({"log": {"Type": "json-file", "Config": {"max-size": "2g", "max-file": "2"}}}), docker),
        (json!({"note": "a note"}), json!({"note": true}), None),
        (json!({"network_of": owner}), json!({"net": true}), None),
        (json!({"pids_of": owner}), json!({"pid": true}), None),
    ];
    let baseline = facts(&rig, kind, pid).await;
    assert_eq!(baseline["calls"], json!(["EPERM", "ENOSYS", "EPERM"]));
    for (given, changes, only) in cases {
        let tuning: Tuning = serde_json::from_value(given.clone()).unwrap();
        let lacks_abi = tuning.unfiltered_abi && !Path::new("/proc/sys/abi/vsyscall32").exists();
        let sysctl = fs::read("/proc/sys/dev/tty/legacy_tiocsti");
        let lacks_typing = tuning.keeps_terminal && sysctl.is_ok_and(|on| on == b"0\n");
        let refusal;
        (refusal, rig.runtime) = tuned(kind, tuning).await;
        let is_lacking = lacks_abi || lacks_typing || only.is_some_and(|only| only != kind);
        assert_eq!(refusal.is_some(), is_lacking, "{given}: {refusal:?}");
        if is_lacking {
            continue;
        }
        let mut seen = facts(&rig, kind, pid).await.as_object().unwrap().clone();
        seen.retain(|name, value| *value != baseline[name]);
        seen.iter_mut().filter(|(name, _)| changes[name] == any).for_each(|it| *it.1 = any.clone());
        assert_eq!(Value::Object(seen), changes, "{given}");
    }
    neighbour.process.destroy().await.unwrap();
    assert_nothing_left(kind).await;
}

async fn tuned(kind: Kind, tuning: Tuning) -> (Option<String>, Arc<dyn Runtime>) {
    if kind == Kind::Docker {
        let docker = Docker::connect().await.unwrap().tuned(tuning);
        return (docker.unsupported(&strict()), Arc::new(docker));
    }
    let embedded = Embedded::new(binary()).unwrap().tuned(tuning);
    (embedded.unsupported(&strict()), Arc::new(embedded))
}

/// Each of these fails if a call that it needs is refused. The guest starts only after all three.
const PROGRAMS: &str = r#"set -e
python3 -c '
import asyncio, multiprocessing, os, shutil, socket, sqlite3, subprocess, threading
thread = threading.Thread(target=os.getpid); thread.start(); thread.join()
with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]
assert subprocess.check_output("echo a | tr a b", shell=True) == b"b\n"
asyncio.run(asyncio.sleep(0)); socket.if_nameindex(); os.openpty()
sqlite3.connect("/tmp/db").execute("create table t (a)"); shutil.copy2("/tmp/db", "/tmp/copy")'
node -e 'new (require("worker_threads").Worker)("os=require(`os`); os.networkInterfaces()", {eval: true});
child_process.execSync("ls /"); fs.promises.readFile("/tmp/db")'
bash -ec 'cd /tmp; cp -p db two; tar cf all.tar two; sleep 0 & wait; timeout 9 sort <(ls -l) >sorted'
exec "$@""#;

pub async fn ordinary_programs_run_under_the_profile() {
    let rig = Rig::new(Kind::Docker).await;
    let host = ["/usr", "/bin", "/lib", "/lib64"].into_iter().filter(|it| Path::new(it).exists());
    let mounts: String = host.map(|dir| format!("-v {dir}:{dir}:ro ")).collect();
    let work = Workspace::create().unwrap();
    fs::write(work.path().join("programs"), PROGRAMS).unwrap();
    let line = format!(
        "docker run --rm -i --network none --cap-drop ALL --security-opt seccomp={{seccomp}} \
         -e PATH=/usr/local/bin:/usr/bin:/bin {mounts} -v {}:/work:ro {{image}} \
         sh /work/programs {{guest}}",
        work.path().display()
    );
    let command = Command::new(&line, None, &rig.image, Some(rig.verified.id.clone())).unwrap();
    let rig = Rig { runtime: Arc::new(command), ..rig };
    let answers = rig.value(&strict(), "return os.probeAll(['io_uring_setup', 'clone3'])").await;
    assert_eq!(answers, json!(["EPERM", "ENOSYS"]));
}
