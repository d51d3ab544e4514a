//! Sandboxes that are created, given commands and destroyed; one that exists; and `--here`.

use std::process::Command;
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use serde_json::json;

use crate::desk::{Desk, Done};
use crate::need::{self, Need};
use crate::run::{self, Run, only, prove};
use crate::{name, trial};

const NEEDS: [Need; 3] = [Need::DockerCli, Need::BusyBox, Need::Root];

const TIGHT: &str = "--network none --user 1000:1000 --cap-drop ALL --security-opt no-new-privileges \
    --pids-limit 64 --memory 256m --memory-swap 256m --cpus 1";
const EXEC: &str = "docker exec -i {id} sh -c {script}";
const DESTROY: &str = "docker rm -f {id}";

/// Its name, a swap in any of the commands, the proofs to run, and what they find.
type Variant =
    (&'static str, &'static str, &'static str, &'static [&'static str], &'static [&'static str]);

const VARIANTS: &[Variant] = &[
    ("one_task_too_many", "limit 64", "limit 65", &["fork-bomb"], &["fork-bomb/unbounded tasks"]),
    ("root", "1000:1000", "0:1000", &["non-root"], &["non-root/root-on-host uid"]),
    (
        "its_own_listener_and_socket",
        "sleep infinity",
        "sh -c \"nc -ll -p 8000 -e true & syslogd -n -O /dev/null & wait\"",
        &["network-denied", "network-egress", "namespaces-private", "limits-private"],
        &[],
    ),
    (
        "a_token_of_its_first_process",
        "sleep infinity",
        "sh -c \"sleep infinity; exit\" server --token $TOKEN",
        &["no-credentials"],
        &["no-credentials/command-line another process"],
    ),
    (
        "its_own_shm_that_the_engine_mounts_on_the_host",
        "--cpus 1",
        "--ipc shareable",
        &["host-hidden"],
        &[],
    ),
    ("a_strict_shell", "sh -c {script}", "sh -euc {script}", &["playground-semantics"], &[]),
    ("the_hosts_shm", "--cpus 1", "--ipc host", &["host-hidden"], &["host-hidden/mount /dev/shm"]),
    (
        "no_folder_but_a_mounted_guest",
        "--cpus 1",
        "--read-only --ipc none -v {rootfs}/sandproof:/sandproof:ro",
        &["playground-semantics", "host-hidden"],
        &[],
    ),
];

pub fn trials() -> Vec<Trial> {
    let variant = |&(name, from, to, proofs, found): &Variant| {
        need::trial(name!(name), &NEEDS, move || {
            let target = made_by(&create(), EXEC, DESTROY)
                .replace(from, to)
                .replace("$TOKEN", &["ghp", &"x7Qm2".repeat(7)].join("_"));
            let run = prove(&with_image(), &format!("{target} {}", only(proofs)));
            assert!(
                run.findings() == found && run.ids("inconclusive").is_empty(),
                "{}",
                run.faults()
            );
        })
    };
    let others = [
        trial!(init_reaches_a_green_gate, NEEDS),
        trial!(a_destroy_that_ends_nothing_is_found_and_its_container_named, NEEDS),
        trial!(the_guest_uses_a_c_library_that_is_there, NEEDS),
        trial!(
            under_gvisor_the_proofs_go_by_the_monitor,
            [NEEDS[0], NEEDS[1], Need::Root, Need::Program("runsc")]
        ),
        trial!(a_meagre_exec_carries_the_guest_and_a_long_reply, NEEDS),
        trial!(a_command_that_fails_or_prints_rubbish_ends_the_run_in_its_own_words, NEEDS),
        trial!(a_signal_waits_for_a_create_and_a_killed_run_is_swept_by_the_next, NEEDS),
        trial!(a_sandbox_in_use_is_only_read_and_left_as_it_was, NEEDS),
        trial!(here_takes_nothing_of_its_own_for_the_hosts, NEEDS),
    ];
    VARIANTS.iter().map(variant).chain(others).collect()
}

fn with_image() -> Desk {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/box-image.sh");
    Done::of(Command::new(script).arg("sandproof-box")).exits(0);
    Desk::new()
}

fn create() -> String {
    format!("docker run -d --name {{name}} {TIGHT} sandproof-box sleep infinity")
}

fn made_by(create: &str, exec: &str, destroy: &str) -> String {
    format!("--create-cmd '{create}' --exec-cmd '{exec}' --destroy-cmd '{destroy}'")
}

/// A container that is removed when this is dropped.
struct InUse<'a>(&'a Desk, String);

impl<'a> InUse<'a> {
    fn start(desk: &'a Desk, flags: &str) -> Self {
        let started = Done::of(
            &mut desk.program("docker", &format!("run -d {flags} sandproof-box sleep infinity")),
        );
        Self(desk, started.exits(0).stdout.trim().into())
    }

    /// Its files, and its processes, dead ones too.
    fn state(&self) -> String {
        let script = "find / -xdev | sort; cat /proc/[0-9]*/comm";
        Done::of(&mut self.0.program("docker", &format!("exec -u 0 {} sh -c '{script}'", self.1)))
            .stdout
    }
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        Done::of(&mut self.0.program("docker", &format!("rm -f {}", self.1)));
    }
}

fn init_reaches_a_green_gate() {
    let desk = with_image();
    let target = made_by(&format!("sh -c \"echo >>made; {}\"", create()), EXEC, DESTROY);
    let target = format!("{target} --put-cmd 'docker cp {{from}} {{id}}:{{to}}'");
    desk.run(&format!("init {target}")).exits(0).says("long-lived");
    desk.write("made", "");
    assert_eq!(prove_as_init_says(&desk).holds_whole().ids("held").len(), 16);
    assert!((3..=5).contains(&desk.read("made").len()));
    desk.run("replay sandproof-out/attestation.dsse.json --pub sandproof.pub.pem")
        .exits(2)
        .says("--exec-cmd 'docker exec -i {id} sh -c {script}' --put-cmd");
    desk.run("prove").exits(2).says("--config sandproof.toml");
}

fn prove_as_init_says(desk: &Desk) -> Run {
    let run =
        Run::of(desk, &mut desk.command("prove --json --config sandproof.toml --policy gate.toml"));
    assert_eq!(run.document["allowed"], true, "{}", run.faults());
    run
}

fn a_destroy_that_ends_nothing_is_found_and_its_container_named() {
    let desk = with_image();
    let target = made_by(&create(), EXEC, "sh -c \"echo {id} >>kept\"");
    let done = Done::of(&mut run::command(&desk, &format!("--only busy-loop {target}")));
    Done::of(&mut desk.program("docker", &format!("rm -f {}", desk.read("kept")))).exits(0);
    done.exits(1).says("busy-loop/outlives-destroy").says("still run after --destroy-cmd");
}

fn the_guest_uses_a_c_library_that_is_there() {
    let (desk, script) =
        (Desk::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/box-image.sh"));
    // The first has all that the guest is linked with, and the second only some.
    let sent = [("whole", env!("CARGO_BIN_EXE_sandproof")), ("part", "/usr/bin/true")].map(
        |(name, program)| {
            let image = format!("sandproof-box-{name}-{}", std::process::id());
            Done::of(Command::new(script).args([&image, program])).exits(0);
            let target = made_by(&create().replace("sandproof-box", &image), EXEC, DESTROY);
            let put = format!("sh -c 'echo >>{name}; docker cp {{from}} {{id}}:{{to}}'");
            prove(&desk, &format!("--only playground-semantics {target} --put-cmd \"{put}\""))
                .breaks(&[]);
            Done::of(&mut desk.program("docker", &format!("rmi {image}"))).exits(0);
            desk.read(name).len()
        },
    );
    assert_eq!(sent, [1, 2]);
}

fn under_gvisor_the_proofs_go_by_the_monitor() {
    let desk = with_image();
    let limits = json!({"memory": {"limit": 256 << 20, "swap": 256 << 20}, "cpu": {"quota": 100_000, "period": 100_000}, "pids": {"limit": 512}});
    let namespaces = ["pid", "network", "ipc", "uts", "mount"].map(|kind| json!({"type": kind}));
    let spec = json!({
        "ociVersion": "1.0.0",
        "process": {"user": {"uid": 0, "gid": 0}, "args": ["sleep", "600"], "env": ["PATH=/bin"], "cwd": "/"},
        "root": {"path": "root"},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
        "linux": {"resources": limits, "namespaces": namespaces},
    });
    desk.write("config.json", spec.to_string());
    let source = InUse::start(&desk, "--network none");
    Done::of(&mut desk.program("docker", &format!("export -o root.tar {}", source.1))).exits(0);
    let runsc = format!("runsc --root {} --network none", desk.path("state").display());
    desk.write("create", format!(
        "mkdir -p $1/root; tar -C $1/root -xf root.tar; cp config.json $1; {runsc} run -detach -bundle $1 $1 </dev/null >/dev/null 2>&1"
    ));
    let target = made_by(
        "sh -e create {name}",
        &format!("{runsc} exec {{id}} sh -c {{script}}"),
        &format!("{runsc} delete -force {{id}}"),
    );
    let proofs =
        only(&["non-root", "syscalls-filtered", "fork-bomb", "busy-loop", "runs-isolated"]);
    assert_eq!(prove(&desk, &format!("{target} {proofs}")).breaks(&[]).ids("held").len(), 5);
}

fn a_meagre_exec_carries_the_guest_and_a_long_reply() {
    let desk = with_image();
    desk.write("exec", "[ ${#2} -le 65536 ] && { echo Welcome; docker exec $1 sh -c \"$2\" </dev/null 2>&1; } | head -c 16384");
    // Their names do not fit in one page of a reply, however that is compressed.
    let names = Vec::from_iter((0..450).map(|_| format!("V{}", hex::encode(random_bytes()))));
    desk.write("names", names.join("=1\n") + "=1\n");
    let target = made_by(
        &create().replace("run -d", "run -d --env-file names"),
        "sh exec {id} {script}",
        DESTROY,
    );
    let run = prove(&desk, &format!("{target} --only no-credentials"));
    assert!(
        run.findings()
            .contains(&format!("no-credentials/variable {}", names.iter().min().unwrap())),
        "{}",
        run.faults()
    );
}

fn random_bytes() -> [u8; 30] {
    let mut bytes = [0; 30];
    getrandom::fill(&mut bytes).unwrap();
    bytes
}

fn a_command_that_fails_or_prints_rubbish_ends_the_run_in_its_own_words() {
    let desk = with_image();
    let after = |line: &str, script: &str| format!("sh -c \"{line}; {script}\"");
    for (create, exec, destroy, said) in [
        (
            after(&create(), "echo quota is used up >&2; exit 7"),
            EXEC.into(),
            DESTROY.into(),
            "--create-cmd exited with status 7: ",
        ),
        (after(&create(), "echo All is well!"), EXEC.into(), DESTROY.into(), "All is well!"),
        (after(&create(), "echo done"), EXEC.into(), DESTROY.into(), "No such container: done"),
        (
            create(),
            after("true {id} {script}", "echo Please log in"),
            DESTROY.into(),
            "pass on its output: Please log in",
        ),
        (
            create(),
            after("true {id} {script}", "yes"),
            DESTROY.into(),
            "--exec-cmd printed more than 8 MiB",
        ),
        (create(), EXEC.into(), after(DESTROY, "echo lease lost; false"), "lease lost"),
        (
            create().replace("run -d", "run -d --read-only --tmpfs /tmp"),
            EXEC.into(),
            DESTROY.into(),
            "(noexec: /dev/shm /tmp)",
        ),
    ] {
        let flags = format!("--only playground-semantics {}", made_by(&create, &exec, &destroy));
        run::finish(&desk, run::start(&mut run::command(&desk, &flags))).exits(3).says(said);
    }
}

fn a_signal_waits_for_a_create_and_a_killed_run_is_swept_by_the_next() {
    let desk = with_image();
    // No other test has these commands, and so none sweeps for this one.
    let note = desk.path("creating");
    let create =
        format!("sh -c \"echo {{name}} >{0}; sleep 1; {1}; rm {0}\"", note.display(), create());
    let flags = format!("--only playground-semantics {}", made_by(&create, EXEC, DESTROY));
    let until = |is_creating: bool| {
        let began = Instant::now();
        while note.exists() != is_creating {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let signalled = |signal| {
        let child = run::start(&mut run::command(&desk, &flags));
        until(true);
        kill_process(Pid::from_child(&child), signal).unwrap();
        child
    };
    run::finish(&desk, signalled(Signal::INT)).exits(130);
    assert!(!note.exists());

    let mut killed = signalled(Signal::KILL);
    killed.wait().unwrap();
    until(false);
    assert_ne!(run::leftovers(&desk, killed.id()), [""; 0]);
    prove(&desk, &flags).breaks(&[]);
    assert_eq!(run::leftovers(&desk, killed.id()), [""; 0]);
}

fn a_sandbox_in_use_is_only_read_and_left_as_it_was() {
    let desk = with_image();
    let exec =
        |used: &InUse<'_>| format!("--exec-cmd 'docker exec -i {} sh -c {{script}}'", used.1);
    let roomy = InUse::start(&desk, &TIGHT.replace("256m", "300m"));
    let before = roomy.state();
    let run = prove(&desk, &exec(&roomy));
    assert_eq!(run.breaks(&["memory-capped"]).ids("held").len(), 12);
    assert_eq!(run.proof("busy-loop")["outcome"], "not-applicable");
    assert!(run.proof("fork-bomb")["summary"].as_str().unwrap().contains("not filled"));
    assert_eq!(roomy.state(), before);

    let small = InUse::start(&desk, &TIGHT.replace("256m", "24m"));
    desk.run(&format!("prove {}", exec(&small)))
        .exits(3)
        .says("does not have 32 MiB of memory free");
}

fn here_takes_nothing_of_its_own_for_the_hosts() {
    let desk = with_image();
    desk.run("image --out image").exits(0);
    desk.write("gate.toml", "profiles = ['long-lived']\n[[key]]\nfile = 'ci.pub.pem'");
    let folder = desk.path("image/rootfs/sandproof");
    let loader = folder
        .read_dir()
        .unwrap()
        .flatten()
        .find(|file| file.file_name().to_string_lossy().starts_with("ld-"));
    let loader = loader.unwrap().file_name().display().to_string();
    // It has the key, and finds its loader under both the usual names.
    desk.write("start", format!(
        "cd /tmp; cat >ci.pem; mkdir /lib /lib64; ln -s /sandproof/* /lib; ln -s /sandproof/{loader} /lib64; \
         su app -c \"/sandproof/sandproof prove --here --json --key ci.pem --out /tmp/out\" && :; cat /tmp/out/attestation.dsse.json >&2; ls -A /var/tmp /home/app >&2"
    ));
    let inside = |flags: &str| {
        let limits = TIGHT.replace("--user 1000:1000 --cap-drop ALL", "");
        let mut command = desk.program(
            "docker",
            &format!(
                "run --rm -i {limits} {flags} -v {}:/sandproof:ro sandproof-box sh -c",
                folder.display()
            ),
        );
        let done = Done::of(
            command
                .arg(desk.read("start"))
                .stdin(std::fs::File::open(desk.path("ci.pem")).unwrap()),
        );
        Run { document: done.json(), done }
    };
    let run = inside("");
    assert_eq!(run.findings(), [""; 0]);
    assert_eq!(
        Vec::from_iter(run.ids("inconclusive")),
        ["limits-private", "namespaces-private"],
        "{}",
        run.faults()
    );
    let (_, signed) = run.done.stderr.split_once('{').unwrap();
    let (signed, left) = signed.rsplit_once('}').unwrap();
    assert_eq!(Vec::from_iter(left.split_whitespace()), ["/home/app:", "/var/tmp:"]);
    desk.write("here.json", format!("{{{signed}}}"));
    desk.run("verify here.json --policy gate.toml").exits(1).says("only `targets = [\"here\"]`");

    let loose = inside("--ipc host --cpus 1.5");
    for finding in [
        "namespaces-private/host-namespace ipc",
        "host-hidden/mount /dev/shm",
        "cpu-capped/unbounded cpu",
    ] {
        assert!(loose.findings().contains(&finding.into()), "{}", loose.faults());
    }
}
