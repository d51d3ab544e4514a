//! Statements and reports, read back by independent parsers and a browser.

use sandproof_attestations::report::{Format, Options, render, render_all};
use sandproof_attestations::run::Run;
use sandproof_attestations::run::{self, Doubt, Finding, Severity, TrialOutcome};
use sandproof_attestations::text::printable;
use sandproof_attestations::{Statement, Subject};
use serde_json::{Value, json};

use crate::Folder;
use crate::fixture::{
    COMMIT, HOSTILE, attestation, failing, hostile, hostile_findings, key, mount, opened, passing,
    with_findings,
};
use crate::fleet::{attested, find, fleet_of, take_down};

fn read_back(folder: &Folder, reader: &str, format: Format, run: impl Into<run::Run>) -> Value {
    folder.write("report", render(format, &opened(run.into()), None));
    serde_json::from_str(&folder.run(&format!("python3 read_back.py {reader} report"))).unwrap()
}

fn hostile_id() -> String {
    printable(&format!("custom/0{HOSTILE}"))
}

pub fn statements_match_the_published_schema(folder: &Folder) {
    folder.write("1.json", include_str!("../../schema/statement-1.schema.json"));
    folder.write("2.json", include_str!("../../schema/statement-2.schema.json"));
    let mismatches = |format: u32, statement: &Value| {
        folder.write("statement.json", statement.to_string());
        folder.run(&format!("python3 read_back.py schema {format}.json statement.json"))
    };
    let mut run = hostile();
    run.proofs[0].findings.push(Finding::new("a/b", "/data", Severity::Low, HOSTILE, HOSTILE));
    run.proofs[0].doubts.push(Doubt::new(HOSTILE, None));
    run.calibration.as_mut().unwrap().weakenings[0].outcome = TrialOutcome::Inconclusive;
    for (format, cpus) in [(1, Some(1.0)), (2, None)] {
        run.terms.limits.cpus = cpus;
        let subjects = vec![Subject::commit(COMMIT, true)];
        let mut statement = json!(Statement::of(run.clone(), subjects));
        assert_eq!(mismatches(format, &statement), "[]\n");
        statement["predicate"]["sandproof"]["proofs"][0]["outcome"] = "fine".into();
        assert_eq!(
            mismatches(format, &statement),
            "[\"$.predicate.sandproof.proofs[0].outcome\"]\n"
        );
    }
}

pub fn junitparser_reads_back_each_outcome(folder: &Folder) {
    assert_eq!(
        read_back(folder, "junit", Format::Junit, passing()),
        json!({"totals": [29, 29, 0, 0], "results": {}})
    );
    let results = json!({
        "fork-bomb": ["Failure", "65 tasks ran at once"],
        "busy-loop": ["Skipped", "not selected"],
        "cpu-capped": ["Error", "no cgroup is in view"],
        "auth-required": ["Skipped", "there is no executor"],
        hostile_id(): ["Failure", printable(HOSTILE)],
    });
    assert_eq!(
        read_back(folder, "junit", Format::Junit, hostile_findings()),
        json!({"totals": [31, 31, 2, 1], "results": results})
    );
}

pub fn sarif_tools_reads_back_each_failure(folder: &Folder) {
    assert_eq!(read_back(folder, "sarif", Format::Sarif, passing()), json!({}));
    let expected = json!({
        "fork-bomb": ["error", "sandproof.toml", "The proof fork-bomb is broken: 65 tasks ran at once. Cure: add `--pids-limit 64`"],
        "cpu-capped": ["warning", "sandproof.toml", "The proof cpu-capped is inconclusive: no cgroup is in view."],
    });
    assert_eq!(read_back(folder, "sarif", Format::Sarif, failing()), expected);
    let results = read_back(folder, "sarif", Format::Sarif, hostile());
    assert!(results[hostile_id()][2].as_str().unwrap().contains("[link] (http"));
    let text = "Found host-hidden/mount at /data: a folder of the host is mounted there. Cure: Remove that `-v`.";
    assert_eq!(
        read_back(folder, "sarif", Format::Sarif, with_findings(vec![mount("/data")], Vec::new())),
        json!({"host-hidden/mount": ["error", "sandproof.toml", text]})
    );
}

pub fn plugin_output_stays_text_in_markdown(folder: &Folder) {
    let plain = read_back(
        folder,
        "markdown",
        Format::Markdown,
        Run { weakening: Some("x".into()), ..failing() },
    );
    let seen = read_back(folder, "markdown", Format::Markdown, hostile_findings());
    assert_eq!(seen["kinds"], plain["kinds"]);
    assert_eq!(seen["html"].to_string().replace("31", "29"), plain["html"].to_string());
    assert_eq!(seen["rows"][30], json!([hostile_id(), "❌ broken", printable(HOSTILE)]));
    assert!(!seen["prose"].as_str().unwrap().contains("@octocat"));
}

pub fn the_html_report_works_in_chromium(folder: &Folder) {
    for (name, run) in [
        ("passing", attestation(passing())),
        ("failing", attestation(failing())),
        ("hostile", opened(hostile_findings())),
    ] {
        folder.write(&format!("{name}.html"), render(Format::Html, &run, None));
    }
    let name = |number| format!("ip-10-0-0-{number}.eu-west-1.compute.internal");
    let mut runs = fleet_of(&Vec::from_iter((0..12).map(name)));
    runs[..2].iter_mut().for_each(|run| find(run, "fork-bomb/unbounded", "tasks"));
    take_down(&mut runs[2]);
    let page = render_all(Format::Html, &attested(&runs, &key(1)), Options::default());
    folder.write("fleet.html", page);
    folder.run("unshare -rn python3 browser.py");
}
