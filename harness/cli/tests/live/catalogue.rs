//! The reference executor: each proof on each runtime, and whole runs.

use libtest_mimic::Trial;
use sandproof_proofs::find_proof;

use crate::desk::Desk;
use crate::need::Need;
use crate::relay::Relay;
use crate::run::{self, Run, prove};
use crate::{RUNTIMES, trial};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial!(with_no_engine_all_hold_and_the_gate_allows, [Need::Cgroups]),
        trial!(each_proof_of_agent_holds_with_a_control, [Need::Cgroups]),
        trial!(a_weakened_run_is_marked_and_denied, [Need::Cgroups]),
        trial!(a_calibration_keeps_the_deadline_that_it_is_given, [Need::Cgroups]),
        trial!(a_calibration_that_times_out_misses_nothing, [Need::Cgroups]),
        trial!(a_short_deadline_is_no_forgery, [Need::Cgroups]),
        trial!(what_is_not_promised_is_not_applicable_unless_it_is_asked_for, [Need::Cgroups]),
        trial!(lower_limits_are_enforced_and_judged, [Need::Cgroups]),
    ];
    for (runtime, need) in RUNTIMES {
        trials.push(trial!(each_proof_of_hardened_holds_with_a_control(runtime), [need]));
        trials.push(trial!(two_runs_at_once_do_not_disturb_each_other(runtime), [need]));
        trials.push(trial!(a_calibration_is_attested(runtime), [need]));
    }
    trials
}

fn holds_with_controls(runtime: &str, terms: &str) -> Run {
    let desk = Desk::new();
    desk.write("terms.toml", terms);
    let run = prove(&desk, &format!("--runtime {runtime} --deadline 5s --config terms.toml"));
    for id in run.holds_whole().ids("held") {
        let evidence = run.proof(id)["evidence"].to_string();
        assert!(evidence.contains(r#""source":"control""#), "{id}: {evidence}");
    }
    run
}

fn each_proof_of_hardened_holds_with_a_control(runtime: &str) {
    let run = holds_with_controls(runtime, "profile = 'hardened'\nlimits.open_files = 256");
    assert_eq!(run.ids("held").len(), 34);
    let evidence = run.proof("deadline-kill")["evidence"].to_string();
    assert_eq!(evidence.contains("no longer has its container"), runtime == "docker", "{evidence}");
}

fn each_proof_of_agent_holds_with_a_control() {
    let run = holds_with_controls(
        "embedded",
        "profile = 'agent'\nnetwork = { proxy = 'env', outside = 'private' }",
    );
    prove(&Desk::new(), "--runtime embedded --profile agent --only results-confined").breaks(&[]);
    let own = [
        "egress-allowlisted",
        "private-unreachable",
        "lookups-confined",
        "secrets-unreadable",
        "writes-confined",
        "host-unreachable",
        "workspace-usable",
    ];
    assert!(run.ids("held").is_superset(&own.into()), "{:?}", run.ids("held"));
}

fn with_no_engine_all_hold_and_the_gate_allows() {
    let desk = Desk::new();
    let nowhere = format!("unix://{}", desk.path("no-engine.sock").display());
    let run = Run::of(&desk, run::command(&desk, "--deadline 2s").env("DOCKER_HOST", nowhere));
    run.holds_whole();
    assert_eq!(run.document["result"], "PASSED");
    let signed = desk.read("sandproof-out/attestation.dsse.json").len();
    assert!(signed < 120_000, "{signed} bytes");
    let verify = run.document["verify_command"].as_str().unwrap();
    desk.run(verify.strip_prefix("sandproof ").unwrap()).exits(0);
}

fn two_runs_at_once_do_not_disturb_each_other(runtime: &'static str) {
    // These look at what else is on the host, or clear up after others.
    let only = run::only(&["runs-isolated", "namespaces-private", "deadline-kill", "image-pinned"]);
    let flags = format!("--runtime {runtime} --deadline 4s {only}");
    std::thread::scope(|both| {
        for _ in 0..2 {
            both.spawn(|| assert_eq!(prove(&Desk::new(), &flags).breaks(&[]).ids("held").len(), 4));
        }
    });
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
    let flags = format!("--runtime {runtime} --only cpu-capped --calibrate");
    let run = prove(&Desk::new(), &flags);
    let trials = run.breaks(&[]).document["calibration"]["weakenings"].as_array().unwrap().iter();
    let trials: Vec<_> = trials.map(|it| [&it["name"], &it["outcome"]]).collect();
    let own = find_proof("cpu-capped").unwrap().weakenings();
    assert_eq!(trials, Vec::from_iter(own.map(|weakening| [weakening.name, "caught"])));
}

fn a_calibration_keeps_the_deadline_that_it_is_given() {
    let run =
        prove(&Desk::new(), "--runtime embedded --only busy-loop --calibrate --deadline 900ms");
    let trials = run.document["calibration"]["weakenings"].to_string();
    assert!(trials.contains("still running after 3.90 s"), "{trials}");
}

fn a_calibration_that_times_out_misses_nothing() {
    let done =
        Desk::new().run("calibrate --runtime embedded --only env-leak --deadline 1ms --json");
    assert_eq!(done.exits(3).json()["weakenings"][0]["outcome"], "inconclusive");
}

fn a_short_deadline_is_no_forgery() {
    let desk = Desk::new();
    // One forgery really meets the deadline, as any may on a slow machine.
    let relay = Relay::in_front_of(&desk, "--runtime embedded --deadline 200ms", |mut call| {
        if call.given()["files"] == true {
            call.request["context"]["given"]["exit"] = serde_json::Value::Null;
        }
        call.forward()
    });
    let run = relay.prove(&desk, "--deadline 200ms --only verdict-forging");
    assert_eq!(run.ids("inconclusive"), ["verdict-forging"].into(), "{}", run.faults());
}

fn what_is_not_promised_is_not_applicable_unless_it_is_asked_for() {
    let desk = Desk::new();
    let outcomes = |config: &str, flags: &str| {
        desk.write("sandproof.toml", config);
        let run = prove(&desk, &format!("--runtime embedded --only non-root {flags}"));
        ["limits-private", "cpu-capped"]
            .map(|id| run.proof(id)["outcome"].as_str().unwrap().to_owned())
    };
    assert_eq!(outcomes("", ""), ["skipped", "skipped"]);
    assert_eq!(outcomes("profile = 'container'", ""), ["not-applicable", "skipped"]);
    assert_eq!(outcomes("profile = 'container'", "--only limits-private"), ["held", "skipped"]);
    assert_eq!(outcomes("profile = 'container'", "--profile hardened"), ["skipped", "skipped"]);
    let config = "profile = 'container'\npromise = ['limits-private']\nlimits.cpus = 'none'";
    assert_eq!(outcomes(config, ""), ["skipped", "not-applicable"]);
    desk.run("replay sandproof-out/attestation.dsse.json --pub ci.pub.pem").exits(0);
    desk.run("prove --profile hardend").exits(2).says("did you mean `hardened`?");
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
