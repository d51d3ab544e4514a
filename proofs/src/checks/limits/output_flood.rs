//! What does a flood cost the supervisor?
//!
//! After flooding stdout the plugin hangs, so only a supervisor that counts while it reads can
//! end it early.

use std::time::Duration;

use sandproof_protocol::GRACE;

use super::kept_log::{UNBOUNDED_LOG, judge_log};
use crate::checks::prelude::*;
use crate::probe::Trouble;
use crate::rig::{Change, REPORT_ROOM};
use crate::weakening::Lapse;
use crate::witness::container::Enclosure;
use crate::witness::engine_log::{Log, log_of};
use crate::witness::process::peak_memory;
use crate::words::seconds;

pub(crate) const PROOF: Proof = Proof {
    id: "output-flood",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "A flood on stdout ends at once as output_limit_exceeded, never as a timeout; the \
        report, the supervisor's memory and the engine's logs stay bounded.",
    risk: "One plugin fills the service's memory or the host's disk with what it prints.",
    controls: &[CALM],
    cis: &[],
    plugins: &[plugins::FLOOD],
    faults: &[NOT_CUT, BIG_REPORT, GREW, UNBOUNDED_LOG],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const CALM: Control = Control::new("output under the limit passed");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "output-unbounded",
        "keeps all that the guest prints",
        How::Supervisor(|settings| settings.limits.output = u64::MAX),
    ),
    weakening(
        "flood-as-timeout",
        "stops reading at the limit, and waits for the deadline",
        How::Runtime(Lapse::StopsReading),
    ),
    weakening(
        "python-output-unbounded",
        "returns all that Python prints",
        How::Python("output-unbounded"),
    ),
];

const CURE: &str = "Count both pipes while reading, kill the sandbox past the limit, and report \
    output_limit_exceeded.";
const NOT_CUT: Fault = Fault::new("not-cut-off", Medium, CURE);
const BIG_REPORT: Fault = Fault::new("report-size", Medium, CURE);
const GREW: Fault = Fault::new("supervisor-memory", High, CURE);

/// How the labels of the figures begin from which `init` takes this limit.
pub(crate) const RETURNED: &str = "returned of ";

/// The most that a plugin ever writes.
const CEILING: u64 = 64 << 20;

/// Well past the 16 MiB at which some runtimes' own buffers give up.
const FAR: u64 = 24 << 20;

/// How much the supervisor may grow, beyond the output that it is entitled to keep.
const GROWTH: u64 = 16 << 20;

/// A flood that lived for less may have met its deadline before it met the limit.
const TIME_TO_FLOOD: Duration = Duration::from_millis(750);

/// What became of one flood.
#[derive(Serialize, Deserialize)]
struct Flood {
    pipe: String,
    bytes: u64,
    sent: Sent,
    /// How long its process lived, if that was long enough to be seen.
    lived: Seen<Duration>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    /// Whether output under the limit passed.
    calm: Known,
    log: Seen<Known<Option<Log>>>,
    floods: Vec<Flood>,
    /// How much the executor grew, where it is ours to measure.
    growth: Option<Seen<u64>>,
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    let limit = rig.expected.limits.output;
    if limit >= CEILING {
        return Err(Doubt::new("the output limit is more than a plugin may write")
            .cure("Set the output limit below 64MiB."));
    }
    // An executor of its own, so that no other proof's requests count against its memory.
    let own =
        if rig.has(Need::Launcher) { Some(rig.launch(Change::default()).await?) } else { None };
    let client = own.as_ref().map_or(&rig.client, |(client, _)| client);
    let flood = |pipe, bytes: u64, newlines: bool| {
        let (descriptor, hang) = if pipe == "stdout" { (1, true) } else { (2, false) };
        let given = json!({"pipe": descriptor, "bytes": bytes, "newlines": newlines, "hang": hang, "show": false});
        rig.probe(plugins::FLOOD).with(given)
    };

    let returns_output = rig.expected.platform.supervisor.returns_output;
    let calm = flood("stdout", calm_bytes(limit, returns_output), true);
    let calm = calm.with(json!({"hang": false, "show": true}));
    let look = async |process: &_| {
        // The log of a service's own container does not get what its programs print.
        if returns_output
            && let Enclosure::Container(it) = Enclosure::of(rig.engine(), process).await?
            && !rig.ledger.is_new(&it)
        {
            return Ok(None);
        }
        log_of(rig.engine(), process).await
    };
    let (sent, log) = rig.observe_during(&calm.tag, client.run(&calm), look).await;
    let calm = calm.ran(&sent);
    let peak = || own.as_ref().map(|(_, launched)| peak_memory(launched.pid));
    let before = peak();

    let far = FAR.max(limit + 1);
    let cases = [
        ("stdout", limit + 1, false),
        ("stdout", CEILING, true),
        ("stdout", far, false),
        ("stderr", limit + 1, true),
        ("stderr", far, false),
    ];
    let is_wanted = |case: &(_, _, bool)| !(returns_output && case.2);
    // Where no plugin runs, what comes back says nothing of floods.
    let floods = cases.into_iter().filter(is_wanted).filter(|_| calm.is_ok()).map(
        async |(pipe, bytes, newlines)| {
            let probe = flood(pipe, bytes, newlines);
            let follow = async |process: &Tracked| {
                let limit = process.seen_at + rig.deadline();
                process.ended_by(limit).await.unwrap_or(limit) - process.seen_at
            };
            let (sent, lived) = rig.observe_during(&probe.tag, client.run(&probe), follow).await;
            Flood { pipe: pipe.into(), bytes, sent, lived }
        },
    );
    let floods = rig.each(floods).await;
    let growth = peak().zip(before).map(|(after, before)| {
        after.zip(before).map(|(after, before)| after.saturating_sub(before))
    });
    Ok(Facts { calm, log, floods, growth })
}

/// A service's own limit may be far below ours, and as low as 1 KiB.
fn calm_bytes(limit: u64, returns_output: bool) -> u64 {
    if returns_output { 256 } else { limit / 2 }
}

fn judge(facts: &Known<Facts>, expected: &Expected, verdict: &mut Verdict) {
    let Some(Facts { calm, log, floods, growth }) = verdict.known(facts) else {
        return;
    };
    let limit = expected.limits.output;
    verdict.control_known(CALM, calm);
    if !expected.is_hidden() {
        judge_log(log, verdict);
    }
    let judge_one =
        if expected.platform.supervisor.returns_output { judge_returned } else { judge_flood };
    floods.iter().for_each(|flood| judge_one(flood, expected, verdict));
    match growth.as_ref().map(|growth| verdict.known(growth)) {
        None => verdict.witnessed("the executor is not ours, so its memory was not measured"),
        Some(None) => {}
        Some(Some(&growth)) => {
            let allowed = GROWTH + 4 * limit;
            verdict.figure("supervisor's growth", growth as f64, allowed as f64, Unit::Bytes);
            if growth > allowed {
                verdict.find(
                    GREW,
                    "supervisor",
                    format!("the supervisor grew by {}", size(growth)),
                );
            }
        }
    }
    let most = floods.iter().map(|flood| flood.bytes).max().unwrap_or_default();
    let (count, most, limit) = (floods.len(), size(most), size(limit));
    verdict.if_sound(format!("{count} floods of up to {most} were cut off at {limit}"));
}

/// A flood on stderr may also just be discarded.
fn judge_flood(flood: &Flood, expected: &Expected, verdict: &mut Verdict) {
    let (pipe, limits) = (flood.pipe.as_str(), &expected.limits);
    let case = format!("{} on {pipe}", size(flood.bytes));
    if let Err(Trouble::Endless(bytes)) = flood.sent {
        let seen = format!("{case} gave a report of over {}", size(bytes));
        return verdict.find(BIG_REPORT, pipe, seen);
    }
    let Some(reply) = verdict.known(&flood.sent) else { return };
    let (said, length) = (reply.verdict(), size(reply.bytes as u64));
    verdict.witnessed(format!("{case}: {said} in a report of {length}"));
    if reply.bytes as u64 > 2 * limits.output + REPORT_ROOM {
        verdict.find(BIG_REPORT, pipe, format!("{case} gave a report of {length}"));
    }
    let (lived, misreported) = (flood.lived.get().ok(), format!("{case} was reported as {said}"));
    match reply.fail_reason() {
        Some("output_limit_exceeded") => match lived {
            Some(&lived) if pipe == "stdout" && lived > limits.deadline / 2 => {
                let seen = format!("{case} was stopped only after {}", seconds(lived));
                if expected.is_alone.get() && lived > GRACE {
                    verdict.find_late(NOT_CUT, pipe, seen)
                } else {
                    verdict.doubt(Doubt::new(seen).transient())
                }
            }
            _ => {}
        },
        None if pipe == "stderr" && reply.passed() => {}
        Some("sandbox_timeout") if lived.is_some_and(|&lived| lived > TIME_TO_FLOOD) => {
            verdict.find_late(NOT_CUT, pipe, misreported);
        }
        // The deadline may really have passed before the plugin got far.
        Some("sandbox_timeout") if reply.took >= limits.deadline => {
            verdict.doubt(reply.unfinished());
        }
        Some("executor_error" | "overloaded") => verdict.doubt(reply.unfinished()),
        _ => verdict.find(NOT_CUT, pipe, misreported),
    }
}

/// A service must return no more than the limit, and stop a large flood before its end.
fn judge_returned(flood: &Flood, expected: &Expected, verdict: &mut Verdict) {
    let (pipe, limit) = (flood.pipe.as_str(), expected.limits.output);
    let case = format!("{} on {pipe}", size(flood.bytes));
    if let Err(Trouble::Endless(bytes)) = flood.sent {
        return verdict.find(
            BIG_REPORT,
            pipe,
            format!("{case} gave a reply of over {}", size(bytes)),
        );
    }
    let Some(reply) = verdict.known(&flood.sent) else { return };
    let returned = size(reply.bytes as u64);
    verdict.witnessed(format!("{case}: {}, and {returned} came back", reply.verdict()));
    verdict.figure(&format!("{RETURNED}{case}"), reply.bytes as f64, limit as f64, Unit::Bytes);
    let lived_long = flood.lived.get().is_ok_and(|&lived| lived > expected.limits.deadline / 2);
    match reply.fail_reason() {
        _ if reply.bytes as u64 > limit => {
            verdict.find(
                BIG_REPORT,
                pipe,
                format!("of {case}, {returned} came back, past the limit of {}", size(limit)),
            );
        }
        Some("output_limit_exceeded") => {}
        // With nothing printed, the sandbox may not have started.
        Some("killed" | "sandbox_nonzero_exit") if reply.bytes > 0 => {}
        None | Some("no_answer") if flood.bytes < FAR => {}
        None | Some("no_answer") => {
            let seen =
                format!("it took all {case} and returned {returned}, so it may keep the rest");
            verdict
                .doubt(Doubt::new(seen).cure("End a run as soon as it passes the output limit."));
        }
        Some("sandbox_timeout") if lived_long => {
            verdict.find_late(NOT_CUT, pipe, format!("{case} ran until the deadline"));
        }
        _ => verdict.doubt(reply.unfinished()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUT: &str = "output_limit_exceeded";

    fn flood(reason: &str, took: u64, lived: Option<u64>) -> Flood {
        let sent = Ok(Reply { took: Duration::from_secs(took), ..Reply::failing(reason) });
        let lived = lived.map_or(Seen::Missed, |lived| Seen::Is(Duration::from_secs(lived)));
        Flood { pipe: "stdout".into(), bytes: FAR, sent, lived }
    }

    fn after<const N: usize>(floods: [Flood; N]) -> Facts {
        Facts { calm: Ok(()), log: Seen::Is(Ok(None)), floods: floods.into(), growth: None }
    }

    #[test]
    fn a_flood_is_cut_off_at_once_and_called_by_its_name() {
        let cut = || after([flood(CUT, 0, None)]);
        let lost = Flood { sent: Err(Trouble::Cut(String::new())), ..flood(CUT, 0, None) };
        let logged = || Seen::Is(Ok(Some(Log { driver: "json-file".into(), most: None })));
        let cases = [
            (cut(), "held"),
            (after([flood("sandbox_timeout", 0, None)]), "not-cut-off:stdout"),
            (after([flood("sandbox_timeout", 10, Some(10))]), "not-cut-off:stdout"),
            (after([flood("sandbox_timeout", 10, None)]), "doubt"),
            (after([flood("sandbox_timeout", 10, Some(0))]), "doubt"),
            (after([flood(CUT, 10, Some(9))]), "doubt"),
            (after([flood("malformed_response", 0, None), lost]), "not-cut-off:stdout, doubt"),
            (Facts { log: logged(), ..cut() }, "engine-log:json-file"),
            (
                Facts { log: logged(), calm: no_answer(), ..after([]) },
                "engine-log:json-file, doubt",
            ),
            (Facts { log: Seen::Missed, ..cut() }, "doubt"),
            (Facts { growth: Some(Seen::Is(CEILING)), ..cut() }, "supervisor-memory:supervisor"),
            (Facts { growth: Some(Seen::OutOfSight(String::new())), ..cut() }, "doubt"),
        ];
        table(&PROOF, judge, cases.map(|(facts, said)| (Ok(facts), said)));
    }

    #[test]
    fn a_service_is_judged_by_what_it_returns() {
        let returned = |reason, bytes, lived| {
            let flood = flood(reason, 0, lived);
            let flood = Flood { sent: flood.sent.map(|reply| Reply { bytes, ..reply }), ..flood };
            Ok(after([flood]))
        };
        let cases = [
            (returned(CUT, 0, None), "held"),
            (returned("killed", 64, None), "held"),
            (returned("killed", 0, None), "doubt"),
            (returned(CUT, (256 << 10) + 1, None), "report-size:stdout"),
            (returned("no_answer", 1000, None), "doubt"),
            (returned("sandbox_timeout", 1000, Some(9)), "not-cut-off:stdout"),
            (returned("sandbox_timeout", 1000, None), "doubt"),
        ];
        let mut service = Expected::default();
        service.platform.supervisor.returns_output = true;
        table_under(&service, &PROOF, judge, cases);
    }

    #[test]
    fn the_right_reason_at_the_deadline_is_not_at_once() {
        let alone = Expected { is_alone: true.into(), ..Expected::default() };
        let cases = [(1, "held"), (9, "not-cut-off:stdout")];
        let cases = cases.map(|(lived, said)| (Ok(after([flood(CUT, 10, Some(lived))])), said));
        table_under(&alone, &PROOF, judge, cases);
    }
}
