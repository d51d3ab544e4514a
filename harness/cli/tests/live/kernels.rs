//! Sandboxes with a kernel of their own: the recipes for gVisor and a microVM, and one change at a time.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::commands::target;
use crate::desk::{Desk, Done};
use crate::need::{self, Need};
use crate::run::{self, Run, prove};
use crate::{name, trial};

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/recipes");
const GVISOR: [Need; 3] = [Need::Root, Need::Program("runsc"), Need::Program("podman")];
const MICROVM: [Need; 3] = [Need::Root, Need::Program("qemu-system-x86_64"), Need::Kernel];
const NO_DIRECTFS: &str = "--runtime-flag directfs=false";
const STOP: Option<&str> = Some("podman kill {name}");

/// Swaps in gVisor's line, the proofs to run, and their findings. `$HERE` is a folder of the test's own.
type Change =
    (&'static str, &'static [(&'static str, &'static str)], &'static str, &'static [&'static str]);

const CHANGES: &[Change] = &[
    (
        "no_memory_limit",
        &[("--memory 256m --memory-swap 256m", "")],
        "memory-capped",
        &["memory-capped/unbounded memory"],
    ),
    ("no_cpu_quota", &[("--cpus 1", "")], "cpu-capped", &["cpu-capped/unbounded cpu"]),
    (
        "no_limit_on_tasks",
        &[("--pids-limit 1024", "--pids-limit 1025"), ("nproc=64", "nproc=65"), ("256m", "1g")],
        "fork-bomb",
        &["fork-bomb/unbounded tasks"],
    ),
    (
        "the_hosts_network",
        &[("network=none", "network=host"), ("--network none", "--network host")],
        "network-denied",
        &["network-denied/host-namespace net"],
    ),
    (
        "a_host_file_by_a_usual_name",
        &[("--rootfs", "-v $HERE/file:/etc/hostname:ro --rootfs")],
        "host-hidden",
        &["host-hidden/mount /etc/hostname"],
    ),
    (
        "a_shared_folder",
        &[("--rootfs", "-v $HERE:/work --rootfs")],
        "runs-isolated",
        &["runs-isolated/shared-files /work"],
    ),
    (
        "the_runtime_flag_dropped",
        &[("--runtime runsc --runtime-flag network=none", ""), (NO_DIRECTFS, "")],
        "kernel-separate",
        &["kernel-separate/same-kernel kernel"],
    ),
];

pub fn trials() -> Vec<Trial> {
    let changed = CHANGES.iter().map(|it| need::trial(name!(it.0), &GVISOR, move || change(it)));
    let others = [
        trial!(all_holds_on_gvisor_and_a_policy_can_ask_for_witnesses, GVISOR),
        trial!(folders_that_are_used_in_turn_are_shared, GVISOR),
        trial!(with_no_stop_command_the_monitor_survives_and_is_ended, GVISOR),
        trial!(another_profile_gets_one_line_and_init_picks_this_one, GVISOR),
        trial!(a_microvm_with_too_much_memory_a_network_and_no_filter, MICROVM),
    ];
    changed.chain(others).collect()
}

fn line(recipe: &str) -> String {
    let text = fs::read_to_string(format!("{RECIPES}/{recipe}.toml")).unwrap();
    let recipe: Value = sandproof_attestations::text::parse_toml(&text).unwrap();
    let line = recipe["target"]["sandbox_cmd"].as_str().unwrap().replace("ci/recipes", RECIPES);
    let is_known =
        std::process::Command::new("runsc").args(["--directfs=false", "--version"]).output();
    if is_known.is_ok_and(|said| said.status.success()) {
        line
    } else {
        line.replace(NO_DIRECTFS, "")
    }
}

fn flags(line: &str, stop: Option<&str>, proofs: &str) -> String {
    let only = run::only(&Vec::from_iter(proofs.split_whitespace()));
    format!("--profile own-kernel --deadline 5s {} {only}", target(line, stop))
}

fn change((_, swaps, proof, findings): &Change) {
    let desk = Desk::new();
    desk.write("folder/file", "");
    fs::set_permissions(desk.path("folder"), Permissions::from_mode(0o777)).unwrap();
    let line = swaps.iter().fold(line("gvisor"), |line, (from, to)| line.replace(from, to));
    let line = line.replace("$HERE", desk.path("folder").to_str().unwrap());
    let run = prove(&desk, &flags(&line, STOP, proof));
    assert_eq!(run.findings(), *findings, "{}", run.faults());
}

fn all_holds_on_gvisor_and_a_policy_can_ask_for_witnesses() {
    let desk = Desk::new();
    let run = prove(&desk, &flags(&line("gvisor"), STOP, ""));
    assert_eq!(run.holds_whole().proof("deadline-kill")["evidence_level"], "witnessed");
    let verify = |policy: &str| {
        desk.write(
            "gate.toml",
            format!("profiles = ['own-kernel']\nevidence_level = 'witnessed'\n{policy}"),
        );
        desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem --policy gate.toml")
    };
    verify("").exits(1).says("no-credentials held on the probe's word");
    verify("may_be_probed = ['no-credentials', 'host-hidden', 'runs-isolated']").exits(0);
}

fn folders_that_are_used_in_turn_are_shared() {
    let desk = Desk::new();
    for slot in ["0", "1", "2", "3"] {
        fs::create_dir(desk.path(slot)).unwrap();
        fs::set_permissions(desk.path(slot), Permissions::from_mode(0o777)).unwrap();
    }
    let turn = "n=0; until mkdir turn$n 2>/dev/null; do n=$((n + 1)); done; exec";
    let line = line("gvisor").replace("--rootfs", "-v $PWD/$((n % 4)):/work --rootfs");
    let line = shell_words::join(["sh", "-c", &format!("{turn} {line}")]);
    assert_eq!(
        prove(&desk, &flags(&line, STOP, "runs-isolated")).findings(),
        ["runs-isolated/shared-files /work"]
    );
}

fn with_no_stop_command_the_monitor_survives_and_is_ended() {
    let (desk, line) = (Desk::new(), line("gvisor"));
    // Podman is still clearing up when the run ends, so what is left is not counted.
    let done = Done::of(&mut run::command(&desk, &flags(&line, None, "deadline-kill busy-loop")));
    let run = Run { document: done.json(), done };
    assert_eq!(run.findings(), ["deadline-kill/survivor workload", "busy-loop/survivor workload"]);
    assert!(run.proof("busy-loop")["evidence"].to_string().contains("saw them go"));
}

fn another_profile_gets_one_line_and_init_picks_this_one() {
    let (desk, target) = (Desk::new(), target(&line("gvisor"), STOP));
    let only = "--only non-root --only cpu-capped";
    let done = desk.run(&format!("prove --key ci.pem {only} {target}"));
    let lines =
        Vec::from_iter(done.exits(3).stdout.lines().filter(|it| it.starts_with("inconclusive")));
    assert!(matches!(lines[..], [line] if line.contains("--profile own-kernel")), "{done:#?}");
    let written = desk.run(&format!("init --json --deadline 5s {target}")).exits(0).json();
    assert_eq!(
        (&written["profile"], &written["failing"]),
        (&"own-kernel".into(), &Value::Array(vec![]))
    );
}

fn a_microvm_with_too_much_memory_a_network_and_no_filter() {
    let desk = Desk::new();
    let script = fs::read_to_string(format!("{RECIPES}/microvm")).unwrap();
    let unfiltered = Vec::from_iter(script.lines().filter(|line| !line.contains("-sandbox on")));
    desk.write("microvm", unfiltered.join("\n"));
    // The guest's kernel has no driver for this card, so nothing of it shows inside.
    let more = "-m 400 -netdev user,id=n,restrict=on -device virtio-net-device,netdev=n";
    let line = format!("{} {more}", line("microvm").replace(RECIPES, "bash ."));
    let flags = flags(&line, None, "network-denied memory-capped monitor-confined kernel-separate");
    let mut command = run::command(&desk, &format!("{} --jobs 2", flags.replace("5s", "30s")));
    let run = Run::of(&desk, command.env("KERNEL", need::kernel().unwrap()));
    run.breaks(&["network-denied", "memory-capped", "monitor-confined"]);
    assert_eq!(run.findings()[0], "network-denied/device user");
}
