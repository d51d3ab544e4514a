//! `init` and `prove --fix`: from nothing to a green gate.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::commands::{STOP, target};
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, prove};
use crate::trial;

const SOUND: &str = "docker run --rm -i --name {name} --network none --read-only --cap-drop ALL \
    --security-opt no-new-privileges --user 65534:65534 --log-driver none";

const JAIL: &str = "bwrap --unshare-all --ro-bind {rootfs} / --proc /proc --dev /dev";

pub fn trials() -> Vec<Trial> {
    let bwrap = [Need::Program("bwrap"), Need::Root];
    vec![
        trial!(plain_docker_is_fixed_and_then_goes_green_in_three_commands, [Need::DockerCli]),
        trial!(another_image_and_other_limits_go_green_in_three_commands, [Need::DockerCli]),
        trial!(an_agent_s_container_goes_green_in_three_commands, [Need::DockerCli]),
        trial!(a_jail_that_can_write_its_working_folder_is_an_agent_s, bwrap),
        trial!(what_bubblewrap_cannot_cure_is_listed, bwrap),
        trial!(a_cure_that_breaks_the_sandbox_is_left_out, bwrap),
        trial!(init_waives_nothing_and_its_waivers_can_be_pasted, bwrap),
        trial!(a_refused_failed_or_interrupted_start_writes_nothing, []),
    ]
}

/// A desk with nothing on it.
fn empty_desk() -> Desk {
    let desk = Desk::new();
    for name in names(&desk) {
        fs::remove_file(desk.path(&name)).unwrap();
    }
    desk
}

fn names(desk: &Desk) -> Vec<String> {
    let entries = fs::read_dir(desk.path("")).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Runs the command that was printed under this label.
fn follow(desk: &Desk, done: &Done, label: &str) -> Done {
    let line = done
        .stdout
        .lines()
        .find_map(|it| it.strip_prefix(label)?.trim().strip_prefix("sandproof "));
    desk.run(line.unwrap_or_else(|| panic!("no {label} in {done:#?}")))
}

/// Returns what `init` said.
fn goes_green(desk: &Desk, flags: &str) -> Done {
    let init = desk.run(&format!("init {flags}"));
    init.exits(0);
    assert_eq!(names(desk), ["gate.toml", "sandproof.pub.pem", "sandproof.toml"]);
    assert!(names(desk).iter().all(|name| !desk.read(name).contains("PRIVATE")));
    assert!(!desk.read("gate.toml").contains("waiver"));
    follow(desk, follow(desk, &init, "next").exits(0), "verify").exits(0);
    init
}

fn plain_docker_is_fixed_and_then_goes_green_in_three_commands() {
    let (desk, line) = (Desk::new(), "docker run --rm -i {image}");
    let plain = prove(&desk, &format!("--fix --profile hardened {}", target(line, None)));
    plain.done.exits(1);
    desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem").exits(1).says(line);
    let fixed = &plain.document["fixed"];
    assert_eq!([&fixed["still_fails"], &fixed["not_applied"]], [&json!([]); 2], "{fixed:#}");
    let line = fixed["sandbox_cmd"].as_str().unwrap();
    assert!(line.contains("--shm-size 8M") && !line.contains("--ipc"), "{line}");

    let desk = empty_desk();
    goes_green(&desk, &target(line, fixed["stop_cmd"].as_str())).says("hardened: ");
    assert!(desk.read("gate.toml").ends_with("[limits]\ndeadline = \"3s\"\n"));
    // The gate is pinned to that line.
    let other = target(&line.replace(" -i ", " --interactive "), Some(STOP));
    desk.run(&format!("prove --config sandproof.toml --policy gate.toml --only non-root {other}"))
        .exits(1)
        .says("sha256:");
}

/// An empty image that sets variables, as a language's official one does.
struct Image(String);

impl Image {
    fn new(desk: &Desk) -> Self {
        let archive = desk.root.path().join("empty.tar");
        fs::write(&archive, [0; 1024]).unwrap();
        let set = format!("ENV PYTHON_VERSION=3.13.1 GPG_KEY={}", "A0".repeat(20));
        let done = Done::of(Command::new("docker").args(["import", "-c", &set]).arg(archive));
        Self(done.exits(0).stdout.trim().into())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        Done::of(Command::new("docker").args(["rmi", &self.0]));
    }
}

fn another_image_and_other_limits_go_green_in_three_commands() {
    let desk = empty_desk();
    let image = Image::new(&desk);
    let line = format!(
        "{SOUND} -m 300m --memory-swap 300m --cpus 1.5 --pids-limit 40 --shm-size 8m \
         --tmpfs /tmp:noexec,size=16m,mode=1777 -v {{rootfs}}/sandproof:/sandproof:ro {} {{guest}}",
        image.0
    );
    goes_green(&desk, &target(&line, Some(STOP)));
    let shared = "[limits]\ndeadline = \"3s\"\nmemory = \"300MiB\"\ncpus = 1.5\npids = 40\nscratch = \"16MiB\"\n\n\
        [allow]\nenv = [\"GPG_KEY\", \"PYTHON_VERSION\"]\n";
    for text in ["sandproof.toml", "gate.toml"].map(|name| desk.read(name)) {
        assert!(text.ends_with(shared), "{text}");
    }
}

fn an_agent_s_container_goes_green_in_three_commands() {
    let desk = empty_desk();
    desk.write("../home/.ssh/id", "a decoy");
    let recipe: toml::Table =
        toml::from_str(include_str!("../../../../ci/recipes/docker-agent.toml")).unwrap();
    let line = recipe["target"]["sandbox_cmd"].as_str().unwrap();
    goes_green(&desk, &target(line, Some(STOP))).says("agent: the line names a project folder");
    assert!(desk.read("gate.toml").contains("profiles = [\"agent\"]"));
}

fn a_jail_that_can_write_its_working_folder_is_an_agent_s() {
    let line = r#"sh -c 'exec bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev \
        --proc /proc --bind "$PWD" "$PWD" {host_guest}'"#;
    let init = empty_desk().run(&format!("init --json {}", target(line, None)));
    assert_eq!(init.exits(0).json()["profile"], "agent");
}

fn what_bubblewrap_cannot_cure_is_listed() {
    let line = target(&format!("{JAIL} --share-net --setenv MODE 'a b' {{guest}}"), None);
    let only = "--only network-denied --only no-credentials --only cpu-capped";
    let run = prove(&Desk::new(), &format!("--fix {only} {line}"));
    let fixed = &run.breaks(&["network-denied", "no-credentials", "cpu-capped"]).document["fixed"];
    assert_eq!(fixed["sandbox_cmd"], format!("env -i {JAIL} --unshare-net {{guest}}"));
    assert_eq!(fixed["still_fails"].as_array().unwrap().len(), 1, "{fixed:#}");
    assert_eq!(fixed["not_applied"][0]["id"], "cpu-capped/unbounded");
    assert!(fixed["removed"].to_string().contains("--setenv MODE"), "{fixed:#}");
}

fn a_cure_that_breaks_the_sandbox_is_left_out() {
    let desk = Desk::new();
    // Only root can enter the folder that is bound, so another user cannot start this line.
    desk.write("private/data/file", "");
    Done::of(&mut desk.program("chmod", "700 private")).exits(0);
    let line = format!("{JAIL} --share-net --ro-bind {} /tmp", desk.path("private/data").display());
    let flags = target(&format!("{line} {{guest}}"), None);
    let run = prove(&desk, &format!("--fix --only non-root --only network-denied {flags}"));
    let fixed = &run.document["fixed"];
    assert_eq!(fixed["sandbox_cmd"], line.replace("--share-net", "--unshare-net") + " {guest}");
    assert!(fixed["not_applied"].to_string().contains("does not work"), "{fixed:#}");
}

fn init_waives_nothing_and_its_waivers_can_be_pasted() {
    let desk = empty_desk();
    let line = format!("env -i {JAIL} --die-with-parent --setenv MODE a {{guest}}");
    let init = desk.run(&format!("init --profile container {}", target(&line, None)));
    init.exits(0)
        .says("finding = \"no-credentials/variable\"\nsubject = \"MODE\"")
        .says("# cure: ");
    follow(&desk, &init, "next").exits(1);
    let (waivers, _) = init.stdout.split_once("\nprofile ").unwrap();
    desk.write("gate.toml", desk.read("gate.toml") + waivers);
    follow(&desk, &init, "next").exits(0);
}

fn a_refused_failed_or_interrupted_start_writes_nothing() {
    let desk = empty_desk();
    let touch = format!("--sandbox-cmd 'touch {}'", desk.path("ran").display());
    desk.run(&format!("prove --fix {touch}")).exits(2).says("--fix edits");
    desk.run("prove --fix").exits(2).says("--fix needs a Docker");
    desk.run(&format!("init --profile hardend {touch}")).exits(2).says("did you mean");
    desk.run("init --sandbox-cmd false").exits(3);

    let started = desk.root.path().join("started");
    let line = format!("sh -c 'touch {}; exec sleep 2'", started.display());
    let mut child = run::start(&mut desk.command(&format!("init {}", target(&line, None))));
    while !started.exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    run::finish(&desk, child).exits(130);
    assert_eq!(names(&desk), [""; 0]);

    desk.write("gate.toml", "mine");
    desk.run(&format!("init {touch}")).exits(2).says("has gate.toml");
    assert_eq!((names(&desk), desk.read("gate.toml")), (vec!["gate.toml".into()], "mine".into()));
}
