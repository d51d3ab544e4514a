//! Ctrl-C at any moment leaves nothing, and spares the earlier attestation.

use std::time::Duration;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::{RUNTIMES, run, trial};

pub fn trials() -> Vec<Trial> {
    let on = |(runtime, need)| {
        [trial!(ctrl_c_ends_prove(runtime), [need]), trial!(ctrl_c_ends_calibrate(runtime), [need])]
    };
    let mut trials: Vec<_> = RUNTIMES.into_iter().flat_map(on).collect();
    trials.push(trial!(ctrl_c_ends_a_docker_line, [Need::DockerCli]));
    trials.push(trial!(ctrl_c_ends_a_docker_line_that_has_no_stop_command, [Need::DockerCli]));
    trials.push(trial!(ctrl_c_ends_a_guest_that_has_no_sandbox, []));
    trials
}

/// Interrupts the command at each of these times after it has begun to handle SIGINT.
fn interrupt(line: &str, moments_ms: &[u64]) {
    let desk = Desk::new();
    // Not a repository, which `prove` remarks on before it starts.
    std::fs::create_dir(desk.path(".git")).unwrap();
    desk.write("sandproof-out/attestation.dsse.json", "earlier");
    for &moment in moments_ms {
        let child = run::start(&mut desk.command(line));
        let process = procfs::process::Process::new(child.id() as i32).unwrap();
        let is_ready = |status: procfs::process::Status| {
            status.sigcgt >> (Signal::INT.as_raw() - 1) & 1 == 1 || status.state.starts_with('Z')
        };
        while !is_ready(process.status().unwrap()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(moment));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        run::finish(&desk, child).exits(130).says("interrupted");
        assert_eq!(desk.earlier_attestation(), "earlier");
    }
}

fn ctrl_c_ends_prove(runtime: &str) {
    interrupt(&format!("prove --key ci.pem --runtime {runtime}"), &[0, 200, 900, 2500]);
}

fn ctrl_c_ends_calibrate(runtime: &str) {
    let slow = "--only kill-client-only --only sigterm-only --only no-watchdog";
    interrupt(&format!("calibrate --runtime {runtime} {slow}"), &[500, 5500]);
}

fn ctrl_c_ends_a_docker_line() {
    interrupt(&format!("prove --key ci.pem {}", target(HARDENED, Some(STOP))), &[100, 800, 2000]);
}

fn ctrl_c_ends_a_docker_line_that_has_no_stop_command() {
    interrupt(&format!("prove --key ci.pem {}", target(HARDENED, None)), &[100, 800, 2000]);
}

fn ctrl_c_ends_a_guest_that_has_no_sandbox() {
    interrupt("prove --key ci.pem --sandbox-cmd {host_guest}", &[50, 300, 1500]);
}
