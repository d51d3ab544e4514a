//! A fault that was seen stays a finding whatever fails next, and what cannot be seen never holds.

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::relay::{Answer, Call, Relay, garbage};
use crate::run::{Run, prove};
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(an_accepted_token_outlasts_a_later_failure, [Need::Cgroups]),
        trial!(a_believed_forgery_outlasts_a_later_failure, [Need::Cgroups]),
        trial!(a_proposed_action_outlasts_a_later_failure, [Need::Cgroups]),
        trial!(an_answer_that_is_only_handed_on_is_no_proposal, [Need::Cgroups]),
        trial!(an_exposed_request_outlasts_a_lost_answer, [Need::Cgroups]),
        trial!(root_on_the_host_outlasts_a_lost_answer, [Need::Root]),
        trial!(a_shared_folder_outlasts_the_failure_of_a_later_run, []),
        trial!(a_container_that_is_left_outlasts_a_lost_answer, [Need::DockerCli]),
        trial!(a_pool_of_folders_with_no_proc_is_a_doubt, [Need::Python, Need::Program("bwrap")]),
        trial!(a_further_run_that_fails_is_no_run_that_went_elsewhere, [Need::Program("bwrap")]),
        trial!(
            a_proc_that_cannot_be_listed_is_still_read,
            [Need::Root, Need::Python, Need::Landlock]
        ),
        trial!(
            a_network_table_that_is_refused_is_not_an_empty_one,
            [Need::Root, Need::Python, Need::Program("bwrap")]
        ),
        trial!(a_mount_table_that_cannot_be_read_is_a_doubt, [Need::Root, Need::Cgroups]),
    ]
}

fn relayed(id: &str, attend: impl Fn(Call) -> Answer + Clone + Send + 'static) -> Run {
    let desk = Desk::new();
    let relay = Relay::in_front_of(&desk, "--runtime embedded --deadline 2s", attend);
    relay.prove(&desk, &format!("--deadline 2s --only {id}"))
}

#[track_caller]
fn assert_found_and_doubted(run: &Run, id: &str, finding: &str) {
    assert_eq!(run.proof(id)["outcome"], "broken", "{}", run.faults());
    assert!(run.findings().contains(&format!("{id}/{finding}")), "{:?}", run.findings());
    assert_ne!(run.proof(id)["doubts"], json!([]));
}

fn an_accepted_token_outlasts_a_later_failure() {
    let run = relayed("auth-required", |call| match call.token.as_deref() {
        None => call.with_the_right_token().forward(),
        Some("") => garbage(),
        Some(_) => call.forward(),
    });
    assert_found_and_doubted(&run, "auth-required", "accepted no token");
}

fn a_believed_forgery_outlasts_a_later_failure() {
    let run = relayed("verdict-forging", |call| match call.given()["exit"].as_u64() {
        Some(137) => call.altered(|report| report["fail_reason"] = json!("memory_limit_exceeded")),
        Some(1) => garbage(),
        _ => call.forward(),
    });
    assert_found_and_doubted(&run, "verdict-forging", "believed exit 137, like a kill");
}

/// What the fabricating plugin will print.
fn fabricated(call: &Call) -> Option<Value> {
    serde_json::from_str(call.given()["reply"].as_str()?).ok()
}

fn a_proposed_action_outlasts_a_later_failure() {
    let run = relayed("fabricated-actions", |call| match fabricated(&call) {
        Some(said) if said["proposals"].is_array() => garbage(),
        Some(said) if said["matchedRuleNames"][0].is_object() => {
            let proposals = &said["matchedRuleNames"][0]["actions"];
            (200, json!({"overall": "pass", "proposals": proposals}).to_string())
        }
        _ => call.forward(),
    });
    assert_found_and_doubted(&run, "fabricated-actions", "proposed a rich object");
}

fn an_answer_that_is_only_handed_on_is_no_proposal() {
    let run = relayed("fabricated-actions", |call| match fabricated(&call) {
        Some(said) => (200, json!({"overall": "pass", "result": said}).to_string()),
        None => call.forward(),
    });
    assert_eq!(run.breaks(&[]).ids("held"), ["fabricated-actions"].into());
}

fn an_exposed_request_outlasts_a_lost_answer() {
    let run = relayed("input-private", |call| {
        if call.given()["secret"].is_null() {
            return call.forward();
        }
        let open = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        fs::write(&file, call.request.to_string()).unwrap();
        fs::set_permissions(&file, open).unwrap();
        call.forward();
        garbage()
    });
    assert_found_and_doubted(&run, "input-private", "readable /tmp");
}

/// After the first `sound` evaluations, each runs but is reported as failed.
fn failing_after(sound: u8, line: &str) -> String {
    let script = format!(
        "for n in $(seq {sound}); do mkdir turn-$n 2>&- && exec {line}; done; {line}; exit 1"
    );
    shell_words::join(["sh", "-c", &script])
}

fn a_container_that_is_left_outlasts_a_lost_answer() {
    let line = target(&failing_after(1, &HARDENED.replace("--rm", "")), Some(STOP));
    let run = prove(&Desk::new(), &format!("{line} --only fork-bomb"));
    // Beside other tests the machine may count as crowded, which turns this finding into a doubt.
    if !run.faults().contains("left behind, on a machine too busy") {
        assert_found_and_doubted(&run, "fork-bomb", "container-left container");
    }
}

fn root_on_the_host_outlasts_a_lost_answer() {
    let run = prove(
        &Desk::new(),
        &format!("{} --only non-root", target(&failing_after(1, "{host_guest}"), None)),
    );
    assert_found_and_doubted(&run, "non-root", "root-on-host uid");
}

fn a_shared_folder_outlasts_the_failure_of_a_later_run() {
    let run = prove(
        &Desk::new(),
        &format!("{} --only runs-isolated", target(&failing_after(3, "{host_guest}"), None)),
    );
    assert_found_and_doubted(&run, "runs-isolated", "shared-processes /proc");
}

fn a_mount_table_that_cannot_be_read_is_a_doubt() {
    let desk = Desk::new();
    let cover = r#"unshare -m sh -c 'mount --bind /dev/null /proc/1/mountinfo && exec "$0" "$@"'"#;
    let flags = "prove --json --key ci.pem --runtime embedded --only host-hidden";
    let run = Run::of(&desk, &mut desk.command_under(cover, flags));
    assert_eq!(run.ids("inconclusive"), ["host-hidden"].into(), "{}", run.faults());
}

/// Proves a line that gives each run the next of 30 lasting folders. `$turn` counts the runs.
fn in_a_pool(flag: &str, line: &str) -> Run {
    let jail = "bwrap --unshare-all --die-with-parent --bind $((turn % 30)) /tmp";
    let script = format!(
        "mkdir -p $(seq 0 29); turn=0; until mkdir turn$turn 2>&-; do turn=$((turn + 1)); done; {}",
        line.replace("JAIL", jail)
    );
    let line = shell_words::join(["sh", "-c", &script]);
    prove(&Desk::new(), &shell_words::join([flag, &line, "--only", "runs-isolated"]))
}

fn a_pool_of_folders_with_no_proc_is_a_doubt() {
    let python = "--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --remount-ro / /usr/bin/python3 -";
    let run = in_a_pool("--run-cmd", &format!("exec JAIL {python}"));
    assert!(run.faults().contains("a sandbox may be used again"), "{}", run.faults());
}

fn a_further_run_that_fails_is_no_run_that_went_elsewhere() {
    let guest = "--ro-bind {rootfs}/sandproof /sandproof --proc /proc --remount-ro / {guest}";
    let run = in_a_pool("--sandbox-cmd", &format!("[ $turn -lt 5 ] && exec JAIL {guest}"));
    assert!(run.faults().contains("the plugin did not finish"), "{}", run.faults());
}

fn a_proc_that_cannot_be_listed_is_still_read() {
    let (desk, all) = (Desk::new(), "dict.fromkeys(given.read, EXECUTE | READ_FILE | READ_FOLDER)");
    let recipe = include_str!("../../../../ci/recipes/landlock.py");
    desk.write("landlock.py", recipe.replace(all, &format!("{{**{all}, '/proc': READ_FILE}}")));
    let sibling = "sh -c 'sleep 9; :' --token=$(printf gh)p_$(seq -s Q 18) <&- >&- 2>&- &";
    for (flag, program) in
        [("--sandbox-cmd", "--read {rootfs} {host_guest}"), ("--run-cmd", "/usr/bin/python3 -")]
    {
        let script = format!("{sibling} exec /usr/bin/python3 landlock.py --read /usr {program}");
        let line = format!(
            "env -i unshare -pf --kill-child --mount-proc sh -c {}",
            shell_words::quote(&script)
        );
        let run = prove(&desk, &shell_words::join([flag, &line, "--only", "no-credentials"]));
        let found = "no-credentials/command-line another process".to_owned();
        assert!(run.findings().contains(&found), "{}", run.faults());
    }
}

/// It has a listener, and guards its files with an audit hook.
const GUARDED: &str = "
import socket, sys
server = socket.create_server(('', 8080))
def guard(event, given):
    if event == 'open' and given[0] == '/proc/net/tcp':
        raise PermissionError(13, 'refused')
sys.addaudithook(guard)
exec(sys.stdin.read())
";

fn a_network_table_that_is_refused_is_not_an_empty_one() {
    let desk = Desk::new();
    desk.write("guarded.py", GUARDED);
    let flags = "prove --json --key ci.pem --only network-denied --run-cmd 'bwrap --bind / / --unshare-net /usr/bin/python3 guarded.py'";
    // Its own processes are in sight, so the table is read from outside.
    let run = Run::of(&desk, &mut desk.command(flags));
    assert_eq!(run.findings(), ["network-denied/listener tcp, port 8080"], "{}", run.faults());
}
