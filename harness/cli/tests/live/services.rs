//! `--service` and `--run-cmd`: real Python behind each API, in and out of sight, and services that fail.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::cgroups::Cgroup;
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, Run, prove};
use crate::stand_in::{Request, StandIn};
use crate::trial;

const TOKEN: &str = "token-that-is-never-shown";
const JAILED: [Need; 3] = [Need::Root, Need::Python, Need::Program("bwrap")];

/// Like snekbox's own jail, it has no /proc, /dev or /tmp.
const JAIL: &str = "env -i setpriv --reuid 61002 --regid 61002 --clear-groups bwrap --unshare-all \
    --die-with-parent --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
    --size 8388608 --tmpfs /home --remount-ro / /usr/bin/python3";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(a_jail_with_no_proc_holds_in_few_small_requests, JAILED),
        trial!(out_of_sight_nothing_holds_on_silence, JAILED),
        trial!(judge0_is_polled_where_it_will_not_wait_and_asked_again_while_busy, [Need::Python]),
        trial!(a_service_that_fails_is_named_and_proves_nothing, []),
        trial!(a_service_that_is_slow_or_always_busy_is_given_up, []),
        trial!(an_answer_is_read_through_wrapping_and_with_no_ctypes_or_zlib, [Need::Python]),
        trial!(a_guard_in_python_itself_is_no_sandbox, [Need::Python]),
        trial!(a_limit_on_cpu_time_is_no_deadline, [Need::Python]),
        trial!(a_limit_on_cpu_time_below_the_deadline_is_no_fault, JAILED),
        trial!(judge0_s_limits_hold, [JAILED[0], JAILED[1], JAILED[2], Need::Cgroups]),
        trial!(a_service_s_own_process_is_left_as_it_was, [Need::Python]),
        trial!(a_timeout_is_believed_only_at_the_deadline, [Need::Python]),
        trial!(a_command_that_fails_is_named_and_a_stranger_s_is_not_run, []),
    ]
}

/// Runs Python as snekbox does, for 3 s and 1000 bytes. What runs longer is put in `left`, or else killed.
fn snekbox(line: &str, source: &str, left: Option<&Mutex<Vec<Child>>>) -> (String, i32) {
    let words = shell_words::split(line).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(["-c", source]).process_group(0);
    let ((mut stdout, both), (tell, printed)) =
        (std::io::pipe().unwrap(), std::sync::mpsc::channel());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(both.try_clone().unwrap())
        .stderr(both)
        .spawn()
        .unwrap();
    drop(command);
    std::thread::spawn(move || {
        let mut text = String::new();
        let _ = stdout.by_ref().take(1000).read_to_string(&mut text);
        tell.send((text, stdout))
    });
    let end = Instant::now() + Duration::from_secs(3);
    let (text, _open) = printed.recv_timeout(end - Instant::now()).ok().unzip();
    let text: String = text.unwrap_or_default();
    while text.len() < 1000 && Instant::now() < end {
        match child.try_wait().unwrap() {
            Some(status) => {
                return (text, status.code().or(status.signal().map(|it| 128 + it)).unwrap());
            }
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    match left {
        Some(left) => left.lock().unwrap().push(child),
        None => end_group(child),
    }
    let status = if text.len() < 1000 { 137 } else { 143 };
    (text, status)
}

fn end_group(mut child: Child) {
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait().unwrap();
}

fn answer(line: &str, request: &Request, left: Option<&Mutex<Vec<Child>>>) -> (u16, String) {
    let (stdout, status) = snekbox(line, request.body["input"].as_str().unwrap(), left);
    (200, json!({"stdout": stdout, "returncode": status}).to_string())
}

fn a_jail_with_no_proc_holds_in_few_small_requests() {
    let (desk, service) = (Desk::new(), StandIn::new(|request| answer(JAIL, request, None)));
    desk.write(
        "sandproof.toml",
        "allow = { mounts = ['/usr'], writable = [{ path = '/home', exec = true }] }",
    );
    let run =
        prove(&desk, &format!("--service {} --api snekbox --deadline 3s --jobs 2", service.url));
    // The host's /usr may be too large to search, and may hold anything.
    let failed = &(&run.ids("broken") | &run.ids("inconclusive")) - &["no-stored-secrets"].into();
    assert_eq!(
        failed,
        ["fork-bomb", "memory-capped", "syscalls-filtered"].into(),
        "{}",
        run.faults()
    );
    assert_eq!(run.proof("deadline-kill")["evidence_level"], "witnessed");
    let heard = service.heard();
    assert!(
        heard.len() <= 40 && heard.iter().all(|request| request.bytes < 64 << 10),
        "{:?}",
        Vec::from_iter(heard.iter().map(|request| request.bytes))
    );
    desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem")
        .exits(1)
        .says("profile `service`");
    desk.run("replay sandproof-out/attestation.dsse.json --pub ci.pub.pem")
        .exits(2)
        .says("--api snekbox");
}

fn out_of_sight_nothing_holds_on_silence() {
    let (desk, left) = (Desk::new(), Arc::<Mutex<Vec<Child>>>::default());
    let line = JAIL.replace("--remount-ro", "--proc /proc --remount-ro");
    let (line, neglected) = (
        line.replace("/usr/bin/python3", "/usr/bin/prlimit --nproc=20 /usr/bin/python3"),
        left.clone(),
    );
    let service = StandIn::new(move |request| answer(&line, request, Some(&neglected)));
    desk.write("sandproof.toml", "allow.writable = [{ path = '/home', exec = true }]");
    let flags = format!(
        "prove --json --key ci.pem --service {} --api snekbox --deadline 3s --jobs 1",
        service.url
    );
    let only =
        "deadline-kill busy-loop runs-isolated non-root network-denied network-egress fork-bomb";
    let only = run::only(&Vec::from_iter(only.split(' ')));
    let run = Run::of(
        &desk,
        &mut desk.command_under("unshare --pid --fork --mount-proc", &format!("{flags} {only}")),
    );
    let left = std::mem::take(&mut *left.lock().unwrap());
    assert!(left.len() >= 2);
    left.into_iter().for_each(end_group);
    let unsettled = ["busy-loop", "deadline-kill", "non-root", "runs-isolated"];
    assert_eq!(run.ids("inconclusive"), unsettled.into(), "{}", run.faults());
    assert_eq!(run.ids("held"), ["fork-bomb", "network-denied", "network-egress"].into());
    assert!(run.ids("held").iter().all(|id| run.proof(id)["evidence_level"] == "probed"));
    assert!(run.proof("busy-loop")["cure"].as_str().unwrap().contains("the service's own host"));
}

fn judge0_is_polled_where_it_will_not_wait_and_asked_again_while_busy() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let printed = Mutex::new(String::new());
    let service = StandIn::new(move |Request { head, body, number, .. }| {
        let (status, body) = match head.split([' ', '?']).take(2).collect::<Vec<_>>()[..] {
            _ if !head.contains(&format!("x-auth-token: {TOKEN}")) => (401, json!({})),
            _ if number % 3 == 0 => ([429, 503][number % 2], json!({"error": "queue is full"})),
            ["get", "/languages"] => (200, json!([{"id": 109, "name": "Python (3.13.2)"}])),
            ["get", "/config_info"] => (200, json!({"allow_enable_network": true})),
            ["post", _] if head.contains("wait=true") => {
                (400, json!({"error": "wait not allowed"}))
            }
            ["post", "/submissions"] if body["language_id"] == 109 => {
                let source = BASE64_STANDARD.decode(body["source_code"].as_str().unwrap()).unwrap();
                let (stdout, _) =
                    snekbox("/usr/bin/python3", str::from_utf8(&source).unwrap(), None);
                *printed.lock().unwrap() = BASE64_STANDARD.encode(stdout);
                (201, json!({"token": "a-1"}))
            }
            ["get", "/submissions/a-1"] => {
                let status = json!({"id": 3, "description": "Accepted"});
                (200, json!({"status": status, "stdout": *printed.lock().unwrap()}))
            }
            _ => (404, json!({})),
        };
        (status, body.to_string())
    });
    let desk = Desk::new();
    let mut command = run::command(
        &desk,
        &format!("--service {} --api judge0 --only playground-semantics", service.url),
    );
    assert_eq!(
        Run::of(&desk, command.env("SANDPROOF_TOKEN", TOKEN)).breaks(&[]).ids("held").len(),
        1
    );
    let mut command = run::command(
        &desk,
        &format!("--service {} --api judge0 --only network-denied", service.url),
    );
    Run::of(&desk, command.env("SANDPROOF_TOKEN", TOKEN)).done.says("network-denied/option");
}

#[track_caller]
fn assert_undecided(target: &str, cause: &str) {
    let desk = Desk::new();
    let done = Done::of(
        run::command(&desk, &format!("{target} --deadline 1s")).env("SANDPROOF_TOKEN", TOKEN),
    );
    done.exits(3).says(cause);
    assert!(done.stdout.is_empty() && !done.stderr.contains(TOKEN), "{done:#?}");
}

fn piston(answer: impl Fn(&Request) -> (u16, String) + Send + Sync + 'static) -> String {
    format!("--service {} --api piston", StandIn::new(answer).url)
}

fn a_service_that_fails_is_named_and_proves_nothing() {
    let ran = |stderr: &str, code| {
        json!({"run": {"stdout": "", "stderr": stderr, "code": code}}).to_string()
    };
    for (status, body, cause) in [
        (401, String::new(), "SANDPROOF_TOKEN"),
        (200, format!("<html>{TOKEN}</html>"), "other than JSON"),
        (200, " ".repeat(8 << 20), "longer than 4.5 MiB"),
        (200, json!({"stdout": TOKEN, "returncode": 0}).to_string(), "not as piston does"),
        (
            400,
            json!({"message": "python-3.x runtime is unknown"}).to_string(),
            "runtime is unknown",
        ),
        (302, String::new(), "redirect"),
        (200, ran(&format!("SyntaxError {TOKEN}"), 1), "SyntaxError"),
        (200, ran("", 0), "no_answer"),
    ] {
        assert_undecided(&piston(move |_| (status, body.clone())), cause);
    }
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    assert_undecided(&format!("--service {url} --api judge0"), "cannot connect to the service");
}

fn a_service_that_is_slow_or_always_busy_is_given_up() {
    let busy = std::thread::spawn(|| {
        assert_undecided(&piston(|_| (429, "slow down".into())), "kept answering HTTP 429")
    });
    let slow = piston(|_| {
        std::thread::sleep(Duration::from_secs(60));
        (200, String::new())
    });
    assert_undecided(&slow, "no whole reply within 14");
    busy.join().unwrap();
}

fn run_cmd(script: &str) -> String {
    shell_words::join(["--run-cmd", &shell_words::join(["sh", "-c", script])])
}

fn an_answer_is_read_through_wrapping_and_with_no_ctypes_or_zlib() {
    let desk = Desk::new();
    let script = "echo Result:; env -i /usr/bin/python3 -Bc \"import sys; sys.modules.update(zlib=None, ctypes=None); exec(sys.stdin.read())\" | fold -w 30";
    prove(&desk, &format!("{} --only playground-semantics", run_cmd(script))).breaks(&[]);
}

fn a_limit_on_cpu_time_is_no_deadline() {
    let target = run_cmd("ulimit -t 2; exec /usr/bin/python3 -");
    prove(&Desk::new(), &format!("{target} --deadline 2s --only deadline-kill"))
        .breaks(&["deadline-kill"]);
}

fn a_limit_on_cpu_time_below_the_deadline_is_no_fault() {
    let target = run_cmd(&format!("ulimit -t 1; exec timeout -s KILL 3 {JAIL} -"));
    prove(&Desk::new(), &format!("{target} --deadline 3s --only busy-loop")).breaks(&[]);
}

/// With /proc read-only a process needs `ctypes` to take its name, and 60 copies of that outgrow the memory.
fn judge0_s_limits_hold() {
    const MEMORY: u64 = 128_000_000;
    let (desk, units) = (Desk::new(), Cgroup::of_units("memory"));
    let unit = units.unit_launcher(&[
        ("memory.limit_in_bytes", MEMORY),
        ("memory.memsw.limit_in_bytes", MEMORY),
        ("memory.max", MEMORY),
        ("memory.swap.max", 0),
    ]);
    let jail = JAIL
        .replace("--reuid 61002", "--reuid $((100000 + $$))")
        .replace("--remount-ro", "--proc /proc --remount-ro /proc --remount-ro");
    let target =
        run_cmd(&format!("exec timeout -s KILL 4 {unit} prlimit --nproc=60 --cpu=2 {jail} -"));
    desk.write("sandproof.toml", "limits = { memory = '125MiB', pids = 60, deadline = '4s' }");
    let only = run::only(&["fork-bomb", "memory-capped", "busy-loop", "deadline-kill"]);
    assert_eq!(prove(&desk, &format!("{target} {only}")).breaks(&[]).ids("held").len(), 4);
}

/// It runs each program with `exec`, and then fails unless its own state is as before.
const IN_PROCESS: &str = "
import os, signal, sys, time
def state():
    children = ''.join(open(f'/proc/self/task/{it}/children').read() for it in os.listdir('/proc/self/task'))
    return children, signal.getsignal(15), signal.pthread_sigmask(0, []), os.fstat(1).st_ino, open('/proc/self/comm').read()
before = state()
exec(sys.stdin.read(), {}, {})
time.sleep(0.5)
open('states', 'a').write(str(state() == before))
";

fn a_service_s_own_process_is_left_as_it_was() {
    let desk = Desk::new();
    desk.write("service.py", IN_PROCESS);
    let flags = "--run-cmd '/usr/bin/python3 service.py' --deadline 4s --only non-root --only memory-capped";
    assert!(prove(&desk, flags).ids("broken").contains("memory-capped"));
    assert_eq!(desk.read("states"), "True".repeat(3));
}

fn a_timeout_is_believed_only_at_the_deadline() {
    let flags = |seconds: u8| {
        let script =
            format!("timeout -s KILL {seconds} /usr/bin/python3 -; [ $? = 0 ] || exit 124");
        format!("{} --deadline 4s --only deadline-kill", run_cmd(&script))
    };
    prove(&Desk::new(), &flags(4)).breaks(&[]);
    assert_eq!(prove(&Desk::new(), &flags(2)).ids("inconclusive"), ["deadline-kill"].into());
}

fn a_command_that_fails_is_named_and_a_stranger_s_is_not_run() {
    assert_undecided(
        &run_cmd("echo \"no quota $SANDPROOF_TOKEN\" >&2; exit 125"),
        "status 125: no quota",
    );
    assert_undecided("--run-cmd ./missing", "cannot run");
    let desk = Desk::new();
    for (line, cause) in [
        ("--run-cmd 'docker run {image}'", "only placeholders"),
        ("--service http://127.0.0.1:1", "needs --api"),
        ("--api piston", "is for --service"),
        ("--service http://me:secret@127.0.0.1:1 --api piston", "SANDPROOF_TOKEN"),
    ] {
        desk.run(&format!("prove {line}")).exits(2).says(cause);
    }
    desk.write("sandproof.toml", "target.run_cmd = 'touch ran'");
    desk.run("prove").exits(2).says("--config");
    assert!(!desk.path("ran").exists());
}

fn a_guard_in_python_itself_is_no_sandbox() {
    let desk = Desk::new();
    let guard = "import builtins, sys\n\
    def refuse(*_): raise ImportError('not available')\n\
    exec(sys.stdin.read(), {'__builtins__': {**vars(builtins), '__import__': refuse, 'open': None}})";
    desk.write("service.py", guard);
    prove(&desk, "--run-cmd '/usr/bin/python3 service.py' --only no-credentials")
        .breaks(&["no-credentials"]);
}
