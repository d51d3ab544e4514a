//! SIGKILL at seeded moments, which gives the binary no chance to clear up.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sandproof_protocol::GRACE;
use sha2::{Digest, Sha256};

use crate::client::{EVALUATE, TOKEN, bearer};
use crate::desk::Desk;
use crate::is_full_size;
use crate::requests::{lingering, playground};
use crate::service::{Running, Runtime, Service};
use crate::traces::{Traces, eventually, signal};

const DEADLINE: Duration = Duration::from_secs(1);

/// Each round's number, and a fraction that `SANDPROOF_SEED` decides.
fn moments() -> impl Iterator<Item = (usize, f64)> {
    let seed = std::env::var("SANDPROOF_SEED").unwrap_or("1".into());
    (0..if is_full_size() { 50 } else { 2 }).map(move |round| {
        let hash = Sha256::digest(format!("{seed} {round}"));
        (round, f64::from(u16::from_le_bytes([hash[0], hash[1]])) / 65536.0)
    })
}

/// What the kills met, which shows that they were not all too early or too late.
#[derive(Debug, Default)]
struct Tally {
    kills: usize,
    with_workloads: usize,
    with_leftovers: usize,
    longest_survival: Duration,
}

impl Tally {
    /// Kills a run, with its helpers if `whole_tree`, and waits until nothing of it runs.
    fn kill(&mut self, run: &mut Running, whole_tree: bool) {
        let traces = run.traces.clone();
        let (helpers, had_workloads) = (traces.helpers(), !traces.workloads().is_empty());
        run.signal(Signal::KILL);
        helpers.into_iter().filter(|_| whole_tree).for_each(|pid| signal(pid, Signal::KILL));
        run.wait();
        self.watch(&traces, had_workloads);
    }

    fn watch(&mut self, traces: &Traces, had_workloads: bool) {
        let killed = Instant::now();
        eventually("its workloads end", || {
            // Read before the look, so that a slow look is not held against the product.
            let age = killed.elapsed();
            let ended = traces.workloads().is_empty();
            if !ended {
                assert!(age < DEADLINE + GRACE, "after {age:?}: {:#?}", traces.all());
                self.longest_survival = self.longest_survival.max(age);
            }
            ended
        });
        eventually("its helpers end", || traces.helpers().is_empty());
        self.kills += 1;
        self.with_workloads += usize::from(had_workloads);
        self.with_leftovers += usize::from(!leftovers(traces).is_empty());
    }
}

fn leftovers(traces: &Traces) -> Vec<String> {
    [traces.all(), traces.belongings()].concat()
}

/// Keeps hostile and quick requests coming until `until`, from the moment that the port opens.
fn pester(address: &str, until: Instant) -> Vec<TcpStream> {
    let stubborn = playground(
        "os.ignoreTerm(); os.spawn({tag: 'detached', lifeMs: 30000, work: 'sleep', detach: true});
         os.closeStdio(); os.sleep(30000)",
    );
    let requests = [lingering("slow"), playground("return 1"), stubborn, playground("os.exit(3)")];
    let mut connections = Vec::new();
    for body in requests.iter().map(ToString::to_string).cycle() {
        let Some(left) = until.checked_duration_since(Instant::now()) else { break };
        if let Ok(mut stream) = TcpStream::connect(address) {
            let headers = format!("Host: test\r\n{}Content-Length: {}", bearer(TOKEN), body.len());
            write!(stream, "{EVALUATE} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
            connections.push(stream);
        }
        sleep(left.min(Duration::from_millis(100)));
    }
    connections
}

pub fn killing_serve_leaves_nothing(on: Runtime) {
    let (desk, mut tally) = (Desk::new(), Tally::default());
    let began = Instant::now();
    let first = Service::start(&desk, on, "--enable playground");
    first.assert_works();
    // From before it listens until after the first deadline.
    let span = 2 * began.elapsed() + DEADLINE;
    first.stop();

    for (round, fraction) in moments() {
        // An address of its own, so that no other test takes the port in the meantime.
        let address = TcpListener::bind("127.0.6.1:0").unwrap().local_addr().unwrap().to_string();
        let flags = "--enable playground --concurrency 4 --deadline 1s";
        let mut command = desk.command(&format!("serve --runtime {on} --listen {address} {flags}"));
        command.env("SANDPROOF_TOKEN", TOKEN).stdout(Stdio::null()).stderr(Stdio::null());
        let mut run = Running::spawn(&desk, on, &mut command);
        let connections = pester(&address, Instant::now() + span.mul_f64(fraction));
        assert!(!run.has_ended(), "round {round}: it ended by itself");
        tally.kill(&mut run, round % 2 == 1);
        drop(connections);

        let next = Service::start(&desk, on, "--enable playground --pool 0");
        next.assert_works();
        next.stop();
        assert_eq!(leftovers(&run.traces), [""; 0], "round {round}");
    }
    println!("serve on {on}: {tally:?}");
    assert!(tally.with_workloads > 0 || !is_full_size());
}

fn written(desk: &Desk) -> Vec<String> {
    let entries = fs::read_dir(desk.path("sandproof-out")).unwrap().flatten();
    let mut names: Vec<_> = entries.map(|it| it.file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Each file is whole, be it from this run or from the one before.
fn assert_whole(desk: &Desk) {
    for name in ["attestation.dsse.json", "attestation.sigstore.json"] {
        desk.run(&format!("report {} --pub ci.pub.pem --format json", desk.latest(name))).exits(0);
    }
    for (name, end) in [("report.html", "</html>\n"), ("junit.xml", "</testsuites>\n")] {
        assert!(desk.read(&desk.latest(name)).ends_with(end), "{name}");
    }
    serde_json::from_str::<serde_json::Value>(&desk.read(&desk.latest("results.sarif"))).unwrap();
}

pub fn killing_prove_leaves_nothing_and_no_half_file(on: Runtime) {
    let (desk, mut tally) = (Desk::new(), Tally::default());
    let prove = format!("prove --runtime {on} --key ci.pem");
    let quick = format!("{prove} --only non-root");
    let proofs = if is_full_size() { "" } else { "--only deadline-kill --only image-pinned" };
    let long = format!("{prove} --deadline 1s {proofs}");
    let began = Instant::now();
    desk.run(&long);
    let (span, files) = (began.elapsed(), written(&desk));
    let spawn = |line: &str| {
        Running::spawn(&desk, on, desk.command(line).stdout(Stdio::null()).stderr(Stdio::null()))
    };
    let check = |run: &Running, round| {
        assert_whole(&desk);
        desk.run(&quick).exits(0);
        assert_eq!(leftovers(&run.traces), [""; 0], "round {round}");
    };

    let mut while_writing = 0;
    for (round, fraction) in moments() {
        let mut run = spawn(&long);
        sleep(span.mul_f64(fraction));
        tally.kill(&mut run, round % 2 == 1);
        check(&run, round);
        if round % 5 == 0 {
            // Chance seldom hits the few milliseconds of writing, so these wait for them.
            let (mut run, enough) = (spawn(&quick), files.len() + 2 + round / 5 % 5);
            while written(&desk).len() < enough && !run.has_ended() {}
            run.signal(Signal::KILL);
            run.wait();
            while_writing += usize::from(written(&desk) != files);
            check(&run, round);
            assert_eq!(written(&desk), files, "round {round}");
        }
    }
    println!("prove on {on}: {tally:?}, and {while_writing} while it wrote its files");
    assert!(tally.with_workloads > 0 || !is_full_size());
}
