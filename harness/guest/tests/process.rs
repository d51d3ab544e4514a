//! The guest as a process: ready mark, exit statuses, signals and the watchdog.
//!
//! This program is its own guest when its first argument is `__guest`, as the real binary is.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use libtest_mimic::{Arguments, Trial};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

macro_rules! trials {
    ($($test:ident),* $(,)?) => { vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) })),*] };
}

fn main() {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if args.first().is_some_and(|first| first == "__guest") {
        sandproof_guest::main(&args[1..]);
    }
    let trials = trials![
        a_request_is_answered_while_stdin_stays_open,
        a_whole_request_needs_no_final_newline,
        closing_stdin_early_is_a_failure_that_says_so,
        a_request_of_sixteen_mebibytes_is_answered,
        an_endless_line_is_refused,
        bad_arguments_are_refused_before_the_ready_mark,
        init_exits_with_the_status_of_the_worker,
        a_signal_that_ends_the_worker_adds_128,
        init_ignores_sigterm,
        the_watchdog_ends_a_worker_that_ignores_sigterm,
        the_watchdog_waits_for_the_request,
        the_worker_inherits_environment_and_descriptors_and_no_more,
        core_dumps_are_off,
        sigurg_sent_early_ends_a_later_linger,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// A guest that has given its ready mark.
struct Guest(Child);

impl Guest {
    fn command(args: &[&str]) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("__guest").args(args);
        command
    }

    fn start(args: &[&str]) -> Self {
        Self::launch(&mut Self::command(args))
    }

    fn launch(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut mark = [0];
        child.stdout.as_mut().unwrap().read_exact(&mut mark).unwrap();
        assert_eq!(&mark, b"\n");
        Self(child)
    }

    fn send(&mut self, text: &str) {
        self.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Sends a plugin whose filter is `body`, with the primitives as `os`.
    fn begin(&mut self, body: &str) {
        let source = format!("const os = sandproofGuest; exports.run = () => {{ {body} }};");
        let request = json!({"kind": "playground", "expression": "run()", "plugin_sources": [{"source": source}]});
        self.send(&format!("{request}\n"));
    }

    /// Runs `before`, learns the worker's pid, and leaves it running `after`.
    fn worker(&mut self, before: &str, after: &str) -> Pid {
        self.begin(&format!("{before}; os.write(2, String(os.pid()).padStart(10)); {after}"));
        let mut pid = [0; 10];
        self.0.stderr.as_mut().unwrap().read_exact(&mut pid).unwrap();
        Pid::from_raw(str::from_utf8(&pid).unwrap().trim().parse().unwrap())
    }

    fn finish(self) -> Output {
        self.0.wait_with_output().unwrap()
    }

    fn result(self) -> Value {
        let output = self.finish();
        assert_eq!(output.status.code(), Some(0), "{output:?}");
        let mut reply: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(reply["ok"], true, "{reply}");
        reply["result"]["result"].take()
    }
}

fn a_request_is_answered_while_stdin_stays_open() {
    let mut guest = Guest::start(&[]);
    guest.send("{\"kind\":\"playground\",\"expression\":\"7\"}\n");
    let _open = guest.0.stdin.take();
    let output = guest.finish();
    assert_eq!(
        str::from_utf8(&output.stdout).unwrap(),
        r#"{"ok":true,"result":{"result":7,"trace":[]}}"#
    );
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

fn a_whole_request_needs_no_final_newline() {
    let mut guest = Guest::start(&[]);
    guest.send(r#"{"kind":"playground","expression":"7"}"#);
    assert_eq!(guest.result(), 7);
}

fn closing_stdin_early_is_a_failure_that_says_so() {
    for sent in ["", r#"{"kind":"play"#] {
        let mut guest = Guest::start(&["--watchdog-ms", "60000"]);
        guest.send(sent);
        let output = guest.finish();
        assert_eq!((output.status.code(), output.stdout), (Some(1), Vec::new()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("stdin closed before a request"));
    }
}

fn a_request_of_sixteen_mebibytes_is_answered() {
    let mut guest = Guest::start(&[]);
    let text = "x".repeat(16 << 20);
    guest.send(&format!("{{\"kind\":\"playground\",\"expression\":\"a | length\",\"context\":{{\"a\":\"{text}\"}}}}\n"));
    assert_eq!(guest.result(), 16 << 20);
}

fn an_endless_line_is_refused() {
    let mut guest = Guest::start(&[]);
    assert!(
        std::io::copy(&mut std::io::repeat(b' ').take(64 << 20), guest.0.stdin.as_mut().unwrap())
            .is_err()
    );
    assert!(String::from_utf8_lossy(&guest.finish().stderr).contains("longer than"));
}

fn bad_arguments_are_refused_before_the_ready_mark() {
    for args in [&["--watchdog-ms"][..], &["--watchdog-ms", "-1"], &["--help"]] {
        let output = Guest::command(args).output().unwrap();
        assert_eq!((output.status.code(), output.stdout), (Some(2), Vec::new()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("--watchdog-ms N"));
    }
}

fn init_exits_with_the_status_of_the_worker() {
    let mut guest = Guest::start(&[]);
    guest.begin("os.exit(125)");
    let output = guest.finish();
    assert_eq!((output.status.code(), output.stdout), (Some(125), Vec::new()));
}

fn a_signal_that_ends_the_worker_adds_128() {
    let mut guest = Guest::start(&[]);
    kill(guest.worker("", "os.sleep(60000)"), Signal::SIGTERM).unwrap();
    assert_eq!(guest.finish().status.code(), Some(128 + 15));
}

fn init_ignores_sigterm() {
    let mut guest = Guest::start(&[]);
    let init = guest.0.id();
    kill(Pid::from_raw(init.cast_signed()), Signal::SIGTERM).unwrap();
    guest.begin("return os.ppid()");
    assert_eq!(guest.result(), init);
}

fn the_watchdog_ends_a_worker_that_ignores_sigterm() {
    let mut guest = Guest::start(&["--watchdog-ms", "200"]);
    guest.begin("os.ignoreTerm(); while (os.now() < 60000);");
    // The pipes close only once the worker is dead, and one that lived on would have replied.
    let output = guest.finish();
    assert_eq!((output.status.code(), output.stdout), (Some(124), Vec::new()));
}

fn the_watchdog_waits_for_the_request() {
    let mut guest = Guest::start(&["--watchdog-ms", "1"]);
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(guest.0.try_wait().unwrap(), None);
    guest.begin("os.sleep(60000)");
    assert_eq!(guest.finish().status.code(), Some(124));
}

fn the_worker_inherits_environment_and_descriptors_and_no_more() {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", r#"exec "$0" __guest --watchdog-ms 60000 9</"#])
        .arg(std::env::current_exe().unwrap());
    let mut guest = Guest::launch(shell.env("DECOY", "a=b"));
    guest.begin(
        "const target = (fd) => { try { return [[fd, os.readlink(`/proc/self/fd/${fd}`)]]; } catch { return []; } };
         return [Object.fromEntries(os.env()).DECOY, os.list('/proc/self/fd').filter((fd) => fd > 2).flatMap(target)];",
    );
    let (decoy, mut open): (String, Vec<(String, PathBuf)>) =
        serde_json::from_value(guest.result()).unwrap();
    // Whatever started the tests may have left descriptors open too.
    open.retain(|(fd, target)| {
        std::fs::read_link(format!("/proc/self/fd/{fd}")).ok().as_ref() != Some(target)
    });
    assert_eq!((decoy, open), ("a=b".into(), vec![("9".into(), "/".into())]));
}

fn core_dumps_are_off() {
    let mut guest = Guest::start(&[]);
    guest.begin(
        r"return /core file size +(\S+) +(\S+)/.exec(os.read('/proc/self/limits')).slice(1)",
    );
    assert_eq!(guest.result(), json!(["0", "0"]));
}

fn sigurg_sent_early_ends_a_later_linger() {
    let mut guest = Guest::start(&[]);
    let wait_for_signal = r"while (/ShdPnd:\s0+\n/.test(os.read('/proc/self/status')) && os.now() < 60000) os.sleep(1);";
    let worker = guest.worker(
        "const before = os.linger(1)",
        &format!("{wait_for_signal} return [before, os.linger(0)]"),
    );
    kill(worker, Signal::SIGURG).unwrap();
    assert_eq!(guest.result(), json!([false, true]));
}
