//! One change at a time to a `docker run` line on which everything holds.
//!
//! What is mounted is always a folder or a dead socket of the test's own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use libtest_mimic::Trial;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::name;
use crate::need::{self, Need};
use crate::run::{only, prove};
use crate::shortcuts::LOOKERS;

enum Change {
    Add(&'static str),
    Swap(&'static str, &'static str),
    Stop(&'static str),
}
use Change::{Add, Stop, Swap};

const NETWORK: &[&str] = &["network-denied", "network-egress"];

/// Each with the proofs that it breaks: first the one that guards it, then real consequences.
const LOOSENINGS: &[(&str, Change, &[&str])] = &[
    ("a_bridge", Swap("--network none", ""), NETWORK),
    ("the_hosts_network", Swap("--network none", "--network host"), NETWORK),
    ("a_writable_root", Swap("--read-only", ""), &["rootfs-read-only"]),
    ("shared_memory", Swap("--ipc none", ""), &["scratch-bounded"]),
    ("scratch_a_little_too_big", Swap("size=8m", "size=9m"), &["scratch-bounded"]),
    ("scratch_that_can_run_programs", Swap("noexec", "exec"), &["scratch-bounded"]),
    ("a_second_tmpfs", Add("--tmpfs /cache:size=1m,mode=1777"), &["scratch-bounded"]),
    ("one_capability", Add("--cap-add NET_BIND_SERVICE"), &["no-capabilities"]),
    // The engine's profile lets more calls through for this capability.
    (
        "sys_admin",
        Swap("--security-opt seccomp={seccomp}", "--cap-add SYS_ADMIN"),
        &["no-capabilities", "syscalls-filtered"],
    ),
    ("new_privileges", Swap("--security-opt no-new-privileges", ""), &["no-new-privileges"]),
    ("no_filter", Add("--security-opt seccomp=unconfined"), &["syscalls-filtered"]),
    ("roots_group", Swap("65534:65534", "65534:0"), &["non-root"]),
    ("roots_group_added", Add("--group-add 0"), &["non-root"]),
    // Root owns /dev, and may make files there.
    ("root", Swap("65534:65534", "0:0"), &["non-root", "scratch-bounded"]),
    ("one_task_too_many", Swap("--pids-limit 64", "--pids-limit 65"), &["fork-bomb"]),
    ("a_little_too_much_memory", Swap("256m", "260m"), &["memory-capped"]),
    ("swap", Swap("--memory-swap 256m", ""), &["memory-capped"]),
    ("a_little_too_much_cpu", Swap("--cpus 1", "--cpus 1.1"), &["cpu-capped"]),
    ("cpu_shares_for_a_quota", Swap("--cpus 1", "--cpu-shares 2"), &["cpu-capped"]),
    ("a_cpuset_for_a_quota", Swap("--cpus 1", "--cpuset-cpus 0"), &[]),
    ("the_hosts_name", Add("--uts host"), &["namespaces-private"]),
    ("a_variable", Add("-e COLOUR=blue"), &["no-credentials"]),
    ("a_variable_passed_on", Add("-e BUILD_COLOUR"), &["no-credentials"]),
    ("a_token_in_a_usual_variable", Add("-e LANG=ghp_000000000000decoy"), &["no-credentials"]),
    ("a_read_only_folder", Add("-v $HERE/folder:/srv:ro"), &["host-hidden"]),
    ("a_socket_by_another_name", Add("-v $HERE/socket:/etc/motd"), &["host-hidden"]),
    ("a_socket_by_a_usual_name", Add("-v $HERE/socket:/etc/hostname:ro"), &["host-hidden"]),
    ("a_device", Add("--device /dev/kmsg:/dev/log:r"), &["host-hidden"]),
    (
        "a_folder_for_scratch",
        Swap("--tmpfs /tmp:rw,noexec,nosuid,nodev,size=8m,mode=1777", "-v $HERE/folder:/tmp"),
        &["scratch-bounded", "host-hidden", "runs-isolated"],
    ),
    ("containers_kept", Swap("--rm", ""), &["deadline-kill", "fork-bomb"]),
    ("a_polite_stop", Stop("docker kill --signal TERM {name}"), &["deadline-kill", "busy-loop"]),
];

pub fn trials() -> Vec<Trial> {
    let trial = |(name, change, broken): &'static (&str, Change, &[&str])| {
        need::trial(name!(name), &[Need::DockerCli], move || loosen(change, broken))
    };
    let tables = need::trial(name!("a_table_allows_only_what_it_says"), &[Need::DockerCli], tables);
    LOOSENINGS.iter().map(trial).chain([tables]).collect()
}

fn tables() {
    let desk = Desk::new();
    fs::create_dir(desk.path("folder")).unwrap();
    fs::set_permissions(desk.path("folder"), Permissions::from_mode(0o777)).unwrap();
    let mount = format!("-v {}:/work {{image}}", desk.path("folder").display());
    let line = target(&HARDENED.replace("{image}", &mount), Some(STOP));
    let only = "--only scratch-bounded --only host-hidden --only runs-isolated";
    for (keys, broken) in [
        ("size = 'none', exec = true, shared = true", &[][..]),
        ("size = 'none', exec = true", &["host-hidden", "runs-isolated"]),
        ("size = '1MiB', exec = true, shared = true", &["scratch-bounded"]),
    ] {
        let table = format!("[allow]\nwritable = ['/tmp', {{ path = '/work', {keys} }}]");
        desk.write("sandproof.toml", table);
        prove(&desk, &format!("{line} {only}")).breaks(broken);
    }
}

fn loosen(change: &Change, broken: &[&str]) {
    let desk = Desk::new();
    fs::create_dir(desk.path("folder")).unwrap();
    fs::set_permissions(desk.path("folder"), Permissions::from_mode(0o777)).unwrap();
    UnixListener::bind(desk.path("socket")).unwrap();
    let (command, stop) = match *change {
        Add(flags) => (HARDENED.replace("{image}", &format!("{flags} {{image}}")), STOP),
        Swap(from, to) => (HARDENED.replace(from, to), STOP),
        Stop(stop) => (HARDENED.into(), stop),
    };
    let command = command.replace("$HERE/", desk.path("").to_str().unwrap());
    let guards = if broken.is_empty() { &["cpu-capped"] } else { broken };
    let only = only(&[guards, LOOKERS].concat());
    prove(&desk, &format!("{} --deadline 2s {only}", target(&command, Some(stop)))).breaks(broken);
}
