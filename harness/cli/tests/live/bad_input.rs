//! What cannot work is refused before any proof runs, and damages nothing.

use libtest_mimic::Trial;

use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::trial;

const EARLIER: &str = "sandproof-out/attestation.dsse.json";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(bad_usage_names_its_cause, []),
        trial!(a_malformed_config_names_its_cause, []),
        trial!(a_malformed_request_names_its_cause, [Need::Cgroups]),
        trial!(a_missing_engine_is_undecided, []),
        trial!(a_host_that_lacks_something_is_named, [Need::Root]),
        trial!(a_command_that_cannot_start_the_guest_is_undecided, []),
        trial!(two_builds_of_the_image_give_one_digest, []),
    ]
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write(EARLIER, "earlier");
    desk
}

#[track_caller]
fn assert_refused(desk: &Desk, done: &Done, code: i32, cause: &str) {
    done.exits(code).says(cause);
    assert!(!done.stderr.contains("panicked") && !done.stderr.contains("to run\n"), "{done:#?}");
    assert_eq!(desk.earlier_attestation(), "earlier");
}

fn a_host_that_lacks_something_is_named() {
    use std::os::unix::ffi::OsStrExt;
    let (desk, line) = (desk(), "prove --runtime embedded");
    for (parent, cause) in
        [("prlimit --nofile=200", "ulimit -n"), ("unshare --net", "over loopback")]
    {
        assert_refused(&desk, &Done::of(&mut desk.command_under(parent, line)), 3, cause);
    }
    let cache = desk.path("").join(std::ffi::OsStr::from_bytes(b"cache\xff"));
    let done = Done::of(desk.command(line).env("SANDPROOF_CACHE_DIR", cache));
    assert!(done.says("cache\u{fffd}: its path is not UTF-8").code > Some(1));
}

fn bad_usage_names_its_cause() {
    let desk = desk();
    desk.write("junk.pem", "not a key");
    for (flags, cause) in [
        ("--key junk.pem", "junk.pem"),
        ("--key ci.pub.pem", "public"),
        ("--key missing.pem", "missing.pem"),
        ("--out junk.pem/out", "--out"),
        ("--out /proc/out", "--out"),
        ("--subject missing.bin", "missing.bin"),
        ("--policy missing.toml", "missing.toml"),
        ("--plugins missing", "missing"),
        ("--only fork-bom", "did you mean fork-bomb?"),
        ("--suite cor", "did you mean core?"),
        ("--suite custom", "--plugins"),
        ("--weaken host-pids", "did you mean host-pid?"),
        ("--deadline 0s", "--deadline"),
        ("--stop-cmd true", "--sandbox-cmd"),
        ("--sandbox-cmd '{host_gest}'", "host_guest"),
        ("--sandbox-cmd 'docker run -i --name box {rootfs}'", "--name {name}"),
        ("--sandbox-cmd \"sh -c '{host_guest}\"", "quote"),
        ("--sandbox-cmd '{host_guest}' --weaken host-pid", "reference executor"),
        ("--executor http://127.0.0.1:1", "SANDPROOF_TOKEN"),
    ] {
        assert_refused(&desk, &desk.run(&format!("prove {flags}")), 2, cause);
    }
}

fn a_malformed_config_names_its_cause() {
    let desk = desk();
    for (config, cause) in [
        ("[limits", "line 1"),
        ("[limits]\nmemroy = '1MiB'", "memory"),
        ("[limits]\npids = 'many'", "many"),
        ("[allow]\nwritable = ['tmp']", "absolute"),
        ("[target]\nsandbox_cmd = 'touch ran'", "--config"),
    ] {
        desk.write("sandproof.toml", config);
        assert_refused(&desk, desk.run("prove").says("sandproof.toml"), 2, cause);
    }
    assert!(!desk.path("ran").exists());
}

fn a_malformed_request_names_its_cause() {
    let desk = desk();
    desk.write("cut.json", "{\"kind\": ");
    assert_refused(&desk, desk.run("eval cut.json").says("cut.json"), 2, "line 1");
    desk.write("twice.json", r#"{"kind": "playground", "context": {"a": 1, "a": 2}}"#);
    assert_refused(&desk, &desk.run("eval twice.json"), 2, r#"the key "a" is repeated"#);
    desk.write("extra.json", r#"{"kind": "playground", "expression": "1", "argv": []}"#);
    assert_refused(&desk, desk.run("eval extra.json").says("protocol_violation"), 1, "argv");
}

fn a_missing_engine_is_undecided() {
    let desk = desk();
    let nowhere = format!("unix://{}", desk.path("no-engine.sock").display());
    for flags in ["--runtime docker", "--sandbox-cmd 'docker run -i {image}'"] {
        let done = Done::of(desk.command(&format!("prove {flags}")).env("DOCKER_HOST", &nowhere));
        assert_refused(&desk, done.says("no-engine.sock"), 3, "DOCKER_HOST");
    }
}

fn a_command_that_cannot_start_the_guest_is_undecided() {
    let desk = desk();
    for (command, cause) in [
        ("true", "must run the guest"),
        ("no-such-launcher {host_guest}", "install that program"),
        ("sh -c \"echo no room >&2; exit 9\"", "no room"),
        ("sh -c \"exec {host_guest} </dev/null\"", "add `-i`"),
    ] {
        let done = Done::of(desk.command("prove --sandbox-cmd").arg(command));
        assert_refused(&desk, &done, 3, cause);
    }
}

fn two_builds_of_the_image_give_one_digest() {
    let desk = Desk::new();
    let [first, second] = ["first", "second"].map(|name| {
        let cache = desk.path(&format!("{name}-cache"));
        let done = Done::of(
            desk.command(&format!("image --out {name}")).env("SANDPROOF_CACHE_DIR", cache),
        );
        done.exits(0).says("sha256:");
        (done.stdout, std::fs::read(desk.path(&format!("{name}/image.tar"))).unwrap())
    });
    assert!(first == second, "{} and {}", first.0, second.0);
}
