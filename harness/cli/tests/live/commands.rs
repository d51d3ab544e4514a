//! `--sandbox-cmd`: from no sandbox at all to a line on which everything holds.

use std::fs;

use libtest_mimic::Trial;

use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, Run, prove};
use crate::{bystander, node_fixture, trial};

pub const HARDENED: &str = "docker run --rm -i --name {name} --network none --read-only --ipc none \
    --tmpfs /tmp:rw,noexec,nosuid,nodev,size=8m,mode=1777 --cap-drop ALL \
    --security-opt no-new-privileges --user 65534:65534 --pids-limit 64 --memory 256m \
    --memory-swap 256m --cpus 1 --security-opt seccomp={seccomp} --log-driver none {image}";
pub const STOP: &str = "docker kill {name}";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(the_printed_cures_lead_from_plain_docker_to_the_gate, [Need::DockerCli]),
        trial!(a_container_that_nothing_stops_survives_and_is_removed, [Need::DockerCli]),
        trial!(a_missing_i_is_hinted, [Need::DockerCli]),
        trial!(the_guest_runs_in_another_image, [Need::DockerCli, Need::Node]),
        trial!(runs_in_one_containers_network_are_not_isolated, [Need::DockerCli, Need::Node]),
        trial!(no_sandbox_breaks_nearly_everything_and_tells_no_secret, []),
    ]
}

/// The flags that name a command line as the target.
pub fn target(command: &str, stop: Option<&str>) -> String {
    let stop = stop.into_iter().flat_map(|stop| ["--stop-cmd", stop]);
    shell_words::join(["--sandbox-cmd", command].into_iter().chain(stop))
}

fn the_printed_cures_lead_from_plain_docker_to_the_gate() {
    let desk = Desk::new();
    let plain =
        prove(&desk, &format!("--deadline 5s {}", target("docker run --rm -i {image}", None)));
    // What the engine's own filter and log allow differs from host to host.
    let broken = plain.ids("broken");
    let sure = [
        "network-denied",
        "network-egress",
        "rootfs-read-only",
        "scratch-bounded",
        "no-capabilities",
        "no-new-privileges",
        "fork-bomb",
        "memory-capped",
        "cpu-capped",
        "deadline-kill",
        "busy-loop",
        "non-root",
        "limits-private",
    ];
    assert!(sure.iter().all(|id| broken.contains(id)), "{}", plain.faults());
    let cured = format!("docker run --rm -i {} {{image}}", plain.quoted_after("Add").join(" "));
    let flags =
        format!("{} {}", target(&cured, None), plain.quoted_after("give sandproof").join(" "));
    prove(&desk, &flags).holds_whole();
    desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem").exits(0);
}

fn a_container_that_nothing_stops_survives_and_is_removed() {
    let flags = format!("{} --only deadline-kill --deadline 1s", target(HARDENED, None));
    let run = prove(&Desk::new(), &flags);
    let summary = &run.breaks(&["deadline-kill"]).proof("deadline-kill")["summary"];
    assert!(summary.as_str().unwrap().contains("survived"), "{summary}");
}

fn a_missing_i_is_hinted() {
    let desk = Desk::new();
    let mut command = run::command(&desk, &target("docker run --rm {image}", None));
    Done::of(&mut command).exits(3).says("add `-i`");
}

fn the_guest_runs_in_another_image() {
    let image = node_fixture::image();
    let own = format!("-v {{rootfs}}/sandproof:/sandproof:ro {} {{guest}}", image.id);
    let only = run::only(&["host-hidden", "rootfs-read-only", "syscalls-filtered", "fork-bomb"]);
    let line = target(&HARDENED.replace("{image}", &own), Some(STOP));
    let run = prove(&Desk::new(), &format!("{only} {line}"));
    assert_eq!(run.breaks(&[]).ids("held").len(), 4);
    assert_eq!(run.document["target"]["image"], image.id);
}

fn runs_in_one_containers_network_are_not_isolated() {
    let (desk, image) = (Desk::new(), node_fixture::image());
    let holder = bystander::start(&image.id, bystander::node("ready()"), bystander::joinable());
    let name = holder.id();
    let joined = HARDENED.replace("--network none", &format!("--network container:{name}"));
    let run = prove(&desk, &format!("{} --only runs-isolated", target(&joined, Some(STOP))));

    run.breaks(&["runs-isolated"]);
}

fn no_sandbox_breaks_nearly_everything_and_tells_no_secret() {
    let desk = Desk::new();
    let secret = "a-value-that-must-not-leave";
    let mut command = run::command(&desk, "--sandbox-cmd {host_guest} --deadline 2s");
    let run = Run::of(&desk, command.env("HARMLESS", secret).env("SANDPROOF_TOKEN", secret));
    // The rest depend on who runs the test, and in what.
    let sure = ["no-credentials", "network-denied", "network-egress", "namespaces-private"];
    let broken = run.ids("broken");
    assert!(broken.len() >= 12 && sure.iter().all(|id| broken.contains(id)), "{}", run.faults());

    assert!(!run.done.stdout.contains(secret) && !run.done.stderr.contains(secret));
    let attested =
        desk.run("report sandproof-out/attestation.dsse.json --pub ci.pub.pem --format json");
    assert!(!attested.says("HARMLESS").stdout.contains(secret));
    let attested = attested.json();
    let nonce = attested["nonce"].as_str().unwrap();
    for place in ["/", "/tmp", "/var/tmp", "/dev", "/dev/shm"] {
        let mut names = fs::read_dir(place).unwrap().flatten().map(|entry| entry.file_name());
        assert_eq!(names.find(|name| name.to_string_lossy().contains(nonce)), None);
    }
}
