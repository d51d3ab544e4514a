//! An engine that drops or stalls, and a disk that is full.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sandproof_sandbox::Workspace;
use serde_json::Value;

use crate::client::TOKEN;
use crate::desk::{Desk, Done};
use crate::is_full_size;
use crate::proxy::{Fault, Proxy};
use crate::requests::{lingering, playground, reason};
use crate::service::{self, OPEN, Running, Runtime, Service};
use crate::traces::{TOKIO, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_sandproof");

fn proxy() -> Proxy {
    TOKIO.block_on(async { Proxy::new() })
}

fn serve_behind(proxy: &Proxy, desk: &Desk, flags: &str) -> Service {
    let mut command = service::command(desk, Runtime::Docker, flags);
    Service::of(desk, Runtime::Docker, command.env("DOCKER_HOST", proxy.host()))
}

fn drop_engine(proxy: &Proxy) {
    proxy.set(Some(("", Fault::Refuse)));
    proxy.cut("");
}

/// The failure is the executor's, and is not put down to the plugin.
#[track_caller]
fn assert_blames_the_engine(report: &Value) {
    assert!(["executor_error", "image_inspection_failed"].contains(&reason(report)), "{report}");
    assert!(report["fail_detail"].as_str().unwrap().contains("Docker engine"), "{report}");
}

pub fn a_dropped_engine_fails_typed_until_it_is_back() {
    let (desk, proxy) = (Desk::new(), proxy());
    let service = serve_behind(&proxy, &desk, OPEN);
    for _ in 0..if is_full_size() { 10 } else { 1 } {
        let call = service.call(&lingering("cut-off"));
        service.traces().await_tag("cut-off");
        service.settled(3);
        drop_engine(&proxy);
        let report = call.report();
        assert_blames_the_engine(&report);
        assert_eq!(report["container_removed"], false);
        assert_blames_the_engine(&service.evaluate(&playground("return 1")));
        assert!(!service.is_ready());

        proxy.set(None);
        assert!(service.is_ready());
        (0..3).for_each(|_| service.assert_works());
        service.settled(2);
    }
    // What it could not remove goes at the latest when it stops.
    let call = service.call(&lingering("cut-off"));
    service.traces().await_tag("cut-off");
    service.settled(3);
    drop_engine(&proxy);
    call.report();
    proxy.set(None);
    service.stop();
}

pub fn a_stalled_engine_fails_typed_until_it_is_back() {
    let (desk, proxy) = (Desk::new(), proxy());
    let service = serve_behind(&proxy, &desk, "--enable playground --deadline 3s --pool 0");
    // The guest's answer arrives whole, but nobody has seen it exit.
    proxy.set(Some(("/wait", Fault::Stall)));
    assert_eq!(reason(&service.evaluate(&playground("return 1"))), "sandbox_timeout");
    // Each of these takes the 30 s that an engine is given.
    let calls = ["/images/", "/create", "/attach", "/start"];
    for call in calls.into_iter().filter(|_| is_full_size()) {
        proxy.set(Some((call, Fault::Stall)));
        assert_blames_the_engine(&service.evaluate(&playground("return 1")));
    }
    proxy.set(None);
    service.assert_works();
    service.stop();
}

pub fn prove_does_not_pass_when_the_engine_drops() {
    let (desk, proxy) = (Desk::new(), proxy());
    let line = "prove --runtime docker --only deadline-kill --deadline 30s --pool 0 --json";
    let mut command = desk.command(line);
    command.env("DOCKER_HOST", proxy.host()).stderr(Stdio::null());
    command.stdout(File::create(desk.path("result.json")).unwrap());
    let mut run = Running::spawn(&desk, Runtime::Docker, &mut command);
    eventually("a sandbox runs", || !run.traces.workloads().is_empty());
    drop_engine(&proxy);
    let (status, result) = (run.wait(), desk.read("result.json"));
    // The next run clears up what this one could not reach.
    desk.run("prove --runtime docker --only non-root").exits(0);
    assert_eq!(status.code(), Some(3), "{result}");
    assert_eq!(run.traces.all(), [""; 0]);
}

/// A small tmpfs, in a mount namespace that ends with this value.
struct Disk {
    holder: Child,
    mount_point: Workspace,
}

impl Disk {
    fn new() -> Self {
        let mount_point = Workspace::create().unwrap();
        // Room for the image and its archive.
        let size = 3 * fs::metadata(BINARY).unwrap().len() + (16 << 20);
        let script = format!("mount -t tmpfs -o mode=755,size={size} tmpfs \"$0\" && echo && cat");
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-c", &script]).arg(mount_point.path());
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(holder.stdout.take().unwrap()).lines().next().expect("no tmpfs").unwrap();
        Self { holder, mount_point }
    }

    fn path(&self) -> &Path {
        self.mount_point.path()
    }

    /// The way to one of its files from outside the namespace.
    fn reach(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.holder.id(), self.path().display()).into()
    }

    /// The binary, where the disk is mounted. `line` may end in a redirection.
    fn command(&self, desk: &Desk, line: &str) -> Command {
        let mut command = desk.program("nsenter", &format!("--mount -t {}", self.holder.id()));
        command.arg(format!("--wd={}", desk.path("").display()));
        command.args(["sh", "-c", &format!("exec \"$0\" {line}"), BINARY]);
        command.env("DISK", self.path());
        command
    }

    fn fill(&self) {
        let mut filler = File::create(self.reach("filler")).unwrap();
        let full = std::iter::repeat_with(|| filler.write_all(&[0; 1 << 16])).find_map(Result::err);
        assert_eq!(full.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.reach("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        self.holder.wait().unwrap();
    }
}

pub fn serve_answers_while_its_log_and_cache_are_full(on: Runtime) {
    let (desk, disk) = (Desk::new(), Disk::new());
    let serve = |log: &str| {
        let line = format!("serve --json --listen 127.0.0.1:0 --runtime {on} {OPEN} {log}");
        let mut command = disk.command(&desk, &line);
        command.env("SANDPROOF_TOKEN", TOKEN).env("SANDPROOF_CACHE_DIR", disk.path().join("cache"));
        command
    };
    disk.fill();
    Done::of(&mut serve("")).exits(3).says("No space left").says("free some space");
    disk.free();

    let service = Service::of(&desk, on, &mut serve("2>>\"$DISK/log\""));
    disk.fill();
    // More lines than fit in what is left of the log's last page.
    for _ in 0..500 {
        assert_eq!(reason(&service.evaluate(&Value::Null)), "protocol_violation");
    }
    service.assert_works();
    disk.free();
    service.stop();
    let log = fs::read_to_string(disk.reach("log")).unwrap();
    assert!(log.lines().count() < 500 && log.contains("stopping"), "{log}");
}

pub fn prove_on_a_full_disk_fails_and_keeps_the_last_run(on: Runtime) {
    let (desk, disk) = (Desk::new(), Disk::new());
    let line = format!("prove --runtime {on} --only non-root --key ci.pem --out \"$DISK/out\"");
    let prove = || Done::of(&mut disk.command(&desk, &line));
    let files = || {
        let entries = fs::read_dir(disk.reach("out")).unwrap().flatten();
        let read = entries.map(|entry| {
            (
                entry.file_name().display().to_string().replace(".earlier", ""),
                fs::read(entry.path()).unwrap(),
            )
        });
        read.collect::<std::collections::BTreeMap<_, _>>()
    };
    prove().exits(0);
    let last_run = files();

    disk.fill();
    let filler = File::options().write(true).open(disk.reach("filler")).unwrap();
    let attestation = last_run["attestation.dsse.json"].len() as u64;
    // No room at all, and then room for the first file but not for all.
    for room in [0, attestation + (8 << 10)] {
        filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
        let done = prove();
        done.exits(2).says("cannot write").says("space");
        assert!(!done.stdout.contains("held") && files() == last_run, "{done:?}");
    }
    drop(filler);
    disk.free();
    prove().exits(0);
    assert!(files() != last_run);
}
