//! The reference executor: each proof on each runtime, and whole runs.

use libtest_mimic::Trial;
use sandproof_proofs::CATALOGUE;

use crate::desk::Desk;
use crate::need::{self, Need};
use crate::run::{self, Run, prove};
use crate::{RUNTIMES, name, trial};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial!(with_no_engine_all_hold_and_the_gate_allows, [Need::Cgroups]),
        trial!(a_weakened_run_is_marked_and_denied, [Need::Cgroups]),
        trial!(lower_limits_are_enforced_and_judged, [Need::Cgroups]),
    ];
    for (runtime, need) in RUNTIMES {
        trials.extend(CATALOGUE.iter().map(|proof| {
            let name = name!(format!("{runtime}::{}", proof.id));
            need::trial(name, &[need], move || holds(runtime, proof.id))
        }));
        trials.push(trial!(two_runs_at_once_do_not_disturb_each_other(runtime), [need]));
        trials.push(trial!(a_calibration_is_attested(runtime), [need]));
    }
    trials
}

fn holds(runtime: &str, id: &str) {
    let run =
        prove(&Desk::new(), &format!("--runtime {runtime} --deadline 2s --pool 1 --only {id}"));
    assert_eq!(run.breaks(&[]).ids("held"), [id].into());
    let evidence = run.proof(id)["evidence"].to_string();
    assert!(evidence.contains(r#""source":"control""#), "{evidence}");
    if (runtime, id) == ("docker", "deadline-kill") {
        assert!(evidence.contains("no longer has its container"), "{evidence}");
    }
}

fn with_no_engine_all_hold_and_the_gate_allows() {
    let desk = Desk::new();
    let nowhere = format!("unix://{}", desk.path("no-engine.sock").display());
    let run = Run::of(&desk, run::command(&desk, "--deadline 2s").env("DOCKER_HOST", nowhere));
    assert_eq!(run.breaks(&[]).ids("held").len(), 29);
    assert_eq!(run.document["result"], "PASSED");
    let verify = run.document["verify_command"].as_str().unwrap();
    desk.run(verify.strip_prefix("sandproof ").unwrap()).exits(0);
}

fn two_runs_at_once_do_not_disturb_each_other(runtime: &'static str) {
    let runs = [(); 2].map(|()| {
        std::thread::spawn(move || {
            prove(&Desk::new(), &format!("--runtime {runtime} --deadline 4s"))
        })
    });
    for run in runs {
        assert_eq!(run.join().unwrap().breaks(&[]).ids("held").len(), 29);
    }
}

fn a_weakened_run_is_marked_and_denied() {
    let desk = Desk::new();
    // The one proof that runs does not notice this weakening.
    let run = prove(&desk, "--runtime embedded --weaken env-leak --only network-denied");
    assert_eq!(run.ids("held"), ["network-denied"].into());
    assert_eq!(run.document["weakening"], "env-leak");
    let verified = desk.run("verify sandproof-out/attestation.dsse.json --pub ci.pub.pem");
    verified.exits(1).says("env-leak");
}

fn a_calibration_is_attested(runtime: &str) {
    let flags = format!("--runtime {runtime} --only rootfs-read-only --calibrate");
    let run = prove(&Desk::new(), &flags);
    let [trial] = &run.breaks(&[]).document["calibration"]["weakenings"].as_array().unwrap()[..]
    else {
        panic!("{:#}", run.document["calibration"])
    };
    assert_eq!([&trial["name"], &trial["outcome"]], ["rootfs-writable", "caught"]);
}

fn lower_limits_are_enforced_and_judged() {
    let desk = Desk::new();
    desk.write(
        "sandproof.toml",
        "[limits]\nmemory = '64MiB'\ncpus = 0.5\npids = 10\nscratch = '1MiB'\n",
    );
    let only = "--only memory-capped --only cpu-capped --only fork-bomb --only scratch-bounded";
    let run = prove(&desk, &format!("--runtime embedded {only}"));
    for (id, seen) in [
        ("memory-capped", "64 MiB"),
        ("cpu-capped", "capped at 0.50"),
        ("fork-bomb", "10 of 10 tasks"),
        ("scratch-bounded", "full at 1 MiB"),
    ] {
        let summary = run.breaks(&[]).proof(id)["summary"].as_str().unwrap();
        assert!(summary.contains(seen), "{summary}");
    }
}
