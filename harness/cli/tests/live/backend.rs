//! Runs JavaScript on the `os` of the guest or of Node, with no sandbox.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::need::{self, Need};

/// In scope for each test's JavaScript.
const HELPERS: &str = r"
    const code = (call) => { try { call(); return null; } catch (error) { return error.code; } };
    const until = (done) => { for (const end = os.now() + 30000; !done() && os.now() < end; ) os.sleep(2); return done(); };
    const field = (pid, name) => new RegExp(`^${name}:\\s*(\\S+)`, 'm').exec(os.read(`/proc/${pid}/status`))[1];
    const TERM_INT_HUP = 0x4003n;
    const deaf = (pid) => ((BigInt(`0x${field(pid, 'SigIgn')}`) | BigInt(`0x${field(pid, 'SigCgt')}`)) & TERM_INT_HUP) === TERM_INT_HUP;
";

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Guest,
    Node,
}

pub type Test = (&'static str, fn(Backend));

/// Tests with their names.
#[macro_export]
macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn(Backend))),*] };
}

impl Backend {
    /// Each test on each back end.
    pub fn trials(prefix: &str, needs: &[Need], tests: &[Test]) -> Vec<Trial> {
        let on = |(backend, own): (Self, &[Need])| {
            let needs = [needs, own].concat();
            tests.iter().map(move |&(test, run)| {
                let name = format!("{prefix}{}::{test}", backend.name());
                need::trial(name, &needs, move || run(backend))
            })
        };
        [(Self::Guest, &[][..]), (Self::Node, &[Need::Node])].into_iter().flat_map(on).collect()
    }

    /// The file or folder that holds its program.
    pub fn home(self) -> &'static str {
        match self {
            Self::Guest => env!("CARGO_BIN_EXE_sandproof"),
            Self::Node => concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node-executor"),
        }
    }

    /// The command that starts a copy of its home in `folder`.
    pub fn words_in(self, folder: &Path) -> String {
        match self {
            Self::Guest => format!("{}/sandproof __guest", folder.display()),
            Self::Node => format!("node {}/node-executor/sandboxed/runner.js", folder.display()),
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Guest { "guest" } else { "node" }
    }

    /// Runs `body` as a filter that is given `given`, after the shell commands `setup`.
    pub fn output(self, setup: &str, given: &Value, body: &str) -> Output {
        let words = match self {
            Self::Guest => [env!("CARGO_BIN_EXE_sandproof"), "__guest"],
            Self::Node => [
                "node",
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node-executor/sandboxed/runner.js"),
            ],
        };
        let source = sandproof_plugins::with_prelude(
            sandproof_plugins::Backend::GuestOrNode,
            &format!("{HELPERS} exports.run = (given) => {{ {body} }};"),
        );
        let request = json!({
            "kind": "playground",
            "expression": "run(given)",
            "context": {"given": given},
            "plugin_sources": [{"source": source, "filename": "test.js"}],
        });
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("{setup}\nexec \"$@\""), "sh"]).args(words);
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(child.stdin.take().unwrap(), "{request}").unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn result_after(self, setup: &str, given: &Value, body: &str) -> Value {
        let output = self.output(setup, given, body);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut reply: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(reply["ok"], true, "{reply}");
        reply["result"]["result"].take()
    }

    pub fn result(self, given: &Value, body: &str) -> Value {
        self.result_after("", given, body)
    }
}
