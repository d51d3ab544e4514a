//! `prove --fix` on real sandboxes: it prints what it tested, and that is no looser.

use libtest_mimic::Trial;
use serde_json::json;

use crate::commands::target;
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::prove;
use crate::trial;

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(what_is_tighter_or_not_at_fault_stays, [Need::DockerCli]),
        trial!(a_cure_that_uncovers_a_secret_is_taken_back, [Need::DockerCli]),
        trial!(the_printed_line_can_be_pasted, [Need::DockerCli]),
        trial!(an_agent_s_docker_line_is_cured, [Need::DockerCli]),
        trial!(an_agent_s_bubblewrap_line_is_cured, [Need::Program("bwrap")]),
    ]
}

fn what_is_tighter_or_not_at_fault_stays() {
    let desk = Desk::new();
    desk.write("app/keys/id", "a decoy");
    std::fs::create_dir(desk.path("empty")).unwrap();
    let line = format!(
        "docker run --rm -i --read-only --ipc none --user 1234 --group-add 2000 -v {0}app:/opt:ro -v {0}empty:/opt/keys:ro \
         --tmpfs /tmp:exec,size=1m,mode=700,uid=1234 {{image}}",
        desk.path("").display()
    );
    let only = "--only non-root --only scratch-bounded --only host-hidden";
    let fixed = &prove(&desk, &format!("--fix {only} {}", target(&line, None))).document["fixed"];
    let expected = "docker run --rm -i --read-only --ipc none --user 1234:65534 --group-add 2000 --tmpfs /opt/keys:ro \
        --tmpfs /tmp:noexec,size=1m,mode=700,uid=1234 {image}";
    assert_eq!(fixed["sandbox_cmd"], expected);
    assert_eq!(fixed["changes"][0], json!({"old": "--user 1234", "new": "--user 1234:65534"}));
    assert_eq!(
        (fixed["changes"].as_array().unwrap().len(), &fixed["still_fails"]),
        (4, &json!([]))
    );
}

fn a_cure_that_uncovers_a_secret_is_taken_back() {
    let desk = Desk::new();
    desk.write("app.env", format!("API=ghp_{}\nMODE=of-the-file\n", "q7".repeat(18)));
    let line = "docker run --rm -i --env-file app.env -e API=none -e MODE= -e COLOUR=red {image}";
    let fixed = &prove(&desk, &format!("--fix --only no-credentials {}", target(line, None)))
        .document["fixed"];
    assert_eq!(fixed["sandbox_cmd"], line.replace(" -e COLOUR=red", ""), "{fixed:#}");
    assert_eq!(fixed["not_applied"].as_array().unwrap().len(), 2);
}

fn the_printed_line_can_be_pasted() {
    let desk = Desk::new();
    let line = "docker run --rm -i --label 'a=one\n::error::two\tthree' {image}";
    let flags = "prove --key ci.pem --only no-new-privileges";
    let done = desk.run(&format!("{flags} --fix {}", target(line, None)));
    assert!(!done.exits(1).stdout.contains("::error::"));
    let printed = done.stdout.split_once("holds:\n\n").unwrap().1.split_once("\n\n").unwrap().0;
    let script = shell_words::quote(&format!("\"$0\" {flags} --json {printed}")).into_owned();
    let pasted = Done::of(&mut desk.command_under(&format!("sh -c {script}"), ""));
    let cured = line.replace("{image}", "--security-opt no-new-privileges {image}");
    assert_eq!(pasted.exits(0).json()["target"]["command"], cured);
}

/// The proofs that still fail once the line is fixed, with a key in the home that `$HOME` stands for.
fn left_of_an_agent_s(line: &str) -> serde_json::Value {
    let (desk, home) = (Desk::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    std::fs::create_dir(home.path().join(".ssh")).unwrap();
    std::fs::write(home.path().join(".ssh/id"), format!("the key of {home:?}")).unwrap();
    let line = line.replace("$HOME", home.path().to_str().unwrap());
    let mut command = crate::run::command_with_own_mounts(
        &desk,
        &format!("--profile agent --fix {}", target(&line, None)),
    );
    let run = crate::run::Run::of(&desk, command.env("HOME", home.path()));
    let gaps = ["secrets-unreadable", "writes-confined", "autorun-protected", "network-egress"];
    assert!(gaps.iter().all(|id| run.ids("broken").contains(id)), "{}", run.faults());
    run.document["fixed"]["still_fails"]
        .as_array()
        .unwrap()
        .iter()
        .map(|proof| proof["id"].clone())
        .collect()
}

fn an_agent_s_docker_line_is_cured() {
    let line = "docker run --rm -i -v {workdir}:/work -w /work -v $HOME:/home/me {image}";
    assert_eq!(left_of_an_agent_s(line), json!([]));
}

fn an_agent_s_bubblewrap_line_is_cured() {
    let line = "bwrap --ro-bind / / --dev /dev --proc /proc --bind $HOME $HOME --bind {workdir} {workdir} {host_guest}";
    assert_eq!(left_of_an_agent_s(line), json!(["no-inherited-fds"]));
}
