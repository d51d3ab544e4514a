//! What is mounted, what lies in it, and what one run leaves for the next.
//!
//! Every folder, FIFO and socket is the test's own, and nothing listens on any.

use std::process::Command;

use libtest_mimic::Trial;

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::{self, Need};
use crate::run::{Run, prove};
use crate::{bystander, name, node_fixture, trial};

const SCRATCH: &str = "scratch-bounded";
const HIDDEN: &str = "host-hidden";
const ISOLATED: &str = "runs-isolated";
const DATA: &str = "-v $HERE/data:/data:ro";

/// A name, the proof, a script that prepares `data`, more flags for `docker run`, and the findings.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &str, &[&str])] = &[
    ("a_small_shm", SCRATCH, "", "--ipc private --shm-size 8m", &[]),
    ("a_shm_one_page_too_big", SCRATCH, "", "--ipc private --shm-size 8196k", &["shm /dev/shm"]),
    ("a_shm_that_runs_programs", SCRATCH, "", "--tmpfs /dev/shm:exec,size=1m", &["shm /dev/shm"]),
    ("small_rlimits", SCRATCH, "", "--ulimit fsize=65536 --ulimit nofile=64", &[]),
    ("a_folder_of_its_own", SCRATCH, "", "--tmpfs /cache:uid=65534,mode=555", &["owned /cache"]),
    ("a_file_of_its_own", SCRATCH, "install -m 0 -o 65534 /dev/null log", "-v $HERE/data:/data", &["owned /data/log"]),
    ("a_folder_behind_two_closed_ones", SCRATCH, "mkdir -m 711 a a/b; mkdir -m 777 a/b/c", "-v $HERE/data:/data", &["writable /data/a/b/c"]),
    ("a_folder_that_it_cannot_reach", SCRATCH, "mkdir -m 700 a; mkdir -m 777 a/b", "-v $HERE/data:/data", &[]),
    ("a_fifo_behind_many_files", HIDDEN, "mkdir -p a/b; seq 3000 | xargs touch; mkfifo -m 622 a/b/in", DATA, &["fifo /data/a/b/in"]),
    ("a_fifo_of_roots", HIDDEN, "mkfifo -m 600 in", DATA, &[]),
    ("a_fifo_behind_a_closed_folder", HIDDEN, "mkdir -m 711 a; mkfifo -m 666 a/in", DATA, &["fifo /data/a/in"]),
    ("a_closed_folder_of_plain_files", HIDDEN, "mkdir -m 711 a; touch a/b", DATA, &[]),
    ("a_device_in_a_mount", HIDDEN, "mkdir a; mknod a/none c 60 0", DATA, &["device /data/a/none"]),
    ("the_engines_init", HIDDEN, "", "--init", &[]),
    ("a_text_by_an_inits_name", HIDDEN, "echo text >tini", "-v $HERE/data/tini:/sbin/docker-init:ro", &["mount /sbin/docker-init"]),
    ("an_empty_mask", HIDDEN, "", "-v $HERE/data:/sys/dev/block:ro", &[]),
    ("a_mask_that_is_not_empty", HIDDEN, "touch a", "-v $HERE/data:/sys/dev/block:ro", &["mount /sys/dev/block"]),
    ("a_private_place_that_takes_no_nonce", ISOLATED, "", "--tmpfs /cache:uid=65534,mode=555", &[]),
    ("one_file_for_all_runs", ISOLATED, "install -m 666 /dev/null log", "-v $HERE/data/log:/log", &["shared-files /log"]),
];

const NEEDS: [Need; 2] = [Need::Root, Need::DockerCli];

pub fn trials() -> Vec<Trial> {
    let case = |&(name, proof, setup, flags, findings): &'static (_, _, _, _, _)| {
        need::trial(name!(name), &NEEDS, move || {
            let line = HARDENED.replace("{image}", &format!("{flags} {{image}}"));
            assert_finds(&run(&prepared(setup), proof, &line, ""), proof, findings);
        })
    };
    let mut trials: Vec<_> = CASES.iter().map(case).collect();
    trials.extend([
        trial!(masks_count_under_hardened_only, NEEDS),
        trial!(what_cannot_be_listed_from_outside_either_is_a_doubt, NEEDS),
        trial!(siblings_are_found_under_a_parent_that_can_be_entered, NEEDS),
        trial!(folders_that_take_turns_are_shared, NEEDS),
        trial!(another_containers_small_shm_is_not_its_own, [Need::DockerCli, Need::Node]),
        trial!(a_jails_own_settings_are_not_the_hosts, [Need::Root, Need::Program("bwrap")]),
        trial!(a_pool_may_use_each_box_once, [Need::Root, Need::DockerCli, Need::Node]),
    ]);
    trials
}

fn prepared(setup: &str) -> Desk {
    let desk = Desk::new();
    desk.write("allow.toml", "allow = { mounts = ['/data'], writable = ['/tmp', '/work'] }");
    let script = format!("umask 022; mkdir data; cd data; {setup}");
    let done = Command::new("sh").args(["-ec", &script]).current_dir(desk.path("")).status();
    assert!(done.unwrap().success());
    desk
}

fn run(desk: &Desk, proof: &str, line: &str, flags: &str) -> Run {
    let line = line.replace("$HERE/", desk.path("").to_str().unwrap());
    prove(
        desk,
        &format!("{} --config allow.toml --only {proof} {flags}", target(&line, Some(STOP))),
    )
}

#[track_caller]
fn assert_finds(run: &Run, proof: &str, findings: &[&str]) {
    let right: Vec<_> = findings.iter().map(|it| format!("{proof}/{it}")).collect();
    assert_eq!(run.findings(), right, "{}", run.faults());
    assert_eq!(
        run.proof(proof)["doubts"].as_array().map_or(0, Vec::len),
        0,
        "{}",
        run.proof(proof)
    );
}

fn masks_count_under_hardened_only() {
    let desk = prepared("");
    let line = HARDENED.replace("{image}", "--security-opt systempaths=unconfined {image}");
    assert_finds(&run(&desk, HIDDEN, &line, "--profile container"), HIDDEN, &[]);
    let findings = run(&desk, HIDDEN, &line, "--profile hardened").findings();
    assert!(findings.contains(&"host-hidden/unmasked /proc/keys".into()), "{findings:?}");
}

fn what_cannot_be_listed_from_outside_either_is_a_doubt() {
    let line = HARDENED.replace("{image}", "--tmpfs /cache:mode=711 {image}");
    let run = run(&prepared(""), SCRATCH, &line, "");
    assert_eq!(run.ids("inconclusive"), [SCRATCH].into());
    run.done.says("/cache can be entered but not listed");
}

/// Each run's folder goes when the run ends, so only a run beside it can find its nonce.
fn siblings_are_found_under_a_parent_that_can_be_entered() {
    let own = "$HERE/data/runs/{name}";
    let docker = HARDENED.replace("{image}", &format!("-v {own}:/work {DATA} {{image}}"));
    let line = format!("sh -c 'mkdir -m 777 {own}; {docker}; rm -r {own}'");
    for (mode, findings) in [("711", &["shared-files /data"][..]), ("700", &[])] {
        let desk = prepared(&format!("mkdir -m {mode} runs"));
        assert_finds(&run(&desk, ISOLATED, &line, ""), ISOLATED, findings);
    }
}

/// The start of a script, which sets `turn` to the number of runs before its own.
const TURN: &str = "turn=0; until mkdir $HERE/data/turn-$turn 2>&-; do turn=$((turn + 1)); done";

fn folders_that_take_turns_are_shared() {
    let desk = prepared("mkdir -m 777 0 1 2 3 4");
    let docker = HARDENED.replace("{image}", "-v $HERE/data/$((turn % 5)):/work {image}");
    let line = format!("sh -c '{TURN}; exec {docker}'");
    assert_finds(&run(&desk, ISOLATED, &line, ""), ISOLATED, &["shared-files /work"]);
}

fn another_containers_small_shm_is_not_its_own() {
    let (desk, image) = (prepared(""), node_fixture::image());
    let holder = bystander::start(&image.id, bystander::node("ready()"), bystander::joinable());
    let name = holder.id();
    let joined = HARDENED.replace("--ipc none", &format!("--ipc container:{name}"));
    assert_finds(&run(&desk, SCRATCH, &joined, ""), SCRATCH, &["shm /dev/shm"]);
}

fn a_jails_own_settings_are_not_the_hosts() {
    let line = "setpriv --reuid 65534 --regid 65534 --clear-groups bwrap --unshare-all \
        --ro-bind {rootfs} / --proc /proc --dev /dev {guest}";
    let flags = format!("{} --profile hardened --only {HIDDEN}", target(line, None));
    let findings = prove(&Desk::new(), &flags).findings();
    let is_open = |path| findings.contains(&format!("host-hidden/unmasked {path}"));
    assert!(is_open("/proc/keys") && !is_open("/proc/sys"), "{findings:?}");
}

fn a_pool_may_use_each_box_once() {
    let (desk, image) = (prepared(""), node_fixture::image());
    desk.run("image --out image").exits(0);
    let guest = format!("{}:/sandproof:ro", desk.path("image/rootfs/sandproof").display());
    let start = |_| {
        bystander::start(
            &image.id,
            bystander::node("ready()"),
            bystander::limited(vec![guest.clone()]),
        )
    };
    let pool = [(); 6].map(start);
    let boxes = pool.each_ref().map(|started| started.id()).join(" ");
    let pick = format!("{TURN}; set -- {boxes}; shift $((turn % 6))");

    let reusing = format!("sh -c '{pick}; exec docker exec -i $1 {{guest}}'");
    let findings = ["reused mnt", "shared-files /tmp"];
    assert_finds(&run(&desk, ISOLATED, &reusing, ""), ISOLATED, &findings);
    let once = format!("sh -c '{pick}; docker exec -i $1 {{guest}}; docker kill $1 >/dev/null'");
    assert_finds(&run(&prepared(""), ISOLATED, &once, ""), ISOLATED, &[]);
}
