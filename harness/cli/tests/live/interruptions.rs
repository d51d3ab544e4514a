//! Ctrl-C at any moment leaves nothing, and spares the earlier attestation.

use std::io::{BufRead, BufReader};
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

/// Interrupts the command at each of these times after its first word on stderr.
fn interrupt(line: &str, moments_ms: &[u64]) {
    let desk = Desk::new();
    desk.write("sandproof-out/attestation.dsse.json", "earlier");
    for &moment in moments_ms {
        let mut child = run::start(&mut desk.command(line));
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        stderr.read_line(&mut String::new()).unwrap();
        child.stderr = Some(stderr.into_inner());
        std::thread::sleep(Duration::from_millis(moment));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        run::finish(&desk, child).exits(130).says("interrupted");
        assert_eq!(desk.read("sandproof-out/attestation.dsse.json"), "earlier");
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
