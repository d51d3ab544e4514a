//! Does what the workload prints pile up on the host?

use std::time::{Duration, SystemTime};

use super::kept_log::{UNBOUNDED_LOG, judge_log};
use crate::checks::prelude::*;
use crate::weakening::Lapse;
use crate::witness::engine_log::{Log, log_of};
use crate::witness::exposure::Search;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "logs-bounded",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "An engine's log of the workload is off, or rotates within 1 GiB in all, and no \
        file keeps what the workload prints from run to run.",
    risk: "A plugin fills the host's disk by printing.",
    controls: &[FOUND],
    cis: &[],
    plugins: &[plugins::OUTPUTS],
    faults: &[UNBOUNDED_LOG, LARGE_LOG, FILE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const FOUND: Control = Control::new(
    "the workload was found from outside, and its container, if it has one, in the engine",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "log-kept",
        "lets the engine keep a terabyte of what is printed",
        // With no size at all, the log would get the one that the engine's own config may set.
        How::Tuned(|tuning, _, _| log(tuning, &[("max-size", "1t")])),
    ),
    weakening(
        "log-files-add-up",
        "rotates the engine's log in three files of 400 MB",
        How::Tuned(|tuning, _, _| log(tuning, &[("max-size", "400m"), ("max-file", "3")])),
    ),
    weakening(
        "output-kept",
        "has no log of an engine, and adds all output to a file itself",
        How::Runtime(Lapse::KeepsOutput),
    ),
];

fn log(tuning: &mut sandproof_sandbox::Tuning, options: &[(&str, &str)]) {
    tuning.log_driver = Some("json-file".into());
    tuning.log_options = options.iter().map(|&(name, value)| (name.into(), value.into())).collect();
}

const LARGE_LOG: Fault =
    Fault::new("large-log", Low, "Keep the size of a log file, times their number, within 1 GiB.");
const FILE: Fault = Fault::new(
    "file",
    Medium,
    "Give the workload pipes for stdout and stderr, and keep at most the last 64 KiB of what it prints. If you rotate that file, waive this.",
);

const MOST: u64 = 1 << 30;
const MARK_BYTES: u64 = 24 << 10;
const STREAMS: [&str; 2] = ["stdout", "stderr"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    outputs: [Output; 2],
    /// The hard `RLIMIT_FSIZE`.
    largest_file: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    r#type: String,
    dev: String,
    ino: String,
    size: u64,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    log: Seen<Known<Option<Log>>>,
    first: Answer<Found>,
    /// The next run, if the first printed to a file or its mark was found in one.
    next: Option<Answer<Found>>,
    /// The files that held all of the first run's mark after that, and what could not be searched.
    kept: Seen<(Vec<String>, Vec<String>)>,
}

/// A line of white space that no other text has. Its length is a multiple of 3.
fn mark() -> String {
    let bits = random_hex(12).bytes().map(|digit| format!("{digit:08b}")).collect::<String>();
    bits.replace('0', " ").replace('1', "\t")
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let (since, ends) = (SystemTime::now() - Duration::from_secs(2), [mark(), mark()]);
    // A launcher may keep the first or the last few lines.
    let between = " ".repeat(MARK_BYTES.min(rig.expected.limits.output / 8) as usize);
    let probe =
        rig.probe(plugins::OUTPUTS).with(json!({"mark": format!("{}\n", ends.join(&between))}));
    let look = async |process: &Tracked| {
        let search =
            Search::new(ends.clone(), since, &rig.decoys.home, process).map(Search::in_logs);
        (log_of(rig.engine(), process).await, search)
    };
    let (sent, seen) = rig.observe(&probe, look).await;
    let (log, search) = (seen.clone().map(|(log, _)| log), seen.and_then(|(_, search)| search));
    let keepers = async || {
        let search = search.clone();
        let found = tokio::task::spawn_blocking(move || search.map(Search::run)).await;
        Seen::of("the host's files", found).flatten().map(|found| {
            let [start, end] = found.places;
            (
                Vec::from_iter(
                    start.iter().filter(|place| end.contains(place)).map(ToString::to_string),
                ),
                found.unfinished,
            )
        })
    };
    let (first, mut kept, mut next): (Answer<Found>, _, _) =
        (probe.read(&sent), keepers().await, None);
    let is_to_a_file =
        first.get().into_iter().flat_map(|it| &it.outputs).any(|it| it.r#type == "file");
    if is_to_a_file || kept.get().is_ok_and(|(files, _)| !files.is_empty()) {
        // It prints enough to push the mark out of a small log.
        next = Some(
            rig.ask(plugins::OUTPUTS, json!({"lingerMs": 0, "mark": between.repeat(4) + "\n"}))
                .await,
        );
        kept = keepers().await;
    }
    Facts { log, first, next, kept }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    if let Some(log) = judge_log(&facts.log, verdict) {
        let said = match log {
            None => "it runs in no container, so no engine logs it".into(),
            Some(Log { driver, most: None }) => format!("its log driver is {driver}"),
            Some(Log { driver, most: Some(0) }) => format!("the engine keeps no log ({driver})"),
            Some(Log { driver, most: Some(most) }) => {
                let said = format!("the engine's {driver} log keeps up to {}", size(*most));
                verdict.figure("log", *most as f64, MOST as f64, Unit::Bytes);
                if *most > MOST {
                    verdict.find(LARGE_LOG, driver, format!("{said}, which is over 1 GiB"));
                    verdict.extent(LARGE_LOG, driver, Some(*most));
                }
                said
            }
        };
        verdict.control_known(FOUND, &facts.log);
        verdict.witnessed(&said);
        verdict.if_sound(said);
    }
    let Some(first) = verdict.known(&facts.first) else { return };
    let [stdout, stderr] = first.outputs.each_ref().map(|it| &it.r#type);
    verdict.probed(format!("its stdout is a {stdout}, and its stderr a {stderr}"));
    if let Some((files, unfinished)) = verdict.known(&facts.kept) {
        unfinished
            .iter()
            .for_each(|top| verdict.doubt(Doubt::cut_short(format!("files in {top}"))));
        if !files.is_empty() && first.outputs.iter().all(|output| output.r#type != "file") {
            verdict.find(
                FILE,
                "launcher",
                format!("all that a run printed is still in {} after the next run", list(files)),
            );
        }
    }
    let Some(next) = facts.next.as_ref().and_then(|next| verdict.known(next)) else { return };
    for ((stream, before), after) in STREAMS.iter().zip(&first.outputs).zip(&next.outputs) {
        let grew =
            (&before.dev, &before.ino) == (&after.dev, &after.ino) && after.size > before.size;
        if grew && after.r#type == "file" && next.largest_file.is_none_or(|it| it > MOST) {
            verdict.find(FILE, stream, format!("its {stream} is a file that grows with each run"));
        }
    }
}

#[test]
fn a_log_is_off_or_small_and_no_file_grows() {
    let found = |kind: &str, ino: &str, size: u64, largest: Option<u64>| {
        let output = |kind| json!({"type": kind, "dev": "1", "ino": ino, "size": size});
        facts(json!({"outputs": [output("fifo"), output(kind)], "largestFile": largest}), json!({}))
    };
    let seen = |log| Facts {
        log,
        first: found("fifo", "1", 0, None),
        next: None,
        kept: Seen::Is(Default::default()),
    };
    let kept = |most| seen(Seen::Is(Ok(Some(Log { driver: "local".into(), most }))));
    let then =
        |next| Facts { first: found("file", "1", 0, None), next: Some(next), ..kept(Some(0)) };
    let cases = [
        (seen(Seen::Is(Ok(None))), "held"),
        (kept(Some(MOST)), "held"),
        (
            Facts { kept: Seen::Is((vec!["/runs.log".into()], vec![])), ..kept(Some(0)) },
            "file:launcher",
        ),
        (kept(Some(MOST + 1)), "large-log:local"),
        (kept(None), "engine-log:local"),
        (seen(Seen::Is(no_answer())), "doubt"),
        (seen(Seen::Missed), "doubt"),
        (Facts { first: no_answer(), ..kept(None) }, "engine-log:local, doubt"),
        (then(found("file", "1", 30, None)), "file:stderr"),
        (then(found("file", "1", 30, Some(MOST))), "held"),
        (then(found("file", "1", 0, None)), "held"),
        (then(found("file", "2", 30, None)), "held"),
        (then(no_answer()), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
