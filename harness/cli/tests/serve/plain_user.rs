//! What a user is told who has no cgroup to make sandboxes in, and no engine.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use sandproof_sandbox::Workspace;
use serde_json::Value;

use crate::desk::Done;

const USER: u32 = 4242;
const MEMORY: &str = "only each process's address space is capped";
const CPUS: &str = "nothing caps the CPU rate";

/// A home folder with a copy of the binary, since the build folder may be out of the user's reach.
struct Home(Workspace);

impl Home {
    fn new() -> Self {
        let folder = Workspace::create().unwrap();
        // Not `fs::copy`: a child of another test could inherit the open file, and make it busy.
        let mut copy = Command::new("install");
        copy.arg(env!("CARGO_BIN_EXE_sandproof")).arg(folder.path());
        assert!(copy.status().unwrap().success());
        std::os::unix::fs::chown(folder.path(), Some(USER), Some(USER)).unwrap();
        Self(folder)
    }

    fn run(&self, line: &str) -> Done {
        let home = self.0.path();
        let mut command = Command::new(home.join("sandproof"));
        command.args(line.split(' ')).uid(USER).gid(USER).current_dir(home).env_clear();
        command.env("HOME", home).env("SANDPROOF_CACHE_DIR", home.join("cache"));
        command.env("DOCKER_HOST", format!("unix://{}/no-engine", home.display()));
        Done::of(command.env("SANDPROOF_TOKEN", "token"))
    }
}

/// The part of the cure that depends on the host.
fn cure() -> &'static str {
    if fs::exists("/sys/fs/cgroup/cgroup.controllers").unwrap() {
        "Delegate="
    } else {
        "systemd.unified_cgroup_hierarchy=1"
    }
}

fn assert_warns_of_memory_and_cpus_alone(done: &Done) {
    let gaps: Vec<_> = done.stderr.lines().filter(|it| it.contains("cannot enforce")).collect();
    let [memory, cpus] = gaps[..] else { panic!("{done:#?}") };
    for (line, limit, instead) in [(memory, "memory", MEMORY), (cpus, "cpus", CPUS)] {
        for part in [&format!("cannot enforce {limit} here"), instead, cure(), "--runtime docker"] {
            assert!(line.contains(part), "no `{part}` in {line}");
        }
    }
}

pub fn doctor_names_the_missing_limits_and_their_cure() {
    let home = Home::new();
    home.run("doctor").exits(3).says("cannot enforce memory, cpus\n").says(cure());
    let report = home.run("doctor --json").exits(3).json();
    let (embedded, docker) = (&report["runtimes"][0], &report["runtimes"][1]);
    assert_eq!(report["default_runtime"], "embedded");
    assert!(docker["error"].as_str().unwrap().contains("DOCKER_HOST"), "{docker}");
    let [memory, cpus] = &embedded["gaps"].as_array().unwrap()[..] else { panic!("{embedded}") };
    for (gap, limit, instead) in [(memory, "memory", MEMORY), (cpus, "cpus", CPUS)] {
        assert_eq!(gap["limit"], limit);
        assert!(gap["why"].as_str().unwrap().contains(instead), "{gap}");
        assert!(gap["cure"].as_str().unwrap().contains(cure()), "{gap}");
    }
}

pub fn prove_names_them_too_and_does_not_pass() {
    let only = "--only memory-capped --only cpu-capped --only fork-bomb --only non-root";
    let done = Home::new().run(&format!("prove --json {only}"));
    assert_warns_of_memory_and_cpus_alone(&done);
    let result = done.exits(1).json();
    let held = |id| {
        let is_it = |proof: &&Value| proof["id"] == id;
        result["proofs"].as_array().unwrap().iter().find(is_it).unwrap()["outcome"] == "held"
    };
    let outcomes = ["memory-capped", "cpu-capped", "fork-bomb", "non-root"].map(held);
    assert_eq!(outcomes, [false, false, true, true], "{result:#}");
}

pub fn serve_refuses_to_start() {
    let done = Home::new().run("serve --listen 127.0.0.1:0 --enable playground");
    done.exits(3).says("serve does not start without every limit");
    assert_warns_of_memory_and_cpus_alone(&done);
    assert_eq!(done.stdout, "");
}
