//! A decoy secret goes into each place that takes foreign text, and comes out nowhere.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::desk::{Desk, Done};
use crate::impostors::{reply, serve};
use crate::trial;

const PROVE: &str =
    "prove --key ci.pem --deadline 2s --only playground-semantics --only no-credentials";

/// How many made-up secrets each place gets. They follow from their number, so each run has the same.
const ROUNDS: u8 = 3;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(no_line_tells_its_secret, []),
        trial!(no_failing_command_tells_a_secret, []),
        trial!(no_reply_tells_the_token, []),
        trial!(no_kubeconfig_or_manifest_tells_a_secret, []),
        trial!(init_writes_no_secret_and_its_pin_outlasts_one, []),
        trial!(no_child_gets_our_own_secrets, []),
    ]
}

/// A made-up secret. Its halves are sought apart, as a part of it is a leak too.
struct Decoy {
    halves: [String; 2],
    /// What lies between them where any character may.
    joint: &'static str,
}

fn decoys(place: &str) -> impl Iterator<Item = Decoy> {
    (0..ROUNDS).map(move |round| {
        let digits = hex::encode(Sha256::digest(format!("{place} {round}")));
        Decoy {
            halves: [0, 16].map(|at| format!("Q{}", &digits[at..at + 16])),
            joint: ["", "\"", "\\"][usize::from(round)],
        }
    })
}

impl Decoy {
    fn token(&self) -> String {
        format!("ghp_{}", self.halves.concat())
    }

    fn password(&self) -> String {
        self.halves.join(self.joint)
    }

    /// Looks in what was printed, in each file that was written, and in what was signed.
    #[track_caller]
    fn is_nowhere(&self, desk: &Desk, done: &Done) {
        let mut texts = vec![done.stdout.clone(), done.stderr.clone()];
        let files = fs::read_dir(desk.path("sandproof-out"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for file in files.chain(["sandproof.toml", "gate.toml"].map(|name| desk.path(name))) {
            texts.extend(fs::read_to_string(&file));
            texts.extend(payload(&file));
        }
        for (text, half) in
            texts.iter().flat_map(|text| self.halves.iter().map(move |half| (text, half)))
        {
            let line = text.lines().find(|line| line.contains(&half[..10]));
            assert_eq!(line.map(|line| &line[..line.floor_char_boundary(900)]), None);
        }
    }
}

fn payload(file: &Path) -> Option<String> {
    use base64::Engine;
    let envelope: serde_json::Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    String::from_utf8(base64::prelude::BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?)
        .ok()
}

/// `env` with the decoy in each way in which people type a secret, and then `rest`.
fn with_secrets(decoy: &Decoy, rest: &str) -> String {
    let [start, end] = &decoy.halves;
    let words = [
        format!("A={}", decoy.token()),
        format!("B=postgres://me:{start}@{end}@db/a"),
        format!("C=https://host/a?access_token={start}#{end}"),
        format!("DB_PASSWORD={}", decoy.password()),
    ];
    shell_words::quote(&format!("env {} {rest}", shell_words::join(words))).into()
}

fn no_line_tells_its_secret() {
    let desk = Desk::new();
    for decoy in decoys("line") {
        let [start, stop, collect, python] =
            ["{host_guest}", "true", "true", "sh -c 'cat >/dev/null'"]
                .map(|rest| with_secrets(&decoy, rest));
        let done = desk.run(&format!(
            "{PROVE} --sandbox-cmd {start} --stop-cmd {stop} --collect-cmd {collect} --json"
        ));
        decoy.is_nowhere(&desk, done.exits(1).says("no-credentials/token").says("A=[secret]"));
        decoy.is_nowhere(
            &desk,
            desk.run(&format!("{PROVE} --run-cmd {python} --stop-cmd {stop}")).exits(3),
        );
        decoy.is_nowhere(&desk, desk.run(&format!("{PROVE} {start}")).exits(2));
    }
}

fn no_failing_command_tells_a_secret() {
    let desk = Desk::new();
    for (decoy, filler) in decoys("stderr").zip([0, 485, 690]) {
        // Some of it lies where a message is cut short.
        let complain =
            format!("printf \"%{filler}s%s %s\" . \"$DB_PASSWORD\" \"$(cat token)\" >&2; exit 9");
        desk.write(
            "token",
            format!("{0} pg://me:{1}@db {0}", decoy.token(), decoy.halves.concat()),
        );
        let (early, late) = (complain.clone(), format!("echo; read request; {complain}"));
        for (flags, script) in [
            ("--sandbox-cmd", &early),
            ("--sandbox-cmd", &late),
            ("--run-cmd", &early),
            ("--sign-pub ci.pub.pem --sign-cmd", &early),
        ] {
            let line = shell_words::join(["sh", "-c", script]);
            let start = if flags.contains("--sign") { "prove" } else { PROVE };
            let mut command =
                desk.command(&format!("{start} {flags} {}", shell_words::quote(&line)));
            let done = Done::of(command.env("DB_PASSWORD", decoy.password()));
            assert!(filler > 0 || done.stderr.contains("[secret]"), "{done:#?}");
            decoy.is_nowhere(&desk, &done);
        }
    }
}

fn no_reply_tells_the_token() {
    let desk = Desk::new();
    for decoy in decoys("reply") {
        let said = format!("no such key: {} or {}", decoy.password(), decoy.token());
        let as_a_run = json!({"stdout": json!(said).to_string(), "returncode": 1});
        let as_a_report = json!({"overall": "fail", "fail_reason": "executor_error", "fail_detail": json!(said).to_string()});
        for (flag, body) in [
            ("--api snekbox --service", json!({"message": said}).to_string()),
            ("--api snekbox --service", as_a_run.to_string()),
            ("--api piston --service", said.replace('"', "&quot;")),
            ("--api judge0 --service", json!([said]).to_string()),
            ("--executor", as_a_report.to_string()),
            ("--executor", said.clone()),
        ] {
            let body: &'static str = body.leak();
            let url = serve(move |stream| reply(stream, "200 OK", body));
            let mut command = desk.command(&format!("{PROVE} {flag} {url}/#{}", decoy.halves[1]));
            decoy.is_nowhere(
                &desk,
                Done::of(command.env("SANDPROOF_TOKEN", decoy.password()))
                    .exits(3)
                    .says("[secret]"),
            );
        }
    }
}

fn no_kubeconfig_or_manifest_tells_a_secret() {
    let desk = Desk::new();
    for decoy in decoys("cluster") {
        let password = decoy.password();
        let pod = json!({"kind": "Pod", "spec": {"containers": [{"name": "a", "image": "i", "env": [{"name": "DB_PASSWORD", "value": password}]}]}});
        desk.write("pod.json", pod.to_string());
        let status = json!({"kind": "Status", "status": "Failure", "code": 422, "message": format!("invalid value {password:?}")});
        let status: &'static str = status.to_string().leak();
        let server = serve(move |stream| reply(stream, "422 No", status));
        let config = |user| {
            let named = |key: &str, value| json!([{"name": "a", key: value}]);
            let context = named("context", json!({"cluster": "a", "user": "a"}));
            let cluster = named("cluster", json!({"server": server}));
            json!({"current-context": "a", "clusters": cluster, "contexts": context, "users": named("user", user)}).to_string()
        };
        let plugin = |script: String| {
            config(
                json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}),
            )
        };
        desk.write("token", decoy.token());
        desk.write("bare", format!("{}\n", decoy.halves[1]));
        for (kubeconfig, cause) in [
            (
                format!("users:\n- name: a\n  user:\n    token: {}\n   bad: [", decoy.halves[0]),
                "line 5",
            ),
            (format!("users: {}", decoy.halves[0]), "does not parse"),
            (plugin("cat bare".into()), "no valid credential"),
            (plugin("cat bare; cat token >&2; exit 7".into()), "[secret]"),
            (config(json!({})), "invalid value"),
        ] {
            desk.write("kubeconfig", kubeconfig);
            for start in [PROVE, "doctor"] {
                let mut command = desk.command(&format!("{start} --kubernetes pod.json"));
                decoy.is_nowhere(
                    &desk,
                    Done::of(command.env("KUBECONFIG", desk.path("kubeconfig")))
                        .exits(3)
                        .says(cause),
                );
            }
        }
    }
}

fn init_writes_no_secret_and_its_pin_outlasts_one() {
    let (desk, decoys) = (Desk::new(), Vec::from_iter(decoys("init")));
    let flags = |decoy| format!("--sandbox-cmd {}", with_secrets(decoy, "{host_guest}"));
    let init = desk.run(&format!("init --profile agent --deadline 1s {}", flags(&decoys[0])));
    decoys[0].is_nowhere(&desk, init.exits(0).says("docker run -e NAME"));
    let next = "prove --config sandproof.toml --policy gate.toml --only playground-semantics";
    desk.run(next).exits(2).says("where a secret was");
    let again = desk.run(&format!("{next} {}", flags(&decoys[2])));
    assert!(!again.exits(1).stdout.contains("another target"), "{again:#?}");
}

fn no_child_gets_our_own_secrets() {
    let desk = Desk::new();
    let tell = "env >>seen; cat /proc/$PPID/environ >>seen; exit 1";
    desk.write(
        "pod.json",
        r#"{"kind": "Pod", "spec": {"containers": [{"name": "a", "image": "i"}]}}"#,
    );
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", tell]});
    let kubeconfig = json!({
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "users": [{"name": "a", "user": {"exec": exec}}],
    });
    desk.write("kubeconfig", kubeconfig.to_string());
    let (key, script) =
        (desk.read("ci.pem"), shell_words::quote(&format!("sh -c '{tell}'")).into_owned());
    for flags in [
        format!("--sign-pub ci.pub.pem --sign-cmd '{tell}'"),
        format!("--sandbox-cmd {script}"),
        format!("--run-cmd {script}"),
        "--kubernetes pod.json".into(),
    ] {
        desk.write("seen", "");
        let mut command = desk.command(&format!("prove {flags}"));
        command
            .env("SANDPROOF_TOKEN", "Wq3vhn2")
            .env("SANDPROOF_SIGNING_KEY", &key)
            .env("KUBECONFIG", "kubeconfig");
        Done::of(&mut command);
        let seen = desk.read("seen");
        assert!(
            seen.contains("KUBECONFIG=")
                && !seen.contains("Wq3vhn2")
                && !seen.contains(key.lines().nth(1).unwrap()),
            "{flags}"
        );
    }
}
