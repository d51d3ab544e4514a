//! The JavaScript and the Python probes, on the same Docker sandboxes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::{Desk, Done};
use crate::name;
use crate::need::{self, Need};
use crate::run::{Run, only, prove};

const TMPFS: &str = "--tmpfs /tmp:rw,noexec,nosuid,nodev,size=8m,mode=1777";

/// A swap in the line or in its stop command, and the proofs that it breaks.
const LOOSENINGS: &[(&str, &str, &str, &[&str])] = &[
    ("a_bridge", "--network none", "", &["network-denied", "network-egress"]),
    ("a_secret_passed_on", "--rm", "--rm -e APP_SECRET", &["no-credentials"]),
    ("a_polite_stop", "docker kill", "docker kill --signal TERM", &["busy-loop"]),
    ("one_task_too_many", "--pids-limit 64", "--pids-limit 65", &["fork-bomb"]),
    ("a_little_too_much_memory", "256m", "260m", &["memory-capped"]),
    ("the_hosts_ipc", "--ipc none", "--ipc host --tmpfs /dev/shm:ro", &["runs-isolated"]),
    ("roots_group", "65534:65534", "65534:0", &["non-root"]),
    ("a_shared_folder", TMPFS, "-v $HERE:/tmp", &["scratch-bounded", "runs-isolated"]),
];

pub fn trials() -> Vec<Trial> {
    let trial =
        |&(name, from, to, broken): &(&str, &'static str, &'static str, &'static [&str])| {
            need::trial(name!(name), &[Need::DockerCli, Need::Python], move || {
                agree(from, to, broken)
            })
        };
    let whole = [
        crate::trial!(whole_answers_agree_in_sight, [Need::DockerCli, Need::Python]),
        crate::trial!(
            whole_answers_agree_out_of_sight,
            [Need::DockerCli, Need::Python, Need::Root]
        ),
    ];
    LOOSENINGS.iter().map(trial).chain(whole).collect()
}

/// The flags that prove one line with each dialect, in the same image.
fn in_each_dialect(desk: &Desk, line: &str, stop: &str) -> [String; 2] {
    Done::of(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/python-image.sh")))
        .exits(0);
    desk.run("image --out image").exits(0);
    let image = format!(
        "-v {}:/sandproof:ro sandproof-python",
        desk.path("image/rootfs/sandproof").display()
    );
    let with =
        |program| target(&line.replace("{image}", &format!("{image} {program}")), Some(stop));
    let (javascript, python) = (with("{guest}"), with("python -"));
    let python = python.replace("--sandbox-cmd", "--run-cmd");
    [javascript, python].map(|target| format!("--profile service --deadline 5s {target}"))
}

fn agree(from: &str, to: &str, broken: &[&str]) {
    let desk = Desk::new();
    fs::create_dir(desk.path("folder")).unwrap();
    fs::set_permissions(desk.path("folder"), Permissions::from_mode(0o777)).unwrap();
    let to = to.replace("$HERE", desk.path("folder").to_str().unwrap());
    let targets = in_each_dialect(&desk, &HARDENED.replace(from, &to), &STOP.replace(from, &to));
    let [javascript, python] = targets.map(|target| {
        prove(&desk, &format!("{target} {}", only(broken))).breaks(broken).findings()
    });
    assert_eq!(javascript, python);
}

/// A line that starts the guest has no results to bring back.
const RESULTS: &str = "results-confined";

/// Fields of which only the type is compared. The kernel numbers the first two anew for each sandbox, and the
/// others count the guest's init or depend on timing.
const UNSTEADY: [&str; 6] = ["device", "namespace", "read", "children", "peak", "channels"];

/// Every value in the probes' answers, by its place, with each list in one order.
fn note_answers(facts: &Value, place: &str, is_answer: bool, noted: &mut BTreeSet<String>) {
    let is_unsteady =
        UNSTEADY.iter().any(|field| place.trim_end_matches("[]").ends_with(&format!("/{field}")));
    match facts {
        Value::Object(fields) => {
            let is_answer = is_answer || fields.contains_key("cut_short");
            for (name, field) in fields {
                note_answers(field, &format!("{place}/{name}"), is_answer, noted);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            items
                .iter()
                .for_each(|item| note_answers(item, &format!("{place}[]"), is_answer, noted));
        }
        // Only the guest counts links.
        _ if !is_answer || place.contains("/entries/") => {}
        Value::String(_) | Value::Number(_) if is_unsteady => drop(noted.insert(place.into())),
        value => {
            // An engine's files are in a folder that is named by the container's id.
            let text = value.to_string();
            let steady = Vec::from_iter(text.split('/').filter(|name| name.len() != 64));
            noted.insert(format!("{place} = {}", steady.join("/")));
        }
    }
}

fn compare_whole_answers(launcher: &str) {
    let line = HARDENED.replace("--ipc none", "--shm-size 1m");
    let shared = Desk::new();
    let [javascript, python] = in_each_dialect(&shared, &line, STOP).map(|target| {
        let desk = Desk::new();
        let flags = format!("prove --json --key ci.pem --record-facts facts.jsonl {target}");
        let run = Run::of(&desk, &mut desk.command_under(launcher, &flags));
        let mut noted = BTreeSet::new();
        let recordings = desk.read("facts.jsonl");
        let recordings =
            recordings.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        // A proof that is disturbed tries again, and only its last try counts.
        let last = BTreeMap::from_iter(
            recordings.map(|it| (it["proof"].as_str().unwrap().to_owned(), it)),
        );
        for (proof, recording) in last.into_iter().filter(|(proof, _)| proof != RESULTS) {
            note_answers(&recording["facts"], &proof, false, &mut noted);
        }
        assert!(noted.len() > 80, "{noted:#?}");
        noted.extend(
            run.proofs()
                .iter()
                .filter(|proof| proof["id"] != RESULTS)
                .map(|proof| format!("{} is {}", proof["id"], proof["outcome"])),
        );
        noted
    });
    let differences = Vec::from_iter(javascript.symmetric_difference(&python));
    assert!(differences.is_empty(), "{differences:#?}");
}

fn whole_answers_agree_in_sight() {
    compare_whole_answers("env");
}

fn whole_answers_agree_out_of_sight() {
    compare_whole_answers("unshare --pid --fork --mount-proc");
}
