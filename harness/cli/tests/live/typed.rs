//! `prove -- LINE`: the user's own image, user and entrypoint, with no placeholder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{only, prove};
use crate::{bystander, node_fixture, trial};

const DOCKER: [Need; 2] = [Need::DockerCli, Need::Python];
const BWRAP: [Need; 2] = [Need::Program("bwrap"), Need::Program("tar")];

/// It shows nothing of the host but its programs.
const JAIL: &str = "env -i bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin \
    --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(a_pasted_line_reaches_a_green_gate_in_four_commands, DOCKER),
        trial!(a_plain_line_is_accepted_and_then_may_only_get_tighter, DOCKER),
        trial!(an_entrypoint_runs_and_may_print_or_is_left_out_with_a_doubt, DOCKER),
        trial!(a_live_container_of_that_name_is_left_alone, [Need::DockerCli, Need::Node]),
        trial!(
            a_compose_service_keeps_its_settings,
            [DOCKER[0], DOCKER[1], Need::Program("docker-compose")]
        ),
        trial!(the_guest_is_sent_to_a_prefix_that_cannot_see_it_and_does_not_stay, BWRAP),
        trial!(an_image_that_cannot_be_pulled_is_named, [Need::DockerCli]),
        trial!(a_prefix_with_no_place_for_the_guest_says_so, BWRAP),
        trial!(a_prefix_may_hold_its_output_back_until_it_ends, BWRAP),
        trial!(a_line_that_has_started_once_may_then_be_slow, []),
    ]
}

fn with_image() -> Desk {
    Done::of(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/python-image.sh")))
        .exits(0);
    Desk::new()
}

fn a_pasted_line_reaches_a_green_gate_in_four_commands() {
    let desk = with_image();
    let run = prove(
        &desk,
        "--fix -- docker run -it -p 8080:80 sandproof-python python -c 'print(f\"{x}\")'",
    );
    assert!(run.ids("broken").contains("non-root"), "{}", run.faults());
    assert_eq!(run.document["fixed"]["still_fails"], json!([]));
    let line = run.document["fixed"]["line"].as_str().unwrap();
    assert!(
        line.starts_with("docker run -it ")
            && line.ends_with(" sandproof-python python -c 'print(f\"{x}\")'"),
        "{line}"
    );
    desk.run(&format!("init -- {line}")).exits(0);
    desk.run("prove --config sandproof.toml --policy gate.toml").exits(0).says("ALLOWED");
    desk.run("verify sandproof-out/attestation.dsse.json --policy gate.toml").exits(0);
    desk.run("replay sandproof-out/attestation.dsse.json --pub sandproof.pub.pem")
        .exits(2)
        .says("  -- docker run -it ");
    desk.run(&format!("doctor -- {line}")).exits(0).says("it starts the guest");
}

fn a_plain_line_is_accepted_and_then_may_only_get_tighter() {
    const PROVE: &str = "prove --config sandproof.toml --policy gate.toml";
    const RUN: &str = "sandproof-out/attestation.dsse.json --policy gate.toml";
    let line = |flags: &str| format!("-- docker run --rm {flags} sandproof-python python");
    let desk = with_image();
    desk.run(&format!("init --profile hardened --deadline 2s {}", line(""))).exits(0);
    let plain = desk.run(&format!("{PROVE} --json")).exits(1).json();
    assert_eq!(plain["accept_command"], format!("sandproof accept {RUN}"));
    desk.run(&format!("accept {RUN} --reason 'a plain line'")).exits(0);
    desk.run(&format!("verify {RUN}")).exits(0).says("ALLOWED");
    let proofs = plain["proofs"].as_array().unwrap();
    let has_failed =
        |proof: &&Value| proof["outcome"] == "broken" || proof["outcome"] == "inconclusive";
    let policy = desk.read("gate.toml");
    assert_eq!(policy.matches("[[waiver]]").count(), proofs.iter().filter(has_failed).count());

    // To save time, the other lines are put to a few proofs only.
    let few = ["no-capabilities", "host-hidden", "non-root", "scratch-bounded"];
    let others = proofs.iter().map(|proof| proof["id"].as_str().unwrap());
    let policy =
        format!("may_skip = {:?}\n{policy}", Vec::from_iter(others.filter(|id| !few.contains(id))));
    desk.write("gate.toml", &policy);
    let prove = |flags: &str| desk.run(&format!("{PROVE} {} {}", only(&few), line(flags)));
    desk.write("data/file", "");
    prove(&format!("--cap-add SYS_NICE -v {}:/data:ro", desk.path("data").display()))
        .exits(1)
        .says("no-capabilities/capability at `CAP_SYS_NICE`:")
        .says("host-hidden/mount at `/data");
    desk.run(&format!("accept {RUN}")).exits(2).says("--reason");
    assert_eq!(desk.read("gate.toml"), policy);

    prove("--cap-drop NET_RAW --user 65534:65534").exits(1).says("sandproof accept ");
    desk.run(&format!("accept {RUN}")).exits(0);
    desk.run(&format!("verify {RUN}")).exits(0);
    let policy = desk.read("gate.toml");
    assert!(policy.contains("CAP_CHOWN") && !policy.contains("CAP_NET_RAW"), "{policy}");
}

fn an_entrypoint_runs_and_may_print_or_is_left_out_with_a_doubt() {
    let desk = with_image();
    let with = |script: &str| {
        desk.write("start", format!("#!/bin/sh\n{script}"));
        fs::set_permissions(desk.path("start"), Permissions::from_mode(0o755)).unwrap();
        let mount = format!("-v {}:/start:ro --entrypoint /start", desk.path("start").display());
        prove(
            &desk,
            &format!(
                "--only no-credentials -- docker run --network none {mount} sandproof-python python"
            ),
        )
    };
    with("echo starting; echo; exec \"$@\"").breaks(&[]).done.says("Any entrypoint does");
    assert_eq!(with("export MODE=a; exec \"$@\"").findings(), ["no-credentials/variable MODE"]);
    let run = with("echo usage; exit 2");
    assert!(
        run.findings().is_empty() && run.faults().contains("does not run its arguments"),
        "{}",
        run.faults()
    );
}

fn a_live_container_of_that_name_is_left_alone() {
    let (desk, image) = (Desk::new(), node_fixture::image());
    let live = bystander::start(&image.id, bystander::node("ready()"), bystander::joinable());
    let inspect = |field| {
        Done::of(&mut desk.program("docker", &format!("inspect -f {{{{{field}}}}} {}", live.id())))
            .stdout
    };
    let line = format!(
        "docker run -d --restart always --name {} --network none {}",
        inspect(".Name").trim(),
        image.id
    );
    prove(&desk, &format!("--only deadline-kill -- {line}")).breaks(&[]);
    assert_eq!(inspect(".State.Running"), "true\n");
}

fn a_compose_service_keeps_its_settings() {
    let desk = with_image();
    let service = "image: sandproof-python, network_mode: none, tty: true, cap_drop: [ALL], user: '1000:1000'";
    desk.write("compose.yml", format!("services:\n  app: {{{service}}}\n"));
    let proofs =
        only(&["non-root", "no-capabilities", "network-denied", "rootfs-read-only", "busy-loop"]);
    let run =
        prove(&desk, &format!("{proofs} -- docker-compose -f compose.yml run -d app python -V"));
    assert_eq!(run.breaks(&["rootfs-read-only"]).ids("held").len(), 4);
}

fn the_guest_is_sent_to_a_prefix_that_cannot_see_it_and_does_not_stay() {
    let desk = Desk::new();
    fs::create_dir(desk.path("kept")).unwrap();
    let line = format!("{JAIL} --bind {} /tmp sh app.sh", desk.path("kept").display());
    prove(&desk, &format!("--only network-denied --only deadline-kill -- {line}")).breaks(&[]);
    assert_eq!(desk.path("kept").read_dir().unwrap().count(), 0);
}

fn a_prefix_with_no_place_for_the_guest_says_so() {
    Desk::new()
        .run(&format!("prove -- {JAIL} --remount-ro / --"))
        .exits(3)
        .says("no place takes the guest");
}

fn a_prefix_may_hold_its_output_back_until_it_ends() {
    let desk = Desk::new();
    desk.write("late", r#"exec 3<&0; printf %s "$(bwrap --unshare-all --die-with-parent --dev-bind / / "$@" <&3 | base64)" | base64 -d"#);
    prove(&desk, "--only playground-semantics --only no-new-privileges -- sh late").breaks(&[]);
}

fn a_line_that_has_started_once_may_then_be_slow() {
    let desk = Desk::new();
    desk.write(
        "slow",
        r#"[ -e started ] && sleep 21; touch started; exec setpriv --no-new-privs "$@""#,
    );
    let run = prove(&desk, "--only no-new-privileges -- sh slow");
    assert!(!run.breaks(&[]).done.stdout.contains("an earlier try"), "{}", run.done.stdout);
}

fn an_image_that_cannot_be_pulled_is_named() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let image = format!("{}/absent", closed.local_addr().unwrap());
    let done = Desk::new().run(&format!("prove -- docker run {image}"));
    done.exits(3).says(&format!("pulling {image}")).says("cannot get the line's image");
}
